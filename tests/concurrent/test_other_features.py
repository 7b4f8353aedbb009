"""Replays beside a session's other options, and beside backups."""

import contextlib
import sqlite3

import pytest

from sealite.admin import Admin
from support.raw_client import ATOMIC, GUARDED
from support.rival import CONCURRENT, READ, SPOIL, WRITE, conflict, fails, rows, run


def test_fresh_reads(connect, rival):
    db = connect(fresh_reads=True)
    run(db, "begin concurrent", READ, WRITE)
    rival.sql(WRITE)
    run(db, "commit", "begin", READ)
    rival.sql(SPOIL)
    with conflict():
        db.execute(WRITE)
    assert rows(db, "select n from t") == [(0,), (2,), (0,)]


@pytest.mark.parametrize("begin", ["begin", "begin concurrent"])
def test_the_rest_of_a_guarded_script_does_not_commit_after_a_conflict(connect_raw, rival, begin):
    client = connect_raw(GUARDED)
    client.ask(f"{begin}; {READ}").check()
    rival.sql(SPOIL)
    with conflict():
        client.ask(f"{WRITE}; insert into log(note) values ('debit')").check()
    rival.sql("update t set n = 0")  # A second replay would now succeed.
    for statement in "insert into log(note) values ('credit')", "commit":
        assert client.ask(statement).error
    assert (rival.numbers, rival.sql("select * from log")) == ([0, 0, 0], [])


def test_an_atomic_request_uses_the_default_mode(connect_postgres, rival):
    postgres = connect_postgres(options="-c sealite.atomic_requests=1 -c sealite.concurrent=1")
    with postgres.pipeline():
        postgres.execute(f"{WRITE} returning n").fetchall()
        assert not rival.finds_the_turn_free()
    assert rival.numbers == [0, 1, 0]


def test_a_concurrent_transaction_spans_atomic_requests(connect_raw, rival):
    client = connect_raw(ATOMIC)
    client.run(f"{WRITE}; begin concurrent; {READ}; {WRITE}")
    rival.sql(WRITE)
    client.run(f"commit; begin concurrent; {READ}; {WRITE}")
    rival.sql(SPOIL)
    with conflict():
        client.run(f"commit; {WRITE}")
    assert rival.numbers == [10, 3, 0]


def test_discard_all_keeps_the_option_and_replays_work_after_it(connect_raw, rival):
    client = connect_raw(CONCURRENT)
    for _ in range(2):
        assert client.run(f"begin; {WRITE}; select total_changes(), random()")[0][0] == "1"
        rival.sql(WRITE)
        client.run("commit")
        client.run("discard all")
    assert rival.numbers == [0, 4, 0]


def test_discard_all_does_not_commit_a_draft(connect_raw, rival):
    client = connect_raw(CONCURRENT)
    client.run(f"begin; {WRITE}")
    with fails("25001"):
        client.run("discard all")
    client.run("commit")
    assert rival.numbers == [0, 0, 0]


def test_a_copy_of_the_database_has_no_draft_and_spoils_none(server, db, rival, tmp_path):
    run(db, "begin concurrent", READ, WRITE)
    with Admin(server.profile) as admin, (tmp_path / "copy").open("wb") as file:
        admin.backup(len)
        admin.export(file.write)
        admin.rekey()
        db.execute("commit")
        admin.verify(lambda *_: None, pytest.fail)
    with contextlib.closing(sqlite3.connect(tmp_path / "copy")) as copy:
        assert rows(copy, "select sum(n) from t") == [(0,)]
    assert rival.numbers == [0, 1, 0]
