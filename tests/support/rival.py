"""The other writer, with whom a test interleaves its own transaction from one thread."""

import contextlib

import psycopg
import pytest

import sealite
from support.command import wait_until

CONCURRENT = {"sealite.concurrent": 1}
SCHEMA = """
    create table t(id integer primary key, n integer);
    insert into t values (1, 0), (2, 0), (3, 0);
    create table log(id integer primary key, note text);
    create table pairs(k integer primary key, v) without rowid;
    create table many as select value from generate_series(1, 200);
    create table elsewhere as select 0 n;
"""
READ = "select n from t where id = 1"
SPOIL = "update t set n = n + 10 where id = 1"
"""Changes the answer to READ."""
WRITE = "update t set n = n + 1 where id = 2"
"""Has nothing to do with either."""
SLOWS_DOWN = f"select min(hex(zeroblob(1e5 + value))) > '' from generate_series(0, ({READ}))"
SLOW_DOWN = "update t set n = 1e12 where id = 1"
"""After it SLOWS_DOWN would take years, though it takes few of SQLite's steps in a second."""


class Rival:
    """An owner who never waits for the turn, so that a write shows that nobody else has it."""

    def __init__(self, instance):
        self.db = instance.connect(isolation_level=None, timeout=0, check_same_thread=False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.db.close()

    def start_afresh(self):
        """Replaces all tables with SCHEMA. It waits for sessions that are still leaving."""
        self.db.rollback()
        wait_until(self.finds_the_turn_free, "the turn")
        tables = self.sql("select name from sqlite_schema where type = 'table'")
        drops = "".join(f"drop table if exists {name};" for (name,) in tables)
        self.script(f"begin immediate; {drops} {SCHEMA} commit")

    def sql(self, statement, parameters=()):
        return rows(self.db, statement, parameters)

    def script(self, statements):
        self.db.executescript(statements)

    def commit_elsewhere(self):
        """Outdates every snapshot, and changes no answer."""
        self.sql("update elsewhere set n = n + 1")

    def finds_the_turn_free(self):
        try:
            self.script("begin immediate; rollback")
        except sealite.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY":
                raise
            return False
        return True

    @property
    def numbers(self):
        return [n for (n,) in self.sql("select n from t order by id")]


def rows(client, *statement):
    """For a connection of Sealite's or of psycopg's."""
    cursor = client.execute(*statement)
    return cursor.fetchall() if cursor.description else []


def run(client, *statements):
    """Returns the rows of the last."""
    return [rows(client, statement) for statement in statements][-1]


@contextlib.contextmanager
def fails(sqlstate, message=None):
    with pytest.raises((sealite.Error, psycopg.Error), match=message) as caught:
        yield caught
    assert caught.value.sqlstate == sqlstate, caught.value


@contextlib.contextmanager
def conflict():
    """A 40001 that is not for want of the turn."""
    with fails("40001", "^database is locked") as caught:
        yield
    if isinstance(caught.value, sealite.Error):
        assert caught.value.sqlite_errorname == "SQLITE_BUSY_SNAPSHOT"
