"""What a replay could not repeat: a draft takes the turn for it, and a reader is marked."""

import contextlib

import pytest

import sealite
from support.raw_client import NATIVE
from support.rival import READ, SPOIL, WRITE, conflict, fails, rows, run


def statement(sql, *parameters):
    return lambda db: rows(db, sql, parameters)


def own_function(db):
    calls = []
    db.create_function("note", 1, calls.append)
    rows(db, "select note(7)")
    assert calls == [7]


def beside_a_cursor(db):
    with contextlib.closing(db.execute("select value from many")):
        rows(db, "select 1")


def many_statements(db):
    for _ in range(12):
        rows(db, "select length(?)", (bytes(100_000),))


UNREPEATABLE = {
    "temporary DDL": statement("create temp table made(x)"),
    "pragma": statement("pragma recursive_triggers = on"),
    "explain": statement("explain select * from t"),
    "function": own_function,
    "cursor": beside_a_cursor,
    "large parameter": statement("select length(?)", bytes(1 << 21)),
    "long record": many_statements,
}


@pytest.mark.parametrize(
    "act", [*UNREPEATABLE.values(), statement("create table made(x)")], ids=[*UNREPEATABLE, "DDL"]
)
def test_a_draft_takes_the_turn(db, rival, act):
    run(db, "begin concurrent", WRITE)
    rival.sql(WRITE)
    act(db)
    assert not rival.finds_the_turn_free()
    db.execute("commit")
    assert rival.numbers == [0, 2, 0]


@pytest.mark.parametrize("act", UNREPEATABLE.values(), ids=UNREPEATABLE)
def test_a_reader_is_marked_and_writes_only_if_nobody_has_committed(db, rival, act):
    run(db, "begin concurrent", READ)
    act(db)
    rival.commit_elsewhere()
    with conflict():
        db.execute(WRITE)
    run(db, "rollback", "drop table if exists made", "begin concurrent", READ)
    act(db)
    db.execute(WRITE)
    assert not rival.finds_the_turn_free()
    db.execute("commit")
    assert rival.numbers == [0, 1, 0]


@pytest.mark.long
def test_so_it_is_after_many_steps(db, rival):
    many_steps = "select count(*) from many a, many b, many c"
    run(db, "begin concurrent", WRITE, many_steps, READ)
    assert not rival.finds_the_turn_free()
    run(db, "commit", "begin", many_steps)
    rival.commit_elsewhere()
    with conflict():
        db.execute(WRITE)


def test_the_mark_lasts_for_one_transaction(db, rival):
    run(db, "begin", READ, "pragma user_version")
    rival.commit_elsewhere()
    with conflict():
        db.execute(WRITE)
    run(db, "rollback", "begin", READ)
    rival.commit_elsewhere()
    run(db, WRITE, "commit")
    assert rival.numbers == [0, 1, 0]


def test_a_function_is_not_called_by_a_transaction_that_is_lost(db, rival):
    calls = []
    db.create_function("note", 1, calls.append)
    run(db, "begin concurrent", READ, WRITE)
    rival.sql(SPOIL)
    with conflict():
        db.execute("select note(n) from t")
    assert calls == []


def test_a_cursor_from_before_begin_keeps_its_snapshot(db, rival):
    cursor = db.execute("select value from many")
    rival.sql("update many set value = -value")
    db.execute("begin concurrent")
    with conflict():
        db.execute(WRITE)
    assert [value for (value,) in cursor] == list(range(1, 201))


def test_copy_from_takes_the_turn(postgres, rival):
    run(postgres, "begin concurrent", WRITE)
    rival.sql(WRITE)
    with postgres.cursor().copy("copy pairs from stdin") as copy:
        copy.write_row((1, "copied"))
    assert not rival.finds_the_turn_free()
    postgres.execute("commit")
    assert (rival.numbers, rival.sql("select v from pairs")) == ([0, 2, 0], [("copied",)])


def test_a_command_of_sealites_cannot_act_inside_a_draft(connect_raw, rival):
    client = connect_raw(NATIVE)
    client.ask(f"begin concurrent; {WRITE}").check()
    rival.sql(WRITE)
    client.run("SEALITE STATUS")
    with pytest.raises(sealite.Error, match="inside a transaction"):
        client.run("SEALITE SET foreign_keys OFF")
    client.ask("commit").check()
    assert rival.numbers == [0, 2, 0]


def test_a_draft_that_outgrows_the_page_cache_takes_the_turn(db, rival):
    run(db, "begin concurrent", WRITE)
    rival.sql(WRITE)
    db.execute("insert into pairs select value, zeroblob(15000) from many")
    assert not rival.finds_the_turn_free()
    db.execute("commit")
    assert rival.numbers == [0, 2, 0]
    assert rival.sql("select count(*), sum(length(v)) from pairs") == [(200, 3_000_000)]
    assert rival.sql("pragma integrity_check") == [("ok",)]


def test_or_is_lost_there(db, rival):
    run(db, "begin concurrent", READ, WRITE)
    rival.sql(SPOIL)
    with conflict():
        db.execute("insert into pairs select value, zeroblob(15000) from many")
    with fails("25P02"):
        db.execute(WRITE)
    assert run(db, "rollback", "select count(*) from pairs") == [(0,)]


@pytest.mark.parametrize(
    ("client", "tell"),
    [
        ("db", lambda db: db.execute("insert into log(note) values ('mine')").lastrowid),
        (
            "postgres",
            lambda db: run(db, "insert into log(note) values ('mine') returning id")[0][0],
        ),
        (
            "postgres",
            lambda db: run(
                db, "insert into log(note) values ('mine')", "select last_insert_rowid()"
            )[0][0],
        ),
    ],
    ids=["lastrowid", "returning", "last_insert_rowid"],
    indirect=["client"],
)
def test_a_new_id_is_told_only_with_the_turn(client, rival, tell):
    run(client, "begin concurrent", READ, WRITE)
    rival.sql("insert into log(note) values ('rival')")
    assert int(tell(client)) == 2
    assert not rival.finds_the_turn_free()
    client.execute("commit")
    assert rival.sql("select * from log") == [(1, "rival"), (2, "mine")]


@pytest.mark.parametrize("first", ["create table made(x)", "analyze"])
def test_as_the_first_write_it_follows_a_replay_of_the_reads(db, rival, first):
    run(db, "begin concurrent", READ)
    rival.commit_elsewhere()
    db.execute(first)
    assert not rival.finds_the_turn_free()


def test_the_id_of_a_full_text_row_is_such_an_id(db, rival):
    rival.sql("create virtual table words using fts5(body)")
    run(db, "begin concurrent", WRITE)
    rival.sql("insert into words values ('rival')")
    assert db.execute("insert into words values ('mine')").lastrowid == 2
    db.execute("commit")
    assert rival.sql("select rowid from words('mine')") == [(2,)]
