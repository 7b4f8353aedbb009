"""A client that is slow to answer the calls of its functions, or says too much."""

import contextlib

import pytest

import sealite
from sealite import _messages as m
from support.limited import Limited, names, refused
from support.peer import Peer
from support.raw_client import extended

SPOIL = "update t set x = f(x)"
MIB = 1 << 20


@pytest.fixture(scope="module")
def instance(tmp_path_factory):
    with Limited(tmp_path_factory.mktemp("functions") / "instance", build="asan") as instance:
        instance.limit(idle_turn_time="200ms", value_size="1MiB", message_size="2MiB")
        instance.sql("create table t as select 0 x")
        instance.ann = instance.add_user("ann")
        yield instance


@pytest.fixture
def server(instance):
    with instance.cleanup:
        yield instance
    assert instance.sql("select x from t") == [(0,)]
    instance.await_metric("memory_bytes", 0)


@contextlib.contextmanager
def called(profile, sql=SPOIL):
    """A client whose function has been called for the first time."""
    with Peer(profile) as peer:
        peer.send(m.define_function("f", -1, 1, False, 0), m.SYNC, m.query(sql))
        assert peer.until("u") == "Zu"
        yield peer


def integer(number, value):
    return m.function_answer(number, b"\1" + value.to_bytes(8))


@pytest.mark.parametrize("sent", [b"", integer(1, 1)[:7]], ids=["nothing", "half"])
def test_a_client_that_does_not_answer_loses_the_turn(server, sent):
    with called(server.profile) as peer:
        peer.send(sent)
        server.session().execute("update t set x = x")
        peer.until()
        assert names(peer.errors[0], "25P03", "idle_turn_time")


def test_cancelling_ends_the_wait_and_a_late_answer_is_ignored(server):
    with called(server.ann) as peer, Peer(server.ann, start=False) as canceller:
        canceller.send(m.cancel(peer.cancel_key))
        canceller.until()
        peer.until("Z")
        peer.send(integer(1, 7), m.query("select 1 where f() = 8"), integer(1, 7), integer(2, 8))
        assert peer.until("Z").endswith("uTDCZ")
        assert [error[:5] for error in peer.errors] == ["57014"]


def test_a_function_can_interrupt_its_statement(server):
    db = server.session(server.ann)
    db.create_function("f", 1, lambda _: db.interrupt())
    with pytest.raises(sealite.OperationalError, match="interrupted"):
        db.execute(SPOIL)
    assert db.execute("select x from t").fetchall() == [(0,)]


def test_a_client_that_hangs_up_commits_nothing(server):
    with called(server.ann, "update t set x = 1 returning f()") as peer:
        peer.send(m.TERMINATE)
    assert server.session().execute("update t set x = x returning x").fetchall() == [(0,)]


def test_a_request_that_cannot_be_kept_ends_the_session_by_name(server):
    with called(server.ann, "select f()") as peer:
        peer.send(integer(1, 1), extended(SPOIL), m.query(" " * 3 * MIB)[:5])
        peer.until()
        assert names(peer.errors[0], "54000", "message_size")


def test_requests_that_an_answer_has_overtaken_keep_their_order(server):
    with called(server.ann, "select f()") as peer:
        peer.send(m.query("select f(), missing"), m.query("select f()"), m.query(""))
        peer.send(integer(1, 1), m.query("select 1 where 0"), integer(2, 1))
        replies = [peer.until("Z").replace("S", "") for _ in range(5)]
    assert replies == ["TDCZ", "EZ", "uTDCZ", "IZ", "TCZ"]


@pytest.mark.parametrize("answer", [b"", b"\0", b"\1\1", b"\2", b"\5\0", b"\6"])
def test_a_malformed_answer_fails_the_statement(server, answer):
    with called(server.ann) as peer:
        peer.send(m.function_answer(1, answer))
        peer.until("Z")
        assert "malformed" in peer.errors[0]


def test_sizes_are_limited_both_ways(server):
    db, seen = server.session(server.ann), []
    db.create_function("f", 1, lambda size: bytes(size))
    db.create_function("g", 1, seen.append)
    assert db.execute("select length(f(?))", (MIB,)).fetchall() == [(MIB,)]
    with refused("54000", "value_size"):
        db.execute("update t set x = length(f(?))", (MIB + 1,))
    with refused("54000", "message_size"):
        db.execute("update t set x = length(f(?))", (3 * MIB,))
    with refused("54000", "value_size"):
        db.execute("select g(zeroblob(?))", (MIB + 1,))
    assert seen == []
    assert db.execute("select f(1)").fetchall() == [(b"\0",)]


def test_time_memory_and_a_stop_end_the_wait(limited, runtime):
    limited.runtime = runtime
    limited.limit().sql("create table t as select 0 x")
    limited.limit(statement_time="1s")
    with called(limited.profile) as peer:
        peer.until("Z")
        assert names(peer.errors[0], "57014", "statement_time")
        assert peer.query("").endswith("Z")

    limited.limit(session_memory="2MiB")
    with called(limited.profile) as peer:
        with contextlib.suppress(OSError):
            peer.send(m.query(" " * 10_000) * 300)
        peer.until()
    limited.await_refusal("session_memory")
    with called(limited.profile) as peer:
        assert limited.stop() == 0
        peer.until()
        assert peer.errors[0].startswith("57P01")
    assert limited.start().sql("select x from t") == [(0,)]
