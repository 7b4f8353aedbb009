"""A backup or an export that could not be audited says so, and is recorded afterwards."""

import io
import time
import warnings

import pytest

import sealite
from sealite import admin
from sealite.transfer import export_stream
from support.builds import traced_server
from support.command import wait_until
from support.parties import Parties
from support.site import Site, full_disk
from support.tpm import Swtpm

WARNING = "not in the audit record yet"
LATE = "recorded late"


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path / "site", "alice") as made:
        yield made


def copies(site):
    with site.admin() as session:
        return [act for act in session.audit() if act.act in ("backup", "export")]


def test_the_commands_warn_and_the_entries_follow(site, tmp_path):
    site.create()
    with full_disk(site):
        began = int(time.time())
        for command in ("export", "backup"):
            assert f"warning: this copy is {WARNING}" in site.run(
                "alice", command, tmp_path / command
            )
        ended = time.time()
        assert copies(site) == []
    admin.verify_backup(tmp_path / "backup", site.database_id)
    time.sleep(1)
    assert "warning" not in site.run("alice", "export", tmp_path / "later")
    acts = copies(site)
    assert [(act.actor, act.act, act.detail) for act in acts] == [
        ("alice", "export", LATE),
        ("alice", "backup", LATE),
        ("alice", "export", ""),
    ]
    assert began <= acts[0].time <= acts[1].time <= ended < acts[2].time


def test_the_library_warns_and_a_stop_records(site):
    site.create()
    with full_disk(site), site.admin() as session:
        for copy in (session.export, session.backup):
            with pytest.warns(RuntimeWarning, match=WARNING):
                copy(io.BytesIO().write)
        with pytest.warns(admin.UnrecordedWarning):
            export_stream(site.profile(), stream := io.BytesIO())
    assert b"kept too" in stream.getvalue()
    site.machine.start(site.build)
    assert [act.detail for act in copies(site)] == [LATE] * 3
    with site.admin() as session, warnings.catch_warnings(action="error"):
        session.export(io.BytesIO().write)


def test_the_entry_is_written_with_nobody_asking(site, tmp_path):
    site.create()
    with full_disk(site):
        assert WARNING in site.run("alice", "export", tmp_path / "copy.db")
        before = site.machine.counter.read_bytes()
    wait_until(lambda: site.machine.counter.read_bytes() != before, "a commit")
    site.machine.kill()
    site.machine.start(site.build)
    assert [act.detail for act in copies(site)] == [LATE]


def test_the_entry_outlasts_the_restart_that_a_failed_sync_takes(site, tmp_path):
    server = traced_server(tmp_path / "server", tmp_path / "trace")
    site.build = site.deployment.build(site.charter, server=server)
    site.create()
    # Syncs are counted by thread, and the odd ones of a session are those of the data.
    fault = "-e trace=fdatasync -e inject=fdatasync:error=EIO:when=21"
    site.machine.start(site.build, env={"STRACE_OPTIONS": fault})
    with site.connect() as db, pytest.raises(sealite.OperationalError, match="a sync failed"):
        db.executemany("insert into t(value) values (?)", [(n,) for n in range(11)])
    assert WARNING in site.run("alice", "export", tmp_path / "copy.db")
    assert copies(site) == []
    assert site.machine.start(site.build) == "serving"
    assert [(act.act, act.detail) for act in copies(site)] == [("export", LATE)]
    assert len(site.rows()) == 12


def test_parties_get_no_copy_without_its_entry(tmp_path):
    with Swtpm(tmp_path / "tpm") as tpm, Parties(tmp_path / "site", tpm.uri).create() as site:
        with full_disk(site):
            site.run("alice", "backup", tmp_path / "backup", status=1)
        assert not (tmp_path / "backup").exists()
        assert copies(site) == []
