"""What is left of a transaction that SQLite has rolled back by itself."""

import pytest

import sealite
from support.users import define

SCHEMA = """
    create virtual table notes using fts5(body);
    create table once(x unique);
    create table later(x);
    insert into notes values ('first'), ('second');
    insert into once values (1);
"""
NOTE = "insert into notes values ('third')"
CONFLICT = "insert or rollback into once values (1)"


def test_no_snapshot_outlives_it(server, connect):
    """FTS5 still has a blob open during such a rollback, for which SQLite keeps its lock."""
    db = connect()
    db.executescript(SCHEMA)
    define(server, f"clash() AS {NOTE}; {CONFLICT}", "latest() AS select count(*) from later")

    db.execute("begin")
    db.execute(NOTE)
    with pytest.raises(sealite.IntegrityError):
        db.execute(CONFLICT)
    assert not db.in_transaction
    server.sql("insert into later values (1)")
    assert db.execute("select count(*) from later").fetchall() == [(1,)]

    with pytest.raises(sealite.IntegrityError):
        db.execute("call clash()")
    server.sql("insert into later values (2)")
    assert db.execute("call latest()").fetchall() == [(2,)]
    db.execute("drop table notes")
