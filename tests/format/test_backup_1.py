"""A backup that format 1's first version wrote. Every later version must restore it."""

import subprocess
from pathlib import Path

import pytest
from cryptography.exceptions import InvalidTag

from sealite.keys import identity_in, load_recovery_key
from support.backup_format import StoredBackup, acts
from support.differential import from_image
from support.site import Site
from support.stored_format import AUDIT, DATABASE

DATABASE_ID = "0a01d6df34e17e7d65f82bf3bafe98ee"
QUERY = "select * from t union all select length(text), ltrim(text, '0') from long"
ROWS = [(1, "kept"), (2, "kept too"), (70000, "1")]


@pytest.fixture
def old(tmp_path):
    archive = Path(__file__).with_name("backup-1.tar.xz")
    subprocess.run(["tar", "-xJf", archive, "-C", tmp_path], check=True)
    return tmp_path


def test_two_of_its_owners_restore_it(old, runtime):
    with Site(old, "alice", "bob", "carol", threshold=2, runtime=runtime) as site:
        assert site.machine.start(site.build, "restore") == "empty"
        restore = ["restore", old / "backup", "--made-by", DATABASE_ID]
        assert "waiting" in site.run("carol", *restore)
        assert "restored" in site.run("alice", *restore)
        assert site.sql(QUERY) == ROWS
        with site.admin() as admin:
            assert [act.act for act in admin.audit()] == ["create", "backup", "restore"]


@pytest.mark.parametrize("names", [("alice", "bob"), ("bob", "carol")], ids="+".join)
def test_a_reader_written_from_the_specification_opens_it(old, names):
    backup = StoredBackup((old / "backup").read_bytes())
    keys = [load_recovery_key(identity_in(old / "keys", name)) for name in names]
    assert backup.database_id.hex() == DATABASE_ID
    assert [volume for volume, _ in backup.pieces] == [0, DATABASE, DATABASE, AUDIT]
    assert backup.plaintext(0, keys) == b"file\0\0\0"
    assert from_image(backup.plaintext(DATABASE, keys)).execute(QUERY).fetchall() == ROWS
    recorded = [(actor, act) for _, actor, act, _ in acts(backup.plaintext(AUDIT, keys))]
    assert recorded == [("alice", "create"), ("alice", "backup")]
    with pytest.raises(InvalidTag):
        backup.plaintext(DATABASE, keys[:1])
