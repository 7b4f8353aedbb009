"""A draft that just fills the cache, so that SQLite tries to spill at any page that it reads."""

import pytest

from sealite import _messages as messages
from support.raw_client import POSTGRES
from support.rival import READ, SPOIL, conflict, run
from support.users import add_user, define

SMALL_TABLES = [f"small{n}" for n in range(7)]
# SQLite reads a full-text table's settings as it first compiles a statement on it.
COMPILE_A_READ = messages.parse(b"notes", "select * from notes")


@pytest.fixture(autouse=True)
def _tables(rival):
    rival.script("create virtual table notes using fts5(body)")
    rival.script("".join(f"create table {name} as select 0 n;" for name in SMALL_TABLES))
    yield
    rival.sql("drop table notes")


def fill_the_cache(client, rival):
    for name in SMALL_TABLES:
        client.run(f"update {name} set n = 1")
    assert rival.finds_the_turn_free()


def test_an_expired_statement_does_not_commit_alone(connect_raw, rival):
    client = connect_raw(POSTGRES)
    client.run("pragma cache_size = 10")
    write = messages.parse(b"write", "update t set n = 99 where id = 3")
    client.exchange(write + messages.describe_statement(b"write") + messages.SYNC).check()
    client.run("pragma foreign_keys = on")  # Any such pragma expires every statement.
    client.run(f"begin concurrent; {READ}")
    fill_the_cache(client, rival)
    rival.sql(SPOIL)
    execute = messages.bind(b"", b"write") + messages.execute(b"")
    reply = client.exchange(COMPILE_A_READ + execute + messages.SYNC)
    assert (reply.error or client.ask("commit").error).sqlstate == "40001"
    client.ask("rollback")
    assert rival.numbers == [10, 0, 0]


def test_procedures_do_not_keep_its_snapshot(server, connect_raw, rival):
    define(server, f"look() AS {READ}")
    grants = "call:look", "select:notes", *(f"select,update:{name}" for name in SMALL_TABLES)
    client = connect_raw(POSTGRES, add_user(server, "filler", "grants", *grants))
    client.run("pragma cache_size = 10; begin concurrent")
    fill_the_cache(client, rival)
    call = messages.parse(b"call", "call look()") + messages.describe_statement(b"call")
    client.exchange(COMPILE_A_READ + call + messages.SYNC).check()
    client.run("rollback")
    rival.sql(SPOIL)
    assert client.run("call look()") == [("10",)]


def test_a_read_takes_the_turn_and_does_not_sleep_for_it(connect_raw, rival):
    rival.sql("create table wide as select zeroblob(3000) pad from generate_series(1, 40)")
    client = connect_raw(POSTGRES)
    client.run("pragma cache_size = 10; pragma busy_timeout = 100000000; begin concurrent")
    fill_the_cache(client, rival)
    rival.commit_elsewhere()
    assert client.run("select sum(length(hex(pad))) from wide") == [("240000",)]
    client.run("commit")
    assert rival.sql("select n from small0") == [(1,)]


def test_a_replay_that_spills_and_then_conflicts_does_not_wait_for_itself(connect, rival):
    rival.script("create table source(x); create table target(x)")
    db = connect(timeout=1e6)
    run(db, "pragma cache_size = 10", "begin concurrent", "insert into target select x from source")
    rival.sql("insert into source select zeroblob(3000) from generate_series(1, 50)")
    with conflict():
        db.execute("commit")
    assert rival.finds_the_turn_free()
