"""Clients that stall, trickle, stop reading or run too long, on the server built with TSan."""

import contextlib
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import sealite
from sealite import _messages as m
from sealite._libpq import pinned
from support.command import PATIENCE_S, wait_until
from support.limited import ENDLESS_ROWS, FOREVER, Limited, names, refused
from support.peer import Peer

WRITE = "update t set x = x + 1"
SPOIL = "begin; update t set x = null"


@pytest.fixture(scope="module")
def instance(tmp_path_factory, runtime):
    with Limited(tmp_path_factory.mktemp("stalls") / "instance", runtime, "tsan") as instance:
        instance.limit().sql("create table t as select 0 x")
        instance.define(f"spin() AS update t set x = null; {FOREVER}")
        instance.limits = {}
        instance.ann = instance.add_user("ann")
        instance.caller = instance.add_user("caller", "procedures")
        yield instance


@pytest.fixture
def limit(instance):
    """Gives the server under the given limits. Nothing that was interrupted may have committed."""

    def limit(**limits):
        if limits != instance.limits:
            instance.limits = limits
            instance.limit(f"--port={instance.load_profile().port}", **limits)
        return instance

    with instance.cleanup:
        yield limit
    assert instance.sql("select typeof(x) from t") == [("integer",)]


def stall_between_statements(peer):
    peer.query(SPOIL)


def stall_in_a_message(peer):
    peer.query(SPOIL)
    peer.send(m.query("commit")[:7])


def stall_in_a_copy(peer):
    peer.query(SPOIL)
    peer.send(m.query("copy t from stdin"), m.copy_data(b"1\n"))


def stop_reading(peer):
    peer.query(SPOIL)
    peer.send(m.query(ENDLESS_ROWS))


@pytest.mark.parametrize(
    "stall", [stall_between_statements, stall_in_a_message, stall_in_a_copy, stop_reading]
)
def test_even_an_owner_who_stalls_loses_the_turn(limit, stall):
    server = limit(idle_turn_time="200ms")
    with Peer(server.profile) as peer:
        stall(peer)
        server.session().execute(WRITE)
        peer.until()
        assert stall is stop_reading or names(peer.errors[-1], "25P03", "idle_turn_time")


def test_a_writer_who_never_queues_is_waiting_too(limit):
    server = limit(idle_turn_time="200ms")
    holder, impatient = server.session(), server.session(timeout=0)
    holder.executescript(SPOIL)

    def writes():
        with contextlib.suppress(sealite.OperationalError):
            return impatient.execute(WRITE)

    wait_until(writes, "the turn")
    server.await_refusal("idle_turn_time")
    with pytest.raises(sealite.OperationalError):
        holder.commit()


def trickle_statements(peer):
    peer.query(SPOIL)
    return m.query("select 1")


def trickle_rows(peer):
    peer.query(SPOIL)
    peer.send(m.query("copy t from stdin"))
    return m.copy_data(b"1\n")


def compute(peer):
    peer.query(SPOIL)
    peer.send(m.query(FOREVER))
    return b""


@pytest.mark.parametrize("keep_busy", [trickle_statements, trickle_rows, compute])
def test_turn_time(limit, keep_busy):
    server = limit(turn_time="300ms")
    with Peer(server.ann) as peer, ThreadPoolExecutor(1) as pool:
        drop = keep_busy(peer)
        waiting = pool.submit(server.session().execute, WRITE)
        with contextlib.suppress(OSError):
            wait_until(lambda: peer.send(drop) or waiting.done(), "the turn")
        waiting.result()
        peer.until()
        assert names(peer.errors[-1], "25P04", "turn_time")


def test_the_turns_limits_wait_for_a_waiter(limit):
    """The statement's limit serves as the clock."""
    server = limit(turn_time="100ms", idle_turn_time="100ms", statement_time="1500ms")
    holder, runner = server.session(server.ann), server.session(server.ann)
    holder.executescript(f"begin; {WRITE}")
    with refused("57014", "statement_time=1500ms"):
        runner.execute(FOREVER)
    holder.commit()
    assert runner.execute("select 1").fetchall() == [(1,)]
    with refused("57014", "statement_time"):
        server.session(server.caller).execute("call spin()")


