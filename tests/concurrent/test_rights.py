"""A replay has the rights that its statements had, and shows nothing that they did not."""

import contextlib

import pytest

import sealite
from sealite.admin import Admin
from support.audit import AuditTrail
from support.raw_client import NATIVE, not_authorized
from support.rival import READ, SPOIL, WRITE, conflict, fails, run
from support.users import add_user, define


@pytest.fixture
def user(server, connect):
    return lambda role, *grants: connect(add_user(server, "user", role, *grants))


@pytest.mark.parametrize("rights", ["migrate", "read-write", "grants select,update:t"])
def test_each_role_that_writes(user, rival, rights):
    db = user(*rights.split())
    for begin in "begin", "begin concurrent":
        run(db, begin, READ)
        rival.sql(WRITE)
        run(db, WRITE, WRITE, "commit", begin, READ)
        rival.sql(SPOIL)
        with conflict():
            run(db, WRITE, "commit")
        db.rollback()
    assert rival.numbers == [20, 6, 0]


def test_a_read_only_user_gets_neither_a_draft_nor_the_turn(user, rival):
    db = user("read-only")
    run(db, "create temp table scratch(n)", "begin concurrent", f"insert into scratch {READ}")
    with not_authorized():
        db.execute(WRITE)
    run(db, "pragma table_info(t)")
    rival.sql(SPOIL)
    assert run(db, "commit", "select n from scratch") == [(0,)]


def test_the_role_backup_cannot_begin(server, connect_raw):
    client = connect_raw(NATIVE, add_user(server, "user", "backup"))
    with not_authorized():
        client.ask("begin concurrent").check()


def test_a_refused_statement_is_not_run_by_the_replay(user, rival):
    db = user("grants", "select:t.id", "update:t.n")
    run(db, "begin concurrent", "update t set n = 4 where id = 2")
    for refused in READ, "delete from t", "update t set id = 9 where id = 3":
        with not_authorized():
            db.execute(refused)
    rival.sql(SPOIL)  # A conflict would tell of a column that is hidden.
    db.execute("commit")
    assert rival.sql("select * from t") == [(1, 10), (2, 4), (3, 0)]


def test_a_users_failed_statement_is_undone_in_the_replay_too(user, rival):
    db = user("read-write")
    run(db, "begin concurrent", WRITE)
    with pytest.raises(sealite.OperationalError, match="JSON"):
        db.execute("insert into pairs select id, json(iif(id < 3, 1, '[')) from t")
    rival.commit_elsewhere()
    db.execute("commit")
    assert (rival.numbers, rival.sql("select * from pairs")) == ([0, 1, 0], [])


@pytest.mark.parametrize("rights", ["procedures", "grants call:bump"])
def test_a_call_that_commits_by_itself_still_does_and_only_once(server, user, rival, rights):
    define(server, f"bump() AS {WRITE}")
    db = user(*rights.split())
    for end in "rollback", "commit":
        run(db, "begin concurrent", "call bump()")
        rival.commit_elsewhere()
        db.execute(end)
    assert rival.numbers == [0, 2, 0]


def test_such_a_call_is_neither_replayed_with_a_draft_nor_allowed_in_one(server, user, rival):
    define(server, f"bump() AS {WRITE}")
    db = user("grants", "call:bump", "select,update:t")
    run(db, "begin concurrent", "call bump()", "update t set n = 5 where id = 3")
    with fails("25001"):
        db.execute("call bump()")
    rival.commit_elsewhere()
    db.execute("commit")
    assert rival.numbers == [0, 1, 5]


def test_a_replayed_call_knows_its_caller(server, user, rival):
    define(server, "sign() AS insert into pairs values (1, caller())")
    db = user("read-write")
    run(db, "begin concurrent", "call sign()")
    rival.commit_elsewhere()
    db.execute("commit")
    assert rival.sql("select v from pairs") == [("user",)]


def test_enforced_foreign_keys_hold_in_a_replay(server, user, rival):
    rival.sql("create table child(id primary key references t) without rowid")
    with Admin(server.profile) as admin:
        admin.set_setting("foreign_keys", "on")
        db = user("read-write")
        try:
            run(db, "begin concurrent", "insert into child values (3)")
            rival.sql("delete from t where id = 3")
            with conflict():
                db.execute("commit")
            run(db, "rollback", "begin concurrent", "delete from t where id = 2")
            rival.sql("insert into child values (2)")
            with conflict():
                db.execute("commit")
        finally:
            admin.set_setting("foreign_keys", "off")
    assert rival.sql("pragma foreign_key_check") == []


def test_a_revoked_users_draft_never_commits(server, user, rival):
    db = user("read-write")
    run(db, "begin concurrent", WRITE)
    with Admin(server.profile) as admin:
        admin.revoke_user("user")
    with pytest.raises(sealite.Error):
        db.execute("commit")
    assert rival.numbers == [0, 0, 0]


def test_another_users_arrival_is_no_conflict(server, db, rival):
    run(db, "begin concurrent", READ, WRITE)
    add_user(server, "newcomer", "read-only")
    db.execute("commit")
    assert rival.numbers == [0, 1, 0]


@pytest.mark.parametrize("change", ["define", "drop"])
def test_a_call_does_not_commit_after_its_procedure_has_changed(server, user, rival, change):
    define(server, "put() AS update t set n = 1 where id = 1")
    db = user("read-write")
    run(db, "begin concurrent", "call put()")
    with Admin(server.profile) as admin:
        if change == "define":
            admin.define_procedure("put() AS select refuse('withdrawn')")
        else:
            admin.drop_procedure("put")
    with conflict():
        db.execute("commit")
    assert rival.numbers == [0, 0, 0]


def test_a_failed_call_is_traced_once(server, user, rival):
    define(server, "guess(n INTEGER) AUDIT FAILURES AS select refuse('no') from t where n != :n")
    db = user("read-write")
    trail = AuditTrail(server.profile)
    run(db, "begin concurrent", WRITE)
    with fails("P0001"):
        db.execute("call guess(7)")
    rival.commit_elsewhere()
    db.execute("commit")
    assert trail.take() == [("user", "call failed", "guess")]


@pytest.mark.parametrize("begin", ["begin", "begin concurrent"])
def test_a_replay_shows_no_procedures_text(server, user, rival, begin):
    define(server, f"quote() AS {READ} and 'secret formula' > ''")
    db = user("read-write")
    db.execute("create temp table seen(sql)")
    look = "insert into seen select group_concat(sql) from sqlite_stmt"  # Always one row.
    run(db, begin, READ, look, "call quote()", look, "call quote()")
    rival.commit_elsewhere()
    with contextlib.suppress(sealite.OperationalError):
        run(db, WRITE, look, "commit")
    db.rollback()
    seen = str(run(db, look, "select sql from seen"))
    assert "sqlite_stmt" in seen
    assert "secret" not in seen
