"""`sealite.aio` has aiosqlite's surface, and a connection's thread ends with it."""

import asyncio
import gc
import sqlite3
import subprocess
import sys
import threading

import pytest

import sealite
from sealite import aio
from support.forking import in_child
from support.limited import FOREVER
from support.tasks import in_a_loop, until

SERIES = "select value from generate_series(1, 300)"


@in_a_loop
async def test_statements_and_transactions(empty):
    async with aio.connect(empty.profile, timeout=100) as db:
        await db.executescript("create table t(x unique); insert into t values (1)")
        cursor = await db.executemany("insert into t values (?)", ((n,) for n in (2, 3)))
        assert (cursor.rowcount, db.in_transaction, db.total_changes) == (2, True, 3)
        assert await db.execute_insert("insert into t values (:x)", {"x": 4}) == (4,)
        await db.commit()
        with pytest.raises(aio.IntegrityError):
            await db.execute("insert into t values (1)")
        assert (await db.execute("insert into t values (5)")).lastrowid == 5
        await db.rollback()
        await db.execute("insert into t values ('never committed')")
    assert empty.sql("select x from t") == [(1,), (2,), (3,), (4,)]
    await db.close()
    with pytest.raises(sealite.ProgrammingError, match="closed database"):
        await db.execute("select 1")
    with pytest.raises(sealite.ProgrammingError, match="closed database"):
        await cursor.fetchall()


@in_a_loop
async def test_every_way_to_fetch_goes_on_where_the_last_one_stopped(server):
    db = await aio.connect(server.profile, iter_chunk_size=7)
    async with db.execute(SERIES) as cursor:
        assert cursor.description[0][0] == "value"
        rows = [await cursor.fetchone(), *await cursor.fetchmany(), await anext(cursor)]
        cursor.arraysize = 100
        rows += await cursor.fetchmany(2) + await cursor.fetchmany() + await cursor.fetchmany(0)
        assert len(rows) == 105
        rows += [await anext(cursor), *await cursor.fetchall()]
        assert rows == [(n,) for n in range(1, 301)]
        assert await cursor.fetchone() is None
        assert [row async for row in await cursor.execute(SERIES)] == rows
        await anext(await cursor.execute(SERIES))
    with pytest.raises(sealite.ProgrammingError, match="closed cursor"):
        await cursor.fetchone()
    await db.close()


@in_a_loop
async def test_the_rows_before_an_error_are_delivered(server):
    async with aio.connect(server.profile) as db:
        cursor = await db.execute("select json(iif(value < 3, value, '{')) from (" + SERIES + ")")
        assert [await anext(cursor), await anext(cursor)] == [("1",), ("2",)]
        with pytest.raises(sealite.OperationalError, match="malformed JSON"):
            await anext(cursor)


@in_a_loop
async def test_factories_and_copies(empty):
    async with aio.connect(empty.profile) as db:
        await db.executescript("create table t(x); insert into t values ('é')")
        assert "INSERT INTO \"t\" VALUES('é');" in [line async for line in db.iterdump()]
        copy = sqlite3.connect(":memory:", check_same_thread=False)
        await db.backup(copy)
        assert copy.execute("select x from t").fetchall() == [("é",)]
        assert (await db.serialize()).startswith(b"SQLite format 3")
        db.row_factory, db.text_factory = aio.Row, bytes
        async with db.cursor() as cursor:
            assert (await (await cursor.execute("select x from t")).fetchone())["x"] == "é".encode()
        assert (await db.execute_insert("insert into t values (0)"))["last_insert_rowid()"] == 2
        with pytest.raises(aio.NotSupportedError, match="load_extension"):
            await db.load_extension("anything")


@in_a_loop
async def test_functions_and_aggregates(server):
    class Joined(list):
        step = list.append

        def finalize(self):
            return "".join(self)

    async with aio.connect(server.profile) as db:
        await db.create_function("letter", 1, lambda n: chr(96 + n), deterministic=True)
        await db.create_aggregate("joined", 1, Joined)
        query = "select joined(letter(value)) from generate_series(1, 3)"
        assert await db.execute_fetchall(query) == [("abc",)]


@in_a_loop
async def test_no_attribute_commits_behind_the_loops_back(empty):
    async with aio.connect(empty.profile) as db:
        await db.execute("create table t(x)")
        await db.execute("insert into t values (1)")
        with pytest.raises(sealite.ProgrammingError, match="set_isolation_level"):
            db.isolation_level = None
        await db.set_isolation_level(None)
        db.isolation_level = "immediate"
        assert db.isolation_level == "IMMEDIATE"
        db.isolation_level = None
        await db.execute("insert into t values (2)")
        assert empty.sql("select x from t") == [(1,), (2,)]
        await db.set_autocommit(False)
        assert (db.autocommit, db.in_transaction) == (False, True)


@in_a_loop
async def test_tasks_that_share_a_connection_get_their_own_rows(server):
    async with aio.connect(server.profile) as db:
        answers = await asyncio.gather(*(db.execute_fetchall("select ?", (n,)) for n in range(50)))
    assert answers == [[(n,)] for n in range(50)]


@in_a_loop
async def test_a_failed_a_closed_and_a_forgotten_connection_leave_no_thread(empty, tmp_path):
    before = set(threading.enumerate())
    with pytest.raises(sealite.ConfigurationError):
        await aio.connect(tmp_path / "missing.toml")
    closed, forgotten = await aio.connect(empty.profile), await aio.connect(empty.profile)
    await closed.close()
    await forgotten.execute("begin immediate")
    with pytest.warns(ResourceWarning, match="unclosed"):  # noqa: PT031
        del forgotten
        gc.collect()
    await until(lambda: set(threading.enumerate()) <= before)
    empty.sql("create table written_since(x)")


def test_it_is_loaded_on_demand_and_never_keeps_a_process_from_exiting(server):
    program = f"""if True:
        import sys, sealite
        assert "asyncio" not in sys.modules
        import asyncio
        loop = asyncio.new_event_loop()
        idle, busy = (loop.run_until_complete(sealite.aio.connect(sys.argv[1])) for _ in "12")
        task = loop.create_task(busy.execute({FOREVER!r}))
        print(loop.run_until_complete(idle.execute_fetchall("select 42")))"""
    assert subprocess.check_output([sys.executable, "-c", program, server.profile]) == b"[(42,)]\n"


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_connection_works_in_another_loop_and_in_a_forked_child(server):
    def answer():
        return asyncio.run(db.execute_fetchall("select 42"))

    db = asyncio.run(aio.connect(server.profile))
    assert answer() == in_child(answer) == answer() == [(42,)]
    db.stop()
