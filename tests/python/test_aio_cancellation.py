"""Cancelling ends one statement, and no transaction goes on with an unknown part in it."""

import asyncio
import contextlib
import itertools
import os
import random
import signal
import socket
import threading

import pytest

import sealite
from sealite import aio
from sealite._channel import Channel
from sealite.aio import _worker
from support.command import PATIENCE_S
from support.limited import FOREVER
from support.tasks import cancel, in_a_loop, running, until

INSERT = "insert into t values (?)"
ENDLESS_WRITE = f"insert into t {FOREVER}"
ENDLESS_ROWS = "select value from generate_series(1, 1e15)"


@pytest.fixture
def db(empty, monkeypatch):
    """Its temporary table shows that it keeps its session, since no other could go on."""
    monkeypatch.setattr(_worker, "_GRACE_S", PATIENCE_S)
    db = asyncio.run(aio.connect(empty.profile, timeout=PATIENCE_S))
    asyncio.run(db.executescript("create table t(x); create temp table private(x)"))
    yield db
    asyncio.run(db.close())


@pytest.fixture
def too_late(monkeypatch):
    """Cancels a call that the server has done, before its reply is read. Prepare its SQL first."""
    receive, replied, cancelled = Channel.receive, threading.Event(), threading.Event()

    def hold(channel):
        monkeypatch.setattr(Channel, "receive", receive)
        data = receive(channel)
        replied.set()
        cancelled.wait(PATIENCE_S)
        return data

    async def cancel_too_late(awaitable):
        monkeypatch.setattr(Channel, "receive", hold)
        task = asyncio.ensure_future(awaitable)
        await until(replied.is_set)
        asyncio.get_running_loop().call_soon(cancelled.set)
        await cancel(task)

    return cancel_too_late


async def rows(db):
    return [x for (x,) in await db.execute_fetchall("select x from t")]


async def assert_refuses_until_rollback(db):
    for attempt in (lambda: db.execute(INSERT, (9,)), db.commit, lambda: db.executescript("")):
        assert db.in_transaction
        with pytest.raises(sealite.OperationalError, match=r"(?i)rollback"):
            await attempt()
    await db.rollback()
    assert (db.in_transaction, await rows(db)) == (False, [])


@pytest.mark.every_mode
@in_a_loop
async def test_a_timeout_ends_a_read_and_its_transaction_goes_on(empty, db):
    await db.execute(INSERT, (1,))
    for seconds in (0, 0.001, 0.1):
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(seconds):
                await db.execute(FOREVER)
    await db.commit()
    assert empty.sql("select x from t") == [(1,)]


@in_a_loop
async def test_other_cursors_and_waiting_calls_are_not_touched(empty, db):
    half_read = await db.execute("select value from generate_series(1, 9000)")
    endless = await running(empty, db.execute(FOREVER))
    dropped = asyncio.ensure_future(db.execute(INSERT, (1,)))
    waiting = asyncio.ensure_future(
        db.execute_fetchall("select count(*) from generate_series(1, 1e5)")
    )
    await asyncio.sleep(0)
    await cancel(dropped)
    assert not endless.done()
    await cancel(endless)
    assert await waiting == [(100_000,)]
    assert len(await half_read.fetchall()) == 9000
    assert await rows(db) == []


@in_a_loop
async def test_a_cancellation_that_comes_too_late_hits_nothing_else(db, too_late):
    half_read = await db.execute("select value from generate_series(1, 9000)")
    await rows(db)
    await too_late(rows(db))
    await db.interrupt()
    assert await rows(db) == []
    assert len(await half_read.fetchall()) == 9000


@in_a_loop
async def test_a_cancelled_fetch_is_never_taken_for_the_end_of_the_rows(empty, db):
    cursor = await db.execute(ENDLESS_ROWS)
    await cancel(await running(empty, cursor.fetchall()))
    for _ in range(2):
        with pytest.raises(sealite.OperationalError, match="cancelled"):
            await cursor.fetchone()
    await db.execute("drop table t")  # SQLite refuses this while a query is unfinished.
    assert await (await cursor.execute("select 1")).fetchall() == [(1,)]


ENDLESS_CALLS = {
    "execute": lambda db: db.execute(ENDLESS_WRITE),
    "executemany": lambda db: db.executemany(INSERT, zip(itertools.count())),
    "executescript": lambda db: db.executescript(f"savepoint s; delete from t; {FOREVER}"),
}


@pytest.mark.parametrize("call", ENDLESS_CALLS)
@in_a_loop
async def test_a_transaction_that_the_call_began_is_rolled_back(empty, db, call):
    await cancel(await running(empty, ENDLESS_CALLS[call](db)))
    assert (db.in_transaction, await rows(db)) == (False, [])
    empty.sql(INSERT, (1,))


@pytest.mark.every_mode
@pytest.mark.parametrize("call", ENDLESS_CALLS)
@in_a_loop
async def test_the_rest_of_an_earlier_transaction_cannot_commit_alone(empty, db, call):
    await db.set_autocommit(False)
    await db.execute(INSERT, (1,))
    await cancel(await running(empty, ENDLESS_CALLS[call](db)))
    await db.set_autocommit(sealite.LEGACY_TRANSACTION_CONTROL)
    empty.sql("delete from t")  # The turn is free already.
    await assert_refuses_until_rollback(db)


@in_a_loop
async def test_nor_beside_an_open_cursor(empty, db):
    half_read = await db.execute("select value from generate_series(1, 9000)")
    await db.execute(INSERT, (1,))
    await cancel(await running(empty, db.execute(ENDLESS_WRITE)))
    await assert_refuses_until_rollback(db)
    assert len(await half_read.fetchall()) == 9000


