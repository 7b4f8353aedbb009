"""Users and procedures as format 1's first version stored them. Every later one must keep them."""

import contextlib
import subprocess
from pathlib import Path

import pytest

import sealite
from sealite.admin import Admin
from sealite.keys import identity_in
from support.key_slots import master_key_of
from support.stored_format import CATALOG, StoredDatabase


@pytest.fixture
def old(make_instance):
    instance = make_instance()
    instance.directory.mkdir()
    archive = Path(__file__).with_name("catalog-1.tar.xz")
    subprocess.run(["tar", "-xJf", archive, "-C", instance.directory], check=True)
    return instance


def test_the_rights_and_procedures_hold(old):
    with Admin(old.start().profile) as admin:
        assert {user.name: user.rights for user in admin.users()} == {
            "owner": "owner",
            "second": "owner",
            "writer": "read-write",
            "reader": "read-only",
            "grantee": "grants select:t.a insert:t update:t.a delete:t call:add",
            "caller": "procedures call:*",
        }
    profile = old.load_profile(identity=identity_in(old.directory, "grantee"))
    with contextlib.closing(sealite.connect(profile)) as db:
        assert db.execute("call add(1)").fetchall() == [("grantee",)]
        assert db.execute("select a from t").fetchall() == [(1,)]
        with pytest.raises(sealite.DatabaseError, match="prohibited"):
            db.execute("select b from t")


def test_the_entries_are_as_specified(old):
    stored = StoredDatabase(old.data, old.counter, master_key_of(old)).plaintext(CATALOG)
    entries = {}
    while stored:
        assert stored[:2] == b"\0\1"
        end = 6 + int.from_bytes(stored[2:6])
        name, _, body = stored[7:end].partition(b"\0")
        entries[stored[6], name] = body
        stored = stored[end:]
    assert entries[1, b"grantee"][32:] == b"\4\1t\0a\0\2t\0\0\3t\0a\0\4t\0\0\5add\0\0"
    assert entries[1, b"caller"][32:] == b"\5\5\0\0"
    assert entries[2, b"add"].startswith(b"add(a INTEGER) AS")
