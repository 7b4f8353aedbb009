"""`sealite serve`: a build on a host's directory, with no owner's key at hand."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

import sealite
from sealite.admin import Admin
from support.builds import rebuilt_server, traced_server
from support.deployment import Deployment


@pytest.fixture
def deployment(tmp_path):
    with Deployment(tmp_path) as made:
        yield made


def create(deployment, build, host):
    with Admin(deployment.profile(build, "alice", host)) as admin:
        database_id = admin.create().database_id
    host.await_state("serving")
    return database_id


def sql(profile, statement):
    with contextlib.closing(sealite.connect(profile, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def test_from_nothing_to_a_database_that_outlasts_a_restart(deployment, runtime):
    build = deployment.build(deployment.charter("alice", "bob", threshold=2), runtime=runtime)
    host = deployment.host().start(build, state="empty")
    database_id = create(deployment, build, host)
    sql(deployment.profile(build, "bob", host, database_id), "create table t as select 7")
    assert host.stop() == 0, host.log
    assert "SGX is simulated" in host.log
    assert "the counter is a file" in host.log

    moved = build.rename(deployment.directory / 'a "moved" build')
    host.start(moved, state="serving")
    assert sql(deployment.profile(moved, "bob", host, database_id), "select * from t") == [(7,)]


def test_it_stays_locked_under_another_build_or_sealing_key(deployment, tmp_path):
    charter = deployment.charter("alice")
    build = deployment.build(charter)
    host = deployment.host().start(build)
    create(deployment, build, host)
    host.kill()
    other = deployment.build(charter, server=rebuilt_server(tmp_path / "other"))
    assert host.start(other).stop() == 0
    assert host.states == ["locked"]
    host.lose_sealing_key()
    assert host.start(build).states == ["locked"]


def test_faults_can_be_injected_into_the_server(deployment, tmp_path):
    server = traced_server(tmp_path / "traced", tmp_path / "trace")
    build = deployment.build(deployment.charter("alice"), server=server)
    host = deployment.host()
    host.env["STRACE_OPTIONS"] = "-e inject=listen:signal=KILL"
    assert host.try_start(build) == 1
    assert "killed by signal 9" in host.log
    host.env.clear()
    host.start(build, state="empty")


def test_a_signal_stops_it_whichever_thread_the_kernel_tries_first(deployment):
    host = deployment.host().start(deployment.build(deployment.charter("alice")))
    threads = sorted(int(task.name) for task in Path(f"/proc/{host.process.pid}/task").iterdir())
    threads.remove(host.process.pid)
    os.kill(threads[0], signal.SIGTERM)
    assert host.wait() == 0
