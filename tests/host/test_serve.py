"""`sealite serve`: a build on a host's directory, with no owner's key at hand."""

import contextlib
import os
import shutil
import signal
from pathlib import Path

import pytest

import sealite
from sealite._installation import server_binary
from sealite.admin import Admin
from sealite_manifest.counter_setup.uri import parse_counter
from support.builds import rebuilt_server, traced_server
from support.counter_services import counter_service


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


def test_lost_files_end_it_with_a_named_status_unless_a_restore_is_awaited(deployment, tmp_path):
    # The script records what the server is told, and nothing here depends on what it does then.
    told, server = tmp_path / "told", server_binary()
    recorder = tmp_path / "recorder"
    recorder.write_text(f'#!/bin/sh\necho "${{SEALITE_AWAIT-unset}}" >>{told}\nexec {server} "$@"')
    recorder.chmod(0o755)
    build = deployment.build(deployment.charter("alice"), server=recorder)
    host = deployment.host()
    host.env["SEALITE_AWAIT"] = "unlock"
    old = host.start(build).stored()
    create(deployment, build, host)
    assert host.stop() == 0
    value = host.counter.read_bytes()

    host.put_back(old | {host.counter: value})
    assert host.try_start(build) in (10, 11), host.log  # The server's own word.
    shutil.rmtree(host.data)
    assert host.try_start(build) == sealite.TamperError.exit_status
    assert not host.data.exists()

    host.try_start(build, "--await", "restore")
    host.kill()
    assert host.stored() == old | {host.counter: value}
    assert told.read_text().split() == ["unset", "unset", "restore"]

    (host.data / "root").write_bytes(b"data")
    host.counter.unlink()
    assert host.try_start(build) == sealite.CounterError.exit_status
    assert not host.counter.exists()


def test_mistakes_leave_a_running_server_alone(deployment):
    build = deployment.build(deployment.charter("alice"))
    host = deployment.host().start(build)
    for directory, options, listen, status, message in [
        (host.directory, (), "127.0.0.1:0", 1, "in use by another server"),
        (None, (), host.address, 1, "choose another port"),
        (None, ("--counter", "tpm:device"), "127.0.0.1:0", 13, "of the kind file, not tpm"),
        (build / "host", (), "127.0.0.1:0", 1, "keep the data apart"),
    ]:
        other = deployment.host(directory)
        other.log_file = deployment.directory / "other.log"
        assert other.try_start(build, *options, listen=listen) == status, other.log
        assert message in other.log
    create(deployment, build, host)


@pytest.mark.parametrize("kind", ["etcd", "tpm"])
def test_a_service_that_the_charter_pinned_keeps_the_counter(deployment, runtime, kind, tmp_path):
    (tmp_path / kind).mkdir()
    with counter_service(kind, tmp_path / kind) as service:
        charter = deployment.charter("alice", counter=service.uri)
        options = ["--tpm-device=none"] if kind == "tpm" else []
        build = deployment.build(charter, *options, runtime=runtime)
        location = service.uri.partition("?")[0]  # The host is given no credentials.
        host = deployment.host().start(build, "--counter", location, state="empty")
        with Admin(deployment.profile(build, "alice", host)) as admin:
            admin.create(parse_counter(service.uri).credentials(deployment.keys))
        assert host.await_state("serving").stop() == 0
    assert not host.counter.exists()
    assert "the counter is a file" not in host.log
