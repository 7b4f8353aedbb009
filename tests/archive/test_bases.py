"""The thread that puts bases shares the writer's turn with the clients."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

import sealite
from support.archived_site import archive_of, await_protection, pin_archive
from support.command import wait_until
from support.s3_relay import holding
from support.site import ROWS, Site

TURN_PATIENCE_S = 1  # As in server/instance/archive.c.


@pytest.fixture
def far(s3_area, monkeypatch):
    for name, value in s3_area.environment().items():
        monkeypatch.setenv(name, value)
    with s3_area.relayed() as area:
        yield area


@pytest.fixture
def site(far, tmp_path):
    with pin_archive(Site(tmp_path / "site", "alice"), far) as site:
        yield site


def test_an_idle_database_is_protected_though_its_base_ended_in_another_s_turn(site, far):
    """No commit follows the base, so only the missing record of it can call for another try."""
    with contextlib.ExitStack() as stack:
        with holding(far.relay, "bases") as await_put:
            site.machine.start(site.build)
            site.run("alice", "create")
            await_put()
            db = stack.enter_context(site.connect())
            db.execute("begin immediate")
        wait_until(lambda: far.names("-end"), "the base")
        time.sleep(1.3 * TURN_PATIENCE_S)  # Nothing shows when the thread has given up.
        assert archive_of(site).state == "starting"
        db.execute("rollback")
        await_protection(site)


def test_a_lone_writer_needs_no_timeout_for_a_base_to_begin(site, far):
    await_protection(site.create())
    far.relay.refuse(1000, 403, "AccessDenied", of="/bases/")  # So that bases keep beginning.
    site.run("alice", "rekey")
    wait_until(lambda: far.relay.faults_left < 1000, "the base that follows a rekey")
    options = {"timeout": 0, "isolation_level": None, "check_same_thread": False}
    with (
        contextlib.closing(sealite.connect(site.profile(), **options)) as db,
        ThreadPoolExecutor(1) as pool,
    ):
        with holding(far.relay, "segments") as await_put:
            await_put()  # Of the next base's checkpoint.
            insert = pool.submit(db.execute, "insert into t values (3, 'alone')")
            wait([insert], timeout=0.3)  # Time to be refused.
        insert.result()
        with site.connect() as other:
            other.execute("begin immediate")
            with pytest.raises(sealite.OperationalError, match="locked"):
                db.execute("delete from t")
    assert site.rows() == [*ROWS, (3, "alone")]


@pytest.mark.parametrize("cause", ["rekey", "writes"])
def test_a_base_that_is_due_outlasts_a_restart(site, far, cause):
    await_protection(site.create())
    far.relay.refuse(1000, 403, "AccessDenied", of="/bases/")
    finished = far.names("-end")
    if cause == "rekey":
        site.run("alice", "rekey")
    else:
        site.sql("create table ballast as select randomblob(12000000) as x")
    site.machine.stop()
    far.relay.forget_faults()
    assert far.names("-end") == finished
    site.machine.start(site.build)
    wait_until(lambda: far.names("-end") != finished, "the base")
