from django.contrib.auth.models import User
from django.test import TestCase

from notes.models import Note


class NotesTest(TestCase):
    def post(self, body):
        return self.client.post("/notes", body, content_type="application/json")

    def test_a_note_is_listed(self):
        created = self.post({"text": "sealed"})
        assert created.status_code == 201
        assert self.client.get("/notes").json() == [{"id": created.json()["id"], "text": "sealed"}]

    def test_a_bad_note_is_refused(self):
        for body in ("{", "[]", "{}", '{"text": 1}', '{"text": "\\ud800"}'):
            assert self.post(body).status_code == 400
        assert self.client.post("/notes", {"text": "a form"}).status_code == 415
        assert not Note.objects.exists()


class AdminTest(TestCase):
    def test_a_note_is_added_found_and_deleted(self):
        self.client.force_login(User.objects.create_superuser("ada"))
        self.client.post("/admin/notes/note/add/", {"text": "by hand"})
        note = Note.objects.get()

        query = {"q": "HAND", "created__year": note.created.year}
        self.assertContains(self.client.get("/admin/notes/note/", query), "by hand")

        self.client.post(f"/admin/notes/note/{note.id}/delete/", {"post": "yes"})
        assert not Note.objects.exists()
