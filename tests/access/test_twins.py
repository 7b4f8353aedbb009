"""SQLite copies a table by INSERT ... SELECT * unchecked, if the two look alike. A user can make
a temporary table that looks like one of the owners', and holds what that one would refuse."""

import pytest

import sealite
from support.command import run_sealite
from support.raw_client import NATIVE, RawClient
from support.users import add_user

LIKE_INDEX = "index {}i on {}(x) where x like 'admin%'"
# The owner's table, the user's steps, and what the copy must then do.
TWINS = {
    "strict": (
        "create table t(x blob) strict",
        "create temp table twin(x any) strict; insert into twin values ('text')",
        "cannot store TEXT",
    ),
    "rowid": (
        "create table t(x, check (rowid = 1)); insert into t values (1)",
        "create temp table twin(x, check (rowid = 1)); insert into twin values (2)",
        "CHECK constraint failed",
    ),
    "index": (
        f"create table t(x); create {LIKE_INDEX.format('', 't')}",
        "create temp table twin(x); insert into twin values ('ADMIN');"
        f"create {LIKE_INDEX.format('temp.t', 'twin')};"
        "pragma case_sensitive_like = 1; reindex temp.ti; pragma case_sensitive_like = 0",
        None,
    ),
}


@pytest.fixture
def owner(server, connect):
    db = connect(server.profile)
    db.execute("drop table if exists t")
    return db


@pytest.mark.parametrize("role", [("read-write",), ("read-only", "insert:t")], ids=lambda r: r[0])
@pytest.mark.parametrize("name", TWINS)
def test_each_row_is_checked(server, owner, connect, name, role):
    schema, steps, refusal = TWINS[name]
    owner.executescript(schema)
    db = connect(add_user(server, "eve", *role))
    db.executescript(steps)
    if refusal:
        with pytest.raises(sealite.IntegrityError, match=refusal):
            db.execute("insert into t select all * from twin")
    else:
        db.execute("insert into t select * from twin")
    assert owner.execute("pragma integrity_check").fetchall() == [("ok",)]


def test_such_a_statement_is_otherwise_as_ever(server, owner):
    owner.executescript("create table t(x); insert into t values (1)")
    script = "; /* twice */ insert into t select * from t; replace into t select * from t; select 1"
    with RawClient(add_user(server, "eve", "read-write"), NATIVE) as client:
        assert len(client.ask(script).check().rows) == 1
    assert owner.execute("select count(*) from t").fetchall() == [(4,)]


def test_the_shell_points_at_the_same_error(server, owner, tmp_path):
    owner.execute("create table t(x)")
    add_user(server, "eve", "read-write").save(eve := tmp_path / "eve.toml")
    wrong = " insert into t select * from t where nonsense"
    shown = [
        run_sealite("shell", "--profile", file, wrong).stderr for file in (eve, server.profile)
    ]
    assert "error here" in shown[0]
    assert shown[0] == shown[1]
