"""Sessions side by side, on the server built with ThreadSanitizer."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import sealite
from sealite._messages import query
from sealite.admin import Admin
from support.command import wait_until

FOREVER = "with recursive n(i) as (select 1 union all select i + 1 from n) select max(i) from n"


@pytest.fixture(scope="module")
def build():
    return "tsan"


@pytest.fixture
def counter(db):
    db.executescript("create table counter(n); insert into counter values (0)")


def value(db):
    return db.execute("select n from counter").fetchone()[0]


@pytest.mark.usefixtures("counter")
def test_a_reader_keeps_its_snapshot_and_holds_up_no_writer(connect):
    reader, writer = connect(), connect(timeout=0)
    reader.execute("begin")
    assert value(reader) == 0
    for _ in range(600):  # past a checkpoint
        writer.execute("update counter set n = n + 1")
    reader.execute("pragma shrink_memory")
    assert value(reader) == 0
    reader.execute("commit")
    assert value(reader) == 600


@pytest.mark.usefixtures("counter")
def test_writing_after_an_outdated_read_is_40001(connect):
    first, second = connect(), connect()
    first.execute("begin")
    value(first)
    second.execute("update counter set n = 1")
    with pytest.raises(sealite.OperationalError) as conflict:
        first.execute("update counter set n = 2")
    assert conflict.value.sqlstate == "40001"
    first.execute("rollback")
    assert value(first) == 1


@pytest.mark.usefixtures("counter")
def test_a_writer_that_gets_no_turn_in_time_is_40001(connect):
    holder = connect()
    holder.execute("begin immediate")
    with pytest.raises(sealite.OperationalError, match="locked") as busy:
        connect(timeout=0.05).execute("update counter set n = 1")
    assert busy.value.sqlstate == "40001"


@pytest.mark.usefixtures("counter")
def test_a_client_that_leaves_gives_up_its_turn_and_its_changes(connect):
    leaver, stayer = connect(), connect(timeout=60)
    leaver.executescript("begin; update counter set n = 100")
    leaver.close()
    stayer.execute("update counter set n = n + 1")
    assert value(stayer) == 1


def test_writers_queue_and_none_is_refused(db, connect):
    """The queue's order is the subject of tests/unit/test_turn.c."""
    db.execute("create table turns(writer)")
    slow = "insert into turns select ? where (select count(*) from generate_series(1, 20000))"
    writers = [connect(timeout=60) for _ in range(4)]
    db.execute("begin immediate")
    with ThreadPoolExecutor(len(writers)) as pool:
        done = [pool.submit(w.executemany, slow, [(n,)] * 30) for n, w in enumerate(writers)]
        db.execute("commit")
        for future in done:
            future.result()
    order = [writer for (writer,) in db.execute("select writer from turns")]
    assert sorted(order) == sorted([*range(4)] * 30)


def test_transfers_keep_the_total(db, connect, connect_postgres, server):
    db.execute("create table accounts(id integer primary key, balance integer, filler)")
    db.execute("insert into accounts select value, 100, zeroblob(900) from generate_series(1, 40)")
    finished = threading.Event()

    def transfer(client, seed):
        choose, most_conflicts = random.Random(seed), 0
        for _ in range(150):
            source, target = choose.sample(range(1, 41), 2)
            conflicts = 0
            while True:
                try:
                    with client.transaction():
                        read = "select balance from accounts where id = %s"
                        [(balance,)] = client.execute(read, (source,))
                        write = "update accounts set balance = %s where id = %s"
                        client.execute(write, (balance - 1, source))
                        write = "update accounts set balance = balance + 1 where id = %s"
                        client.execute(write, (target,))
                    break
                except psycopg.errors.SerializationFailure:
                    conflicts += 1
            most_conflicts = max(most_conflicts, conflicts)
        return most_conflicts

    def audit(reader):
        with Admin(server.profile) as admin:
            while not finished.is_set():
                assert reader.execute("select sum(balance) from accounts").fetchall() == [(4000,)]
                admin.verify(lambda *_: None, pytest.fail)

    with ThreadPoolExecutor(5) as pool:
        auditor = pool.submit(audit, connect(timeout=60))
        writers = [pool.submit(transfer, connect_postgres(), seed) for seed in range(4)]
        try:
            conflicts = [writer.result() for writer in writers]
        finally:
            finished.set()
        auditor.result()
    assert max(conflicts) <= 3  # after three in a row, a session queues before it reads
    assert db.execute("select sum(balance) from accounts").fetchall() == [(4000,)]


@pytest.mark.parametrize("statement", [FOREVER, "create table never(x)"], ids=["busy", "queued"])
def test_cancel(db, postgres, statement):
    db.execute("begin immediate")
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(postgres.execute, statement)
        wait_until(lambda: postgres.cancel() or running.done(), "the cancellation")
        with pytest.raises(psycopg.errors.QueryCanceled):
            running.result()
    assert postgres.execute("select 'alive'").fetchall() == [("alive",)]


def test_stop_does_not_wait_for_clients(native_instance):
    native_instance.sql("create table t(x)")
    idle, busy, deaf = (native_instance.connect(check_same_thread=False) for _ in range(3))
    idle.execute("insert into t values ('never committed')")
    deaf._session._channel.send(query("select zeroblob(1e8) union all select 1"), bytes)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(busy.execute, FOREVER)
        native_instance.restart()
        assert isinstance(running.exception(), sealite.OperationalError)
    assert native_instance.sql("select * from t") == []


def test_cancel_stops_a_run_of_short_statements(db, postgres):
    db.execute("create table t(x)")
    for _ in range(3):  # the request usually arrives between two of them
        db.execute("delete from t")
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(postgres.execute, "insert into t values (1);" * 20000)
            wait_until(lambda: db.execute("select count(*) from t").fetchone()[0], "the first")
            postgres.cancel()
            assert isinstance(running.exception(), psycopg.errors.QueryCanceled)


def test_a_dead_clients_statement_gives_up_the_turn(instance):
    doomed = instance.connect()
    doomed.execute("begin immediate")
    doomed._session._channel.send(query(FOREVER), bytes)
    doomed._session.abandon()
    instance.connect(timeout=60).execute("create table t(x)")