def test_idle_transaction_time_ends_only_those_who_hold_something(limit):
    server = limit(idle_transaction_time="1s")
    with Peer(server.ann) as idle, Peer(server.ann) as begun, Peer(server.ann) as paused:
        idle.query(WRITE)
        begun.query("begin; select * from t")
        paused.send(m.parse(b"", ENDLESS_ROWS), m.bind(b"p", b""), m.execute(b"p", 1), m.SYNC)
        for peer in begun, paused:
            peer.until()
            assert names(peer.errors[-1], "25P03", "idle_transaction_time")
        assert idle.query("select 1").endswith("DCZ")


@pytest.mark.parametrize("role", ["owner", "backup"])
def test_a_backup_that_nobody_reads_is_ended(limited, role):
    limited.limit().sql("create table t as select zeroblob(30e6)")
    limited.limit(idle_transaction_time="500ms")
    with Peer(limited.add_user("nightly", role)) as peer:
        peer.send(m.query("SEALITE BACKUP"))
        peer.until("H")
        limited.session(timeout=0).execute("create table not_kept_waiting(a)")
        limited.await_refusal("idle_transaction_time")
        assert "c" not in peer.until()


def test_old_snapshots_cannot_pin_without_bound(limited):
    limited.limit(pinned_space="1MiB")
    db = limited.session()
    db.execute("create table t as select randomblob(4000) b from generate_series(1, 1500)")
    peers = [limited.cleanup.enter_context(Peer(limited.profile)) for _ in range(4)]
    for peer in peers:
        peer.send(m.parse(b"", "select 1 from t"), m.bind(b"p", b""), m.execute(b"p", 1), m.SYNC)
        peer.until("Z")
        reported = limited.metric("commits_total")
        wait_until(
            lambda at=reported: (
                db.execute("update t set b = randomblob(4000)")
                and limited.metric("commits_total") > at + 1
            ),
            "the watcher to see the snapshot",
        )
    for peer in peers[:2]:
        peer.until()
        assert names(peer.errors[-1], "72000", "pinned_space")
    wait_until(lambda: limited.metric("pinned_bytes") < 12 << 20, "the space")


def cancel_until(done, cancel):
    wait_until(lambda: cancel() or done(), "the cancellation")


@pytest.mark.parametrize("work", ["statement", "call", "turn", "call's turn", "busy handler"])
def test_interrupt(limit, work):
    server = limit()
    db = server.session(server.caller if "call" in work else server.ann)
    sql = "call spin()" if "call" in work else FOREVER if work == "statement" else WRITE
    if work == "busy handler":
        db.execute("pragma busy_timeout = 1000000")
    if work not in ("statement", "call"):
        server.session().execute("begin immediate")
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(db.execute, sql)
        cancel_until(running.done, db.interrupt)
        assert running.exception().sqlstate == "57014"


def test_cancelling_a_copy_undoes_it(limit):
    server = limit()
    with Peer(server.ann, native=False) as peer, Peer(server.ann, start=False) as canceller:
        peer.send(m.query("copy t from stdin"), m.copy_data(b"5\n"))
        peer.until("G")
        canceller.send(m.cancel(peer.cancel_key))
        canceller.until()
        peer.send(m.COPY_DONE)
        assert peer.until("Z") == "EZ"
        assert peer.errors[0].startswith("57014")


def test_ctrl_c_in_psql(limit):
    server = limit()
    with pinned(sealite.Profile.load(server.caller)) as pin:
        server.session().execute("begin immediate")
        server.await_metric("writers_waiting", 0)  # The last report may be of an earlier test.
        command = ["psql", "-X", "-v", "VERBOSITY=verbose", "-c", "call spin()"]
        with subprocess.Popen(command, env=pin.environment, stderr=subprocess.PIPE) as psql:
            server.await_metric("writers_waiting", 1)
            os.kill(psql.pid, signal.SIGINT)
            assert b"57014" in psql.communicate(timeout=PATIENCE_S)[1]
