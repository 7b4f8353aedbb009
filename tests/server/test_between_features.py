"""Where transactions, calls, limits, settings and budgets meet."""

import contextlib
import itertools

import pytest

import sealite
from sealite import _messages
from support.audit import AuditTrail
from support.limited import Limited
from support.oblivious import Watched
from support.raw_client import ATOMIC, GUARDED, NATIVE, POSTGRES, RawClient, extended
from support.users import add_user, define


@pytest.fixture
def site(tmp_path):
    with Limited(tmp_path / "instance").limit(session_memory="8MiB") as started:
        started.sql("create table t(x unique)")
        yield started


def open_portal(client, sql):
    request = _messages.parse(b"s", sql) + _messages.bind(b"p", b"s") + _messages.execute(b"p", 1)
    client.exchange(request + _messages.SYNC).check()


@pytest.fixture
def bound_by_keys(site):
    site.session().executescript(
        """create table parent(id integer primary key);
        create table child(parent references parent);
        create table held(parent references parent on delete restrict);
        insert into parent values (1)"""
    )
    site.command("setting", "foreign_keys", "on")
    return site.session(add_user(site, "writer", "read-write"))


def test_a_statement_compiled_with_deferred_keys_leaves_no_orphan(site, bound_by_keys):
    db, insert = bound_by_keys, "insert into child values (?)"
    db.execute("begin")
    with contextlib.suppress(sealite.DatabaseError):
        db.execute("pragma defer_foreign_keys = on")
    db.execute(insert, (1,))
    db.execute("commit")
    db.execute("begin")
    with pytest.raises(sealite.IntegrityError):
        db.execute(insert, (99,))
    db.execute("commit")
    assert site.sql("pragma foreign_key_check") == []


def test_a_sessions_pragma_does_not_lift_on_delete_restrict(site, bound_by_keys):
    site.sql("insert into held values (1)")
    with pytest.raises(sealite.DatabaseError):
        bound_by_keys.executescript(
            """begin; pragma defer_foreign_keys = on;
            delete from parent; insert into parent values (1); commit"""
        )


def test_a_failed_call_is_traced_after_another_call_of_its_request(site):
    define(
        site,
        "ping() AS insert into t values (random())",
        "guess(n INTEGER) AUDIT FAILURES AS select refuse('wrong') where :n != 7",
    )
    with RawClient(add_user(site, "guest", "grants", "call:*"), ATOMIC) as client:
        trail = AuditTrail(site.profile)
        assert client.ask("explain begin immediate; call ping(); call guess(1)").error
    assert trail.take() == [("guest", "call failed", "guess")]


def test_the_shell_commits_nothing_after_a_write_that_found_no_memory(site):
    debit = f"insert into t values ('debit{'x' * 4_000_000}');"
    result = site.shell(input=f"begin;\nselect 1;\n{debit}\ninsert into t values (2);\ncommit;\n")
    assert "session_memory" in result.stderr
    assert site.sql("select count(*) from t") == [(0,)]


def test_a_guarded_transaction_fails_when_a_write_times_out(site):
    other = site.session()
    with RawClient(site.load_profile(), GUARDED | {"sealite.busy_timeout_ms": 50}) as client:
        other.execute("begin immediate")
        client.ask("begin").check()
        assert client.ask("insert into t values ('debit')").error
        other.execute("rollback")
        client.ask("insert into t values ('credit')")
        client.ask("commit")
    assert site.sql("select * from t") == []


def test_a_caller_cannot_undo_a_call_by_the_size_of_its_result(site):
    site.sql("create table draws(lost)")
    define(
        site,
        "draw(lost INTEGER) AS insert into draws values (:lost) "
        "returning zeroblob(iif(lost, 300000, 10))",
    )
    with RawClient(add_user(site, "player", "procedures"), NATIVE) as client:
        client.ask("call draw(0)").check()
        for n in itertools.count():  # fill the session's memory, then free a little
            ballast = _messages.parse(b"s%d" % n, f"savepoint a /*{'x' * 20000}*/")
            if client.exchange(ballast + _messages.SYNC).error:
                break
        for n in range(5):
            client.exchange(_messages.close_statement(b"s%d" % n) + _messages.SYNC).check()
        for lost in (0, 1):
            client.ask(f"call draw({lost})")
    assert site.sql("select lost from draws limit -1 offset 1") == [(0,), (1,)]