@in_a_loop
async def test_nor_can_a_write_that_was_done_before_the_cancellation(db, too_late):
    await db.execute(INSERT, (1,))
    await too_late(db.execute(INSERT, (2,)))
    await assert_refuses_until_rollback(db)


@in_a_loop
async def test_nor_one_whose_task_had_yet_to_hear_of_it(db):
    await db.execute(INSERT, (1,))
    task, commit = (
        asyncio.ensure_future(db.execute(INSERT, (2,))),
        asyncio.ensure_future(db.commit()),
    )
    await asyncio.sleep(0)
    while not (
        db._worker._current and db._worker._current.ended.is_set() and db.total_changes == 2
    ):
        os.sched_yield()  # The loop must not turn.
    await cancel(task)
    with pytest.raises(sealite.OperationalError, match="cancelled"):
        await commit
    await assert_refuses_until_rollback(db)


@in_a_loop
async def test_after_a_cancelled_commit_in_transaction_tells_what_happened(empty, db, too_late):
    for number in (1, 2):
        await db.commit()
        await db.execute(INSERT, (number,))
    await too_late(db.commit())
    assert (db.in_transaction, empty.sql("select x from t")) == (False, [(1,), (2,)])

    await db.execute(INSERT, (3,))
    endless = await running(empty, db.execute(FOREVER))
    commit = asyncio.ensure_future(db.commit())
    await asyncio.sleep(0)
    await cancel(commit)
    await cancel(endless)
    assert (db.in_transaction, empty.sql("select x from t")) == (True, [(1,), (2,)])


@in_a_loop
async def test_a_wait_for_the_writers_turn_is_cancelled(db, connect):
    holder = connect()
    holder.execute("begin immediate")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(db.execute(INSERT, (1,)), 0.1)
    holder.commit()
    assert (db.in_transaction, await rows(db)) == (False, [])


@in_a_loop
async def test_a_task_that_is_cancelled_again_and_again_still_rolls_back(empty, db):
    async def transact():
        try:
            await db.execute(INSERT, (1,))
            await db.execute(ENDLESS_WRITE)
        finally:
            await db.rollback()

    task = await running(empty, transact())
    while task.cancel():  # As anyio's scopes do.
        await asyncio.sleep(0)
    assert (await rows(db), db.in_transaction) == ([], False)


@in_a_loop
async def test_a_statement_is_cancelled_while_it_calls_a_function(db):
    called, cancelled = threading.Event(), threading.Event()
    await db.create_function("slow", 0, lambda: called.set() or cancelled.wait(PATIENCE_S))
    await db.execute(INSERT, (1,))
    task = asyncio.ensure_future(db.execute("select sum(slow()) from generate_series(1, 1e15)"))
    await until(called.is_set)
    asyncio.get_running_loop().call_soon(cancelled.set)
    await cancel(task)
    assert await db.execute_fetchall("select x, slow() from t") == [(1, 1)]


@in_a_loop
async def test_interrupt_fails_the_statement(empty, db):
    task = await running(empty, db.execute(FOREVER))
    await db.interrupt()
    with pytest.raises(sealite.OperationalError, match="interrupted"):
        await task


@in_a_loop
async def test_a_server_that_does_not_answer_loses_the_session(empty, monkeypatch):
    async with aio.connect(empty.profile) as db:
        await db.execute("create table t(x)")
        await db.execute(INSERT, (1,))
        task = await running(empty, db.execute(FOREVER))
        monkeypatch.setattr(_worker, "_GRACE_S", 0.1)
        os.kill(empty.server_pid, signal.SIGSTOP)
        try:
            await cancel(task)
            with pytest.raises(sealite.OperationalError, match="lost"):
                await db.commit()
        finally:
            os.kill(empty.server_pid, signal.SIGCONT)
        await assert_refuses_until_rollback(db)


@pytest.mark.parametrize("answer", [b"", b"S"], ids=["before TLS", "in the handshake"])
@in_a_loop
async def test_a_cancelled_connect_hangs_up(server, answer):
    before = set(threading.enumerate())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        profile = server.load_profile(port=listener.getsockname()[1])
        task = asyncio.ensure_future(aio.connect(profile))
        await asyncio.sleep(0)
        with listener.accept()[0] as peer:
            peer.recv(8)
            peer.sendall(answer)
            await cancel(task)
            peer.settimeout(20)  # Less than the client would wait by itself.
            with contextlib.suppress(ConnectionResetError):
                peer.makefile("rb").read()
    await until(lambda: set(threading.enumerate()) <= before)


@in_a_loop
async def test_a_connect_that_is_cancelled_at_any_moment_leaks_nothing(server):
    def held():
        return {*threading.enumerate(), *os.listdir("/proc/self/fd")}  # noqa: PTH208

    before = held()
    for step in range(20):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(step / 500):
                db = await aio.connect(server.profile)
            await db.close()
    await until(lambda: held() <= before)


@pytest.mark.parametrize("rounds", [40, pytest.param(600, marks=pytest.mark.long)])
@pytest.mark.timeout(900)
@in_a_loop
async def test_whenever_it_strikes_a_transaction_is_what_its_caller_was_told(empty, db, rounds):
    chance, expected = random.Random(1), []
    for number in range(rounds):
        written = []
        for value in (3 * number, 3 * number + 1, 3 * number + 2):
            with contextlib.suppress(TimeoutError, sealite.OperationalError):
                async with asyncio.timeout(chance.choice([None, None, chance.random() / 2000])):
                    await db.execute(INSERT, (value,))
                written.append(value)
        with contextlib.suppress(TimeoutError, sealite.OperationalError):
            async with asyncio.timeout(chance.random() / 300):
                await db.commit()
        if not db.in_transaction:
            expected += written
        await db.rollback()
    assert await rows(db) == expected
