"""A plain transaction takes the turn at its first write, and its earlier reads are replayed."""

import pytest

from support.rival import READ, SPOIL, WRITE, conflict, fails, rows, run


@pytest.mark.parametrize(("begin", "end"), [("begin", "commit"), ("savepoint s", "release s")])
def test_a_commit_to_another_row_of_the_page_is_no_conflict(client, rival, begin, end):
    run(client, begin, READ)
    rival.sql("update t set n = 5 where id = 2")
    client.execute(WRITE)
    assert not rival.finds_the_turn_free()
    client.execute(end)
    assert rival.numbers == [0, 6, 0]


def test_a_commit_to_what_was_read_is_one(client, rival):
    run(client, "begin", READ)
    rival.sql(SPOIL)
    with conflict():
        client.execute(WRITE)
    assert rival.finds_the_turn_free()
    assert run(client, "rollback", READ) == [(10,)]
    assert rival.numbers == [10, 0, 0]


@pytest.mark.parametrize(
    ("read", "change"),
    [
        pytest.param("select * from t where id = 4", "insert into t values (4, 0)", id="phantom"),
        pytest.param("select n from t", "delete from t where id = 3", id="last row"),
        pytest.param("select id from t order by n, id", SPOIL, id="order"),
        pytest.param("select v from pairs where k = 1", "update pairs set v = x'61'", id="type"),
        pytest.param("select v from pairs where k = 3", "update pairs set v = null", id="null"),
        pytest.param(
            "select v from pairs",
            "replace into pairs values (1, 'ab'), (2, 'c')",
            id="where a value ends",
        ),
        pytest.param(READ, "create index by_n on t(n)", id="schema"),
    ],
)
def test_any_difference_in_an_answer_counts(db, rival, read, change):
    rival.sql("insert into pairs values (1, 'a'), (2, 'bc'), (3, '')")
    run(db, "begin", read, "select 1")
    rival.sql(change)
    with conflict():
        db.execute(WRITE)


def test_a_change_that_leaves_the_answers_alone_does_not(db, rival):
    run(db, "begin", READ, "select sum(n) from t")
    rival.script(f"{SPOIL}; update t set n = id - 1; update t set n = -1 where id = 3")
    run(db, WRITE, "commit")
    assert rival.numbers == [0, 2, -1]


def test_after_a_conflict_a_native_client_still_reads_its_old_snapshot(db, rival):
    run(db, "begin", READ)
    rival.sql("update t set n = 7")
    for _ in range(2):
        with conflict():
            db.execute(WRITE)
        assert db.in_transaction
        assert run(db, "pragma shrink_memory", "select n from t") == [(0,)] * 3
        rival.commit_elsewhere()
    db.execute("commit")
    assert rows(db, "select n from t") == [(7,)] * 3


def test_after_a_conflict_a_postgres_client_must_roll_back(postgres, rival):
    run(postgres, "begin", READ)
    rival.sql(SPOIL)
    with conflict():
        postgres.execute(WRITE)
    with fails("25P02"):
        postgres.execute(READ)
    assert postgres.execute("commit").statusmessage == "ROLLBACK"


def test_a_conflict_leaves_the_temporary_tables_as_they_were(db, rival):
    run(db, "create temp table seen(n)", "begin", READ, f"insert into seen {READ}")
    rival.sql(SPOIL)
    with conflict():
        db.execute(WRITE)
    assert run(db, "commit", "select * from seen") == [(0,)]


def test_a_read_that_was_rolled_back_to_a_savepoint_still_counts(db, rival):
    run(db, "begin", "savepoint s", READ, "rollback to s")
    rival.sql(SPOIL)
    with conflict():
        db.execute(WRITE)


def test_a_write_that_got_no_turn_in_time_can_be_tried_again(connect, rival):
    db = connect(timeout=0)
    run(db, "begin", READ)
    rival.sql("begin immediate")
    with fails("40001"):
        db.execute(WRITE)
    rival.sql("rollback")
    run(db, WRITE, "commit")
    assert rival.numbers == [0, 1, 0]


def test_the_reads_of_an_earlier_transaction_are_forgotten(db, rival):
    run(db, "begin", READ, "commit", READ, "begin", "select count(*) from log")
    rival.sql(SPOIL)
    run(db, WRITE, "commit")
    assert rival.numbers == [10, 1, 0]
