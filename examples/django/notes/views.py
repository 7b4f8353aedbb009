import json
import logging

from django.db import OperationalError
from django.http import JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

import sealite
from notes.models import Note

logger = logging.getLogger(__name__)


@csrf_exempt  # Another site's page cannot send application/json without asking first.
@require_http_methods(["GET", "POST"])
def notes(request):
    try:
        return _add(request) if request.method == "POST" else _list()
    except sealite.CommitUnknownError:
        return _error(503, "the note may or may not have been saved; look before sending it again")
    except OperationalError as error:
        logger.warning("%s", error)
        return _error(503, "the database is away, and nothing was saved; try again")


def _list():
    return JsonResponse(list(Note.objects.order_by("id").values("id", "text")), safe=False)


def _add(request):
    if request.content_type != "application/json":
        return _error(415, "send application/json")
    try:
        text = json.loads(request.body)["text"]
        str.encode(text)  # It must be a string, and valid Unicode.
    except (ValueError, KeyError, TypeError):
        return _error(400, 'send {"text": "..."}')
    note = Note.objects.create(text=text)  # This returns only after the commit.
    return JsonResponse({"id": note.id, "text": note.text}, status=201)


def _error(status, message):
    return JsonResponse({"error": message}, status=status)
