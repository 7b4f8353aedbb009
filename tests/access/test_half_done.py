"""In a transaction, SQLite keeps what a statement did before an error that it did not foresee."""

import re

import pytest

import sealite
from support.raw_client import NATIVE, RawClient
from support.users import add_user


@pytest.fixture
def writer(server, connect):
    connect(server.profile).executescript("""
        drop table if exists accounts; drop table if exists log; drop table if exists nodes;
        create table accounts(balance); insert into accounts values (100);
        drop table if exists children; drop table if exists parents;
        create table log(balance integer) strict;
        create trigger logged after update on accounts
            begin insert into log values (new.balance); end;
        create table nodes(id integer primary key, up references nodes on delete cascade);
        create index by_up on nodes(up);
        insert into nodes select value, nullif(value - 1, 0) from generate_series(1, 1200);
        create table parents(id integer primary key); insert into parents values (1);
        create table children(up references parents on delete cascade);
        create trigger kept before delete on children begin select raise(ignore); end;
        insert into children values (1);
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
        "update accounts set balance = 'not an integer'",
        "delete from parents where id = 1",
    ],
)
def test_it_gets_past_no_trigger_or_foreign_key(server, writer, statement):
    with pytest.raises(sealite.DatabaseError):
        writer.execute(statement).fetchall()
    writer.execute("commit")
    left = "select balance, (select count(*) from nodes), (select id from parents) from accounts"
    assert server.sql(left) == [(100, 1200, 1)]


def test_nor_inside_a_copy(server, writer):
    writer.execute("rollback")
    update = "update accounts set balance = 1 returning 1 in (select 1 limit 'x')"
    with RawClient(add_user(server, "eve", "read-write"), NATIVE) as client:
        client.run("begin")
        assert client.ask(f"copy ({update}) to stdout").error.sqlstate == "42804"
        client.run("commit")
    assert server.sql("select balance from accounts") == [(100,)]


def test_nor_in_a_table_without_rowid(server, writer):
    writer.execute("rollback")
    server.sql("create table keyed(k primary key) without rowid")
    writer.execute("begin")
    with pytest.raises(sealite.DatabaseError):
        writer.execute("insert into keyed values (1) returning 1 in (select 1 limit 'x')")
    writer.execute("commit")
    assert server.sql("select * from keyed") == []
    server.sql("drop table keyed")


def test_an_error_undoes_only_its_statement(server, writer):
    writer.execute("update accounts set balance = 2")
    for wrong in "update accounts set balance = json('{')", "insert into nodes values ('x', null)":
        with pytest.raises(sealite.DatabaseError):
            writer.execute(wrong)
    writer.execute("commit")
    assert server.sql("select * from accounts, log") == [(2, 2)]


@pytest.mark.parametrize(("policy", "kept"), [("abort", 1), ("fail", 2), ("rollback", 0)])
def test_a_conflict_does_what_its_clause_says(server, writer, policy, kept):
    writer.execute("insert into parents values (2)")
    with pytest.raises(sealite.IntegrityError, match="UNIQUE"):
        writer.execute(f"insert or {policy} into parents values (3), (1)")
    assert writer.in_transaction == bool(kept)
    writer.commit()
    assert server.sql("select count(*) from parents where id > 1") == [(kept,)]


def test_the_client_s_savepoints_are_left_alone(server, writer):
    writer.execute("rollback")
    writer.executescript("""
        begin;
        insert into parents values (2); savepoint a;
        insert into parents values (3); select 1; savepoint b;
        insert into parents values (4); release b;
        insert into parents values (5); rollback to a;
        insert into parents values (6); release a;
        insert into parents values (7); commit;
        savepoint c; insert into parents values (8); release c;
        begin; insert into parents values (9); rollback;
        begin; insert into parents values (10); commit;
    """)
    assert server.sql("select group_concat(id) from parents") == [("1,2,6,7,8,10",)]


@pytest.mark.parametrize("module", ["fts4", "fts5"])
@pytest.mark.parametrize("role", ["owner", "read-write"])
@pytest.mark.parametrize("between", ["select 1", "savepoint s"])
def test_query_only_tears_no_index(server, connect, module, role, between):
    """It makes a full-text table fail to write the terms that it has kept back, and forget them."""
    name = re.sub(r"\W", "_", f"{module} {role} {between}")
    owner = connect(server.profile)
    owner.execute(f"create virtual table {name} using {module}(body)")
    db = connect(add_user(server, name, role)) if role != "owner" else owner
    db.executescript(f"begin; insert into {name} values ('needle')")
    failed = False
    for sql in "pragma query_only = on", between, "pragma query_only = off", "commit":
        try:
            db.execute(sql)
        except sealite.Error:
            failed = True
    found = owner.execute(f"select * from {name} where {name} match 'needle'").fetchall()
    assert found == owner.execute(f"select * from {name}").fetchall()
    assert between == "savepoint s" or (found and not failed)