def test_rollback_ends_a_cancelled_transaction_that_has_a_portal(site):
    site.sql("insert into t values (1), (2), (3)")
    with RawClient(site.load_profile(), POSTGRES) as client:
        client.ask("begin").check()
        open_portal(client, "select * from t")
        client.cancel()
        client.ask("select 1")
        assert client.ask("rollback").error is None


def test_a_savepoint_outlives_a_returned_value_of_the_wrong_type(site):
    site.sql("create table numbers(n int)")
    with RawClient(site.load_profile(), POSTGRES) as client:
        client.ask("begin; insert into t values (1); savepoint s").check()
        assert client.ask("insert into numbers values ('x') returning n").error.sqlstate == "42804"
        assert client.ask("rollback to s").error is None


def test_sqlite_stmt_can_be_read_with_a_parameter(site):
    assert site.sql("select count(*) from sqlite_stmt where sql like ?", ("x%",)) == [(0,)]


def test_or_fail_gives_its_own_error(site):
    with pytest.raises(sealite.IntegrityError):
        site.sql("insert or fail into t values (1), (1)")


def test_copy_of_a_call_runs_it_or_is_refused(site):
    define(site, "put(n INTEGER) AS insert into t values (:n) returning 'done'")
    with RawClient(site.load_profile(), POSTGRES) as client:
        assert client.ask("copy (call put(5)) to stdout").error or site.sql("select * from t")


def test_a_pragmas_argument_does_not_commit_an_atomic_request(site):
    with RawClient(site.load_profile(), ATOMIC) as client:
        assert client.ask("insert into t values (1); pragma table_info(synchronous); wrong").error
    assert site.sql("select * from t") == []


def test_a_portal_of_truncate_runs_once(site):
    with RawClient(site.load_profile(), POSTGRES) as client:
        client.ask("begin").check()
        open_portal(client, "truncate t")
        client.ask("insert into t values (1)").check()
        assert client.exchange(_messages.execute(b"p") + _messages.SYNC).error


def test_a_fatal_error_does_not_release_an_atomic_requests_rows(site):
    rows = []
    request = extended("insert into t values (5) returning x") + b"F\0\0\0\4"
    with RawClient(site.load_profile(), ATOMIC) as client, pytest.raises(sealite.Error):
        client.exchange(request, on_row=rows.append)
    assert rows == []


@pytest.mark.parametrize(
    "sql", ["copy (select name from t where id = null) to stdout", "truncate e"]
)
def test_under_a_budget_a_statement_reads_as_much_as_a_lookup(tmp_path, sql):
    with Watched(tmp_path / "instance") as instance:
        instance.create().sql("create table e(x)")
        with RawClient(instance.load_profile(), POSTGRES) as client:
            client.ask("pragma sealite_budget = 8").check()

            def bytes_read(statement):
                instance.recorder.take()
                for _ in range(10):
                    client.ask(statement).check()
                return sum(size for kind, _, _, size in instance.recorder.take() if kind == "read")

            assert 0.7 < bytes_read(sql) / bytes_read("select name from t where id = 3") < 1.4


@pytest.mark.parametrize("end", ["commit", "rollback"])
def test_a_portal_keeps_no_snapshot_for_the_next_transaction(site, end):
    site.sql("insert into t values (1), (2)")
    with RawClient(site.load_profile(), POSTGRES) as client:
        client.ask("begin").check()
        steps = _messages.parse(b"", "select * from t"), _messages.bind(b"p", b"")
        client.exchange(b"".join(steps) + _messages.execute(b"p", 1) + _messages.SYNC).check()
        client.ask(f"{end}; begin").check()
        site.sql("insert into t values (3)")
        assert client.run("select count(*) from t") == [("3",)]
