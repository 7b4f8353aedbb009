"""In a transaction, SQLite keeps what a statement did before an error that it did not foresee."""

import contextlib

import pytest

import sealite
from support.users import add_user


@pytest.fixture
def writer(server, connect):
    connect(server.profile).executescript("""
        drop table if exists accounts; drop table if exists log; drop table if exists nodes;
        create table accounts(balance); insert into accounts values (100);
        create table log(balance);
        create trigger logged after update on accounts
            begin insert into log values (new.balance); end;
        create table nodes(id integer primary key, up references nodes on delete cascade);
        create index by_up on nodes(up);
        insert into nodes select value, nullif(value - 1, 0) from generate_series(1, 1200);
    """)
    db = connect(add_user(server, "eve", "read-write"))
    db.executescript("pragma foreign_keys = on; begin")
    return db


@pytest.mark.parametrize(
    "statement",
    [
        "update accounts set balance = 1 returning 1 in (select value from json_each('{'))",
        "update accounts set balance = 1 returning 1 in (select 1 limit 'x')",
        "delete from nodes where id = 1",
    ],
)
def test_it_gets_past_no_trigger_or_foreign_key(server, writer, statement):
    with pytest.raises(sealite.DatabaseError):
        writer.execute(statement).fetchall()
    with contextlib.suppress(sealite.OperationalError):
        writer.execute("commit")
    assert server.sql("select balance, (select count(*) from nodes) from accounts") == [(100, 1200)]


def test_nor_in_a_table_without_rowid(server, writer):
    writer.execute("rollback")
    server.sql("create table keyed(k primary key) without rowid")
    writer.execute("begin")
    with pytest.raises(sealite.DatabaseError):
        writer.execute("insert into keyed values (1) returning 1 in (select 1 limit 'x')")
    with pytest.raises(sealite.OperationalError, match="rolled back"):
        writer.execute("commit")
    server.sql("drop table keyed")


def test_an_error_that_changed_nothing_leaves_the_transaction_open(server, writer):
    writer.execute("update accounts set balance = 2")
    for wrong in "update accounts set balance = json('{')", "insert into nodes values ('x', null)":
        with pytest.raises(sealite.DatabaseError):
            writer.execute(wrong)
    writer.execute("commit")
    assert server.sql("select * from accounts, log") == [(2, 2)]
