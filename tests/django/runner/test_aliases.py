"""For the example's `manage.py test`, with the aliases that test_runner.py adds."""

import json
from urllib.request import ProxyHandler, build_opener

from django.test import LiveServerTestCase, TestCase, TransactionTestCase
from notes.models import Note


class SeveralAliases(TestCase):
    databases = "__all__"

    def test_each_has_its_own_database(self):
        Note.objects.using("archive").create(text="old")
        assert Note.objects.using("archive").count() == 1
        assert Note.objects.count() == 0


class Mirror(TransactionTestCase):
    databases = "__all__"

    def test_it_sees_what_is_committed(self):
        Note.objects.create(text="mirrored")
        assert Note.objects.using("replica").get().text == "mirrored"
        assert Note.objects.using("twin").get().text == "mirrored"


class LiveServer(LiveServerTestCase):
    host = "127.0.0.1"

    def test_its_threads_use_the_test_database(self):
        note = Note.objects.create(text="live")
        with build_opener(ProxyHandler({})).open(f"{self.live_server_url}/notes") as reply:
            assert json.load(reply) == [{"id": note.id, "text": "live"}]
