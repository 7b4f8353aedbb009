"""A cursor or a connection that is used while its parameters or rows are being drawn."""

import contextlib
import sqlite3

import pytest

import sealite

INSERT = "insert into t values (?)"
SOURCE = "select x from source"


def prepared(db):
    db.executescript("create table t(x unique); create table source(x)")
    db.executemany("insert into source values (?)", [(n,) for n in range(500)])
    db.commit()
    return db


def content(db):
    return db.execute("select x from t order by rowid").fetchall()


@pytest.mark.parametrize(
    "draw",
    [
        lambda cursor: cursor,
        lambda cursor: (row for row in cursor),
        lambda cursor: iter(cursor.fetchone, None),
        lambda cursor: (row for _ in "1" for row in cursor.fetchall()),
        lambda cursor: (row for _ in "1" for row in cursor.execute(SOURCE)),
        lambda cursor: (cursor.close() for _ in "1"),
    ],
)
def test_executemany_refuses_rows_from_its_own_cursor(connect, draw):
    cursor = prepared(connect()).cursor()
    with pytest.raises(sealite.ProgrammingError, match="use another cursor"):
        cursor.executemany(INSERT, draw(cursor.execute(SOURCE)))
    assert cursor.executemany(INSERT, cursor.connection.execute(SOURCE)).rowcount == 500


def test_a_parameter_cannot_use_the_cursor_that_binds_it(connect):
    cursor = prepared(connect()).cursor()

    class Meddling:
        def __conform__(self, _):
            return cursor.execute(SOURCE).fetchone()[0]

    with pytest.raises(sealite.ProgrammingError, match="Recursive use"):
        cursor.execute("select ?", (Meddling(),))


def reads(db):
    for _ in range(3):
        yield db.execute("select count(*) from t").fetchone()


def counts(db):
    for n in range(3):
        yield (f"{n} {db.total_changes} {db.in_transaction}",)


def writes(db):
    yield (1,)
    db.execute(INSERT, (2,))
    yield (3,)
    db.executemany(INSERT, reads(db))
    yield (6,)


def commits(db):
    yield (1,)
    db.commit()
    yield (2,)


def rolls_back(db):
    yield (1,)
    db.rollback()
    yield (2,)


def runs_a_script(db):
    yield (1,)
    db.executescript("update t set x = -x")
    yield (2,)


def adapts(db):
    class Counted:
        def __conform__(self, _):
            return len(content(db))

    return [(Counted(),)] * 3


def carries_on_after_a_bad_row(db):
    yield from [(1,), (1,)]
    with contextlib.suppress(sqlite3.IntegrityError):
        db.execute(INSERT, (2,))
    yield (3,)


@pytest.mark.parametrize("isolation_level", ["", None])
@pytest.mark.parametrize(
    "rows",
    [reads, counts, writes, commits, rolls_back, runs_a_script, adapts, carries_on_after_a_bad_row],
)
def test_an_iterator_that_uses_the_connection_comes_after_its_rows(connect, rows, isolation_level):
    def outcome(db):
        db.execute("create table t(x unique)")
        try:
            result = db.executemany(INSERT, rows(db)).rowcount
        except sqlite3.IntegrityError as error:
            result = str(error)
        before = content(db)
        db.rollback()
        return result, before, content(db)

    theirs = outcome(sqlite3.connect(":memory:", isolation_level=isolation_level))
    assert outcome(connect(isolation_level=isolation_level)) == theirs


def test_an_iterator_that_closes_the_connection_loses_no_earlier_row(connect):
    db = prepared(connect(isolation_level=None))

    def rows():
        yield (1,)
        db.close()
        yield (2,)

    with pytest.raises(sealite.ProgrammingError, match="closed database"):
        db.executemany(INSERT, rows())
    assert content(connect()) == [(1,)]
