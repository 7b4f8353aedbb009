"""A user with the role `backup` makes backups that restore, and has nothing else."""

import pytest

import sealite
from sealite.admin import Admin, UnrecordedWarning
from support.deployment import sealite_here
from support.site import ROWS, Site, full_disk

pytestmark = pytest.mark.every_mode


@pytest.fixture
def site(tmp_path, database_mode):
    with Site(tmp_path / "site", "alice", mode=database_mode) as made:
        yield made.create()


@pytest.fixture
def nightly(site, tmp_path):
    profile = tmp_path / "cron" / "profile.toml"
    site.run("alice", "user", "add", "nightly", "--role", "backup", "--output", profile)
    return profile


def test_its_backup_is_audited_and_restores(site, nightly, tmp_path):
    file = tmp_path / "monday.backup"
    assert "1 of 1 owners can restore it" in sealite_here("backup", file, "--profile", nightly)
    assert "ok" in sealite_here("backup", "--verify", file, "--profile", nightly)
    assert b"kept too" not in file.read_bytes()
    assert "for owners" in sealite_here("export", tmp_path / "a.db", "--profile", nightly, status=1)
    db = sealite.connect(nightly)
    with pytest.raises(sealite.DatabaseError, match="this user may only make backups"):
        db.execute("select * from t")
    db.close()

    new = site.successor()
    new.machine.start(new.build, "restore")
    new.run("alice", "restore", file, "--old-counter", "lost")
    assert new.rows() == ROWS
    with new.admin() as session:
        assert [act.actor for act in session.audit() if act.act == "backup"] == ["nightly"]
        assert {user.name: user.rights for user in session.users()}["nightly"] == "backup"


def test_it_leaves_the_owners_room_while_the_disk_fails(site, nightly):
    with Admin(nightly) as job, site.admin() as owner:
        with full_disk(site):
            with pytest.warns(UnrecordedWarning):
                job.backup(len)
            with pytest.raises(sealite.OperationalError, match="has yet to be recorded"):
                job.backup(len)
            with pytest.warns(UnrecordedWarning):
                owner.backup(len)
        job.backup(len)
        actors = [act.actor for act in owner.audit() if act.act == "backup"]
    assert actors == ["nightly", "alice", "nightly"]
