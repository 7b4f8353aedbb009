"""A concurrent transaction writes a private draft, and takes the turn at its commit."""

import pytest

from support.raw_client import NATIVE
from support.rival import CONCURRENT, READ, SPOIL, WRITE, conflict, fails, rows, run


def test_begin_concurrent_leaves_the_turn_to_others(client, rival):
    for done, begin in enumerate(["begin concurrent", "BEGIN /**/ Concurrent TRANSACTION;"]):
        run(client, begin, WRITE)
        rival.commit_elsewhere()
        assert rows(client, "select sum(n) from t") == [(done + 1,)]
        assert rival.numbers == [0, done, 0]
        client.execute("commit")
    run(client, "begin", WRITE)
    assert not rival.finds_the_turn_free()


@pytest.mark.parametrize("settings", [NATIVE, {}], ids=["native", "postgres"])
def test_the_option_chooses_for_each_plain_begin(connect_raw, rival, settings):
    client = connect_raw(settings | CONCURRENT)
    drafts = {
        "begin": True,
        "begin deferred transaction": True,
        "begin immediate": False,
        "begin exclusive": False,
        "savepoint s": False,
    }
    if not settings:
        drafts |= {"start transaction": True, "begin isolation level serializable": True}
    for begin, is_draft in drafts.items():
        client.ask(f"{begin}; {WRITE}").check()
        assert rival.finds_the_turn_free() == is_draft, begin
        client.ask("commit").check()
    assert rival.numbers == [0, len(drafts), 0]


def test_psycopgs_own_transactions_follow_the_option(connect_postgres, rival):
    postgres = connect_postgres(options="-c sealite.concurrent=1")
    with postgres.transaction(), postgres.transaction():
        postgres.execute(WRITE)
        rival.sql(WRITE)
    assert rival.numbers == [0, 2, 0]


def test_a_draft_is_written_while_another_has_the_turn(connect, rival):
    db = connect(timeout=0)
    rival.script(f"begin immediate; {WRITE}")
    run(db, "begin concurrent", WRITE)
    rival.sql("commit")
    db.execute("commit")
    assert rival.numbers == [0, 2, 0]


def test_a_commit_that_gets_no_turn_in_time_commits_nothing(connect, rival):
    db = connect(timeout=0)
    run(db, "begin concurrent", WRITE)
    rival.sql("begin immediate")
    with fails("40001") as caught:
        db.execute("commit")
    assert caught.value.sqlite_errorname == "SQLITE_BUSY"
    rival.sql("commit")
    assert run(db, "rollback", "select sum(n) from t") == [(0,)]


def test_one_that_only_reads_commits_without_the_turn(connect, rival):
    db = connect(timeout=0)
    run(db, "begin concurrent", READ)
    rival.script(f"{SPOIL}; begin immediate")
    assert rows(db, READ) == [(0,)]
    db.execute("commit")


@pytest.mark.parametrize("end", ["rollback", "hang up"])
def test_a_draft_that_is_not_committed_leaves_nothing(db, rival, end):
    run(db, "begin concurrent", WRITE)
    rival.sql(SPOIL)
    if end == "rollback":
        assert run(db, end, "select n from t") == [(10,), (0,), (0,)]
    db.close()
    assert rival.numbers == [10, 0, 0]


def test_blind_updates_of_one_row_all_commit(db, postgres, rival):
    for client in db, postgres:
        run(client, "begin concurrent", WRITE)
    rival.sql(WRITE)
    postgres.execute("end")
    db.execute("commit")
    assert rival.numbers == [0, 3, 0]


def test_write_skew_is_a_conflict(db, postgres, rival):
    for key, client in enumerate([db, postgres], 1):
        assert run(client, "begin concurrent", "select sum(n) from t") == [(0,)]
        client.execute(f"update t set n = 1 where id = {key}")
    db.execute("commit")
    with conflict():
        postgres.execute("commit")
    assert rival.numbers == [1, 0, 0]


@pytest.mark.parametrize(
    ("write", "change"),
    [
        pytest.param(WRITE, "delete from t where id = 2", id="count"),
        pytest.param(f"{WRITE} returning n", WRITE, id="returning"),
        pytest.param(*["insert into pairs values (1, 1)"] * 2, id="constraint"),
        pytest.param(WRITE, "create table unrelated(x)", id="schema"),
    ],
)
def test_what_a_write_told_its_client_must_hold(client, rival, write, change):
    run(client, "begin concurrent", SPOIL, write)
    rival.sql(change)
    with conflict():
        client.execute("commit")
    assert rival.numbers[0] == 0


def lose(client, rival):
    run(client, "begin concurrent", READ, "savepoint s", WRITE)
    rival.sql(SPOIL)


@pytest.mark.parametrize("step", ["commit", "create table made(x)"])
def test_a_native_client_must_roll_back_a_lost_transaction(db, rival, step):
    lose(db, rival)
    with conflict():
        db.execute(step)
    assert db.in_transaction
    assert rival.finds_the_turn_free()
    for refused in READ, WRITE, "release s":
        with fails("25P02"):
            db.execute(refused)
    with conflict():
        db.execute("rollback to s")
    db.execute("rollback")
    assert rival.numbers == [10, 0, 0]
    run(db, "begin concurrent", READ, WRITE, "commit")
    assert rival.numbers == [10, 1, 0]


def test_a_second_commit_does_not_pass_for_success(db, rival):
    lose(db, rival)
    with conflict():
        db.commit()
    with pytest.raises(db.Error):
        db.commit()
    assert rival.numbers == [10, 0, 0]


def test_a_postgres_clients_failed_commit_ends_its_transaction(postgres, rival):
    lose(postgres, rival)
    with conflict():
        postgres.execute("commit")
    assert postgres.info.transaction_status.name == "IDLE"
    assert rows(postgres, "select n from t") == [(10,), (0,), (0,)]


def test_a_savepoint_does_not_bring_a_lost_transaction_back(postgres, rival):
    lose(postgres, rival)
    for statement in "create table made(x)", "rollback to s":
        with conflict():
            postgres.execute(statement)
    with fails("25P02"):
        postgres.execute(WRITE)
    assert postgres.execute("commit").statusmessage == "ROLLBACK"
    assert rival.numbers == [10, 0, 0]


def test_the_rest_of_a_batch_does_not_commit_after_a_conflict(db, rival):
    lose(db, rival)
    with conflict():
        db.executemany("insert into log(note) values (?)", [("debit",), ("credit",)])
    with pytest.raises(db.Error):
        db.commit()
    assert rival.sql("select * from log") == []


@pytest.mark.parametrize("begin", ["begin transaction concurrent", "start transaction concurrent"])
def test_the_word_may_come_last(client, rival, begin):
    run(client, begin, WRITE)
    assert rival.finds_the_turn_free()


def test_a_cursor_that_was_abandoned_just_before_does_not_count(db, rival):
    run(db, "begin concurrent", "rollback")  # The next needs no request to prepare it.
    db.execute("select 1 from many, many").fetchone()
    run(db, "begin concurrent", WRITE)
    assert rival.finds_the_turn_free()


@pytest.mark.parametrize("refused", ["rollback and chain", "rollback savepoint a", "commit x y"])
def test_an_end_that_does_not_compile_leaves_a_lost_one_failed(postgres, rival, refused):
    run(postgres, "begin concurrent", "savepoint a", READ, WRITE)
    rival.sql(SPOIL)
    with conflict():
        run(postgres, "create table takes_the_turn(x)")
    with fails("42601"):
        run(postgres, refused)
    assert postgres.info.transaction_status.name == "INERROR"
    run(postgres, "rollback")
