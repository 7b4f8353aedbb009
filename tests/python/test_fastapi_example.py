"""examples/fastapi carries on through a restart of the server, and refuses what is no note."""

import json
import runpy
import sys

import pytest

from support import CHECKOUT
from support.restart_under_load import check_restart_under_load
from support.tasks import in_a_loop

EXAMPLE = CHECKOUT / "examples/fastapi/notes.py"


def test_a_restart_under_load(native_instance):
    command = [sys.executable, EXAMPLE]
    check_restart_under_load(native_instance, command, {"SEALITE_PROFILE": native_instance.profile})


@pytest.mark.parametrize("body", [b"{", b"{}", b'{"text": 1}', rb'{"text": "\ud800"}'])
@in_a_loop
async def test_a_bad_note_is_explained(monkeypatch, body):
    async def receive():
        return {"type": "http.request", "body": body}

    async def send(message):
        sent.append(message)

    monkeypatch.setenv("SEALITE_PROFILE", "never-read.toml")
    sent, app = [], runpy.run_path(str(EXAMPLE))["app"]
    request = {"type": "http", "method": "POST", "path": "/notes", "query_string": b""}
    await app(request | {"headers": [(b"content-type", b"application/json")]}, receive, send)
    assert sent[0]["status"] == 422
    assert json.loads(sent[1]["body"])["detail"][0]["msg"]
