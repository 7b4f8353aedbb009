"""A conflict tells of another's commit, so it waits until that commit is anchored."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

import pytest

import sealite
from support.command import PATIENCE_S
from support.etcd import Cluster
from support.etcd_proxy import Proxy, response
from support.limited import Limited
from support.rival import READ, SPOIL, WRITE, conflict, run
from support.users import add_user, define

REFUSAL = [response({"message": "etcdserver: permission denied"}, 400)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outage")
    with (
        Cluster(folder / "etcd") as etcd,
        Proxy(etcd) as proxy,
        Limited(folder / "instance", build="asan") as instance,
    ):
        instance.start("--counter", etcd.uri)
        instance.proxy = proxy
        yield instance.limit("--counter", f"etcd://{proxy.address}")


@pytest.mark.parametrize(
    "is_anchored", [pytest.param(True, marks=pytest.mark.long), False], ids=["late", "never"]
)
def test_no_answer_comes_before_the_swap(server, connect, rival, monkeypatch, is_anchored):
    swapping, released = threading.Event(), threading.Event()

    def answer(path, forward):
        if path == "kv/txn":
            swapping.set()
            released.wait(PATIENCE_S)
            if not is_anchored:
                return REFUSAL
        return [response(forward())]

    reader, drafter, blind = (connect(timeout=PATIENCE_S) for _ in range(3))
    run(reader, "begin", READ)
    run(drafter, "begin concurrent", READ, WRITE)
    run(blind, "begin concurrent", WRITE)
    with monkeypatch.context() as patch, ThreadPoolExecutor(4) as pool:
        patch.setattr(server.proxy, "answer", answer)
        pool.submit(rival.sql, SPOIL)
        assert swapping.wait(PATIENCE_S)
        conflicts = [pool.submit(reader.execute, WRITE), pool.submit(drafter.execute, "commit")]
        commit = pool.submit(blind.execute, "commit")
        early = wait([*conflicts, commit], timeout=0.3).done
        released.set()
    assert not early
    for reply in conflicts:
        with conflict() if is_anchored else pytest.raises(sealite.CounterError):
            reply.result()
    if is_anchored:
        commit.result()
        assert rival.numbers == [10, 1, 0]
    else:
        assert isinstance(commit.exception(), sealite.CommitUnknownError | sealite.CounterError)
        assert [run(db, "rollback", READ) for db in (reader, drafter)] == [[(0,)]] * 2


@contextlib.contextmanager
def after_an_unanchored(script, server, rival, monkeypatch, write):
    """`write` builds on the rival's commit, whose swap then fails. Gives what `write` came to."""
    swapping, released = threading.Event(), threading.Event()

    def answer(path, forward):
        if path != "kv/txn":
            return [response(forward())]
        swapping.set()
        released.wait(PATIENCE_S)
        return REFUSAL

    with monkeypatch.context() as patch, ThreadPoolExecutor(2) as pool:
        patch.setattr(server.proxy, "answer", answer)
        pool.submit(rival.script, f"begin; {script}; commit")
        assert swapping.wait(PATIENCE_S)
        second = pool.submit(write)
        early = wait([second], timeout=0.3).done
        released.set()
        assert not early
        yield second.exception() or second.result()


@pytest.mark.parametrize("call", [False, True], ids=["statement", "procedure"])
def test_no_count_tells_of_a_commit_that_is_not_anchored(server, connect, rival, monkeypatch, call):
    """The second insert's row id follows from the first's."""
    insert, counts = "insert into ids values (null)", "select last_insert_rowid(), total_changes()"
    rival.script("create table ids(id integer primary key)")
    define(server, f"add_id() AS {insert}", f"counts() AS {counts}")
    if call:
        insert, counts = "call add_id()", "call counts()"
    db = connect(add_user(server, f"teller{call:d}", "procedures" if call else "read-write"))
    db.execute(insert)
    first, second = "insert into ids values (4241)", partial(db.execute, insert)
    with after_an_unanchored(first, server, rival, monkeypatch, second) as error:
        assert isinstance(error, sealite.CommitUnknownError | sealite.CounterError)
        assert db.execute(counts).fetchall() == [(1, 1)]


def test_nor_after_a_write_that_counts_nothing(server, db, rival, monkeypatch):
    rival.script("create table filled(k)")
    first = "insert into filled select value from generate_series(1, 37)"
    second = partial(db.execute, "update filled set k = k")
    with after_an_unanchored(first, server, rival, monkeypatch, second) as error:
        assert isinstance(error, sealite.CounterError)
        assert run(db, "create temp view v as select 1", "select changes()") == [(0,)]


def test_nor_after_one_that_never_starts(server, postgres, rival, monkeypatch):
    rival.script("create table crowded(k)")
    first = "insert into crowded select value from generate_series(1, 37)"
    second = partial(postgres.execute, "update crowded set k = k")
    with after_an_unanchored(first, server, rival, monkeypatch, second) as error:
        assert "counter" in str(error)
        postgres.execute("create temp table gone(k)")
        postgres.pgconn.prepare(b"s", b"delete from gone")
        postgres.execute("drop table gone")
        assert postgres.pgconn.exec_prepared(b"s", []).error_message
        assert postgres.execute("select changes()").fetchall() == [(0,)]


def test_nor_does_a_prepared_statement(server, postgres, rival, monkeypatch):
    rival.script("create table widened(k)")
    libpq = postgres.pgconn
    libpq.prepare(b"s", b"delete from widened where k < 0 returning *")
    first = "alter table widened add secret; insert into widened(k) values (1), (2), (3)"
    second = partial(libpq.exec_prepared, b"s", [])
    with after_an_unanchored(first, server, rival, monkeypatch, second) as result:
        assert b"counter" in result.error_message
        assert postgres.execute("select sum(nscan) from sqlite_stmt").fetchall() == [(0,)]
        assert libpq.describe_prepared(b"s").nfields == 1
    assert not libpq.exec_prepared(b"s", []).error_message
