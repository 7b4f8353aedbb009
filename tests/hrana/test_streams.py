"""A stream is one connection to SQLite, though sessions are shared, and no failure is hidden."""

import contextlib

import pytest

import sealite
from sealite.proxy.hrana import _pool
from support.command import wait_until
from support.hrana import (
    CLOSE,
    GET_AUTOCOMMIT,
    batch,
    checked,
    codes,
    execute,
    fails,
    sequence,
    served,
    step_codes,
)
from support.limited import FOREVER
from support.users import define

COUNTS = "select last_insert_rowid(), changes()"
CLOSED = "TRANSACTION_CLOSED"


def is_turn_free(server):
    with contextlib.closing(server.connect(timeout=0, isolation_level=None)) as db:
        try:
            db.execute("begin immediate")
        except sealite.OperationalError as error:
            if error.sqlstate != "40001":
                raise
            return False
        db.execute("rollback")
        return True


def test_streams_share_a_session_and_not_its_counts(client):
    opened = client.upstream.opened
    client.rows("insert into t values (41)")
    assert client.rows(COUNTS) == [(0, 0)]
    [upsert] = client.once(execute("insert into t values (1) on conflict do update set id = 2"))
    assert checked(upsert)["result"]["last_insert_rowid"] == "0"
    assert codes(client.once(execute("insert into t values (50), (2)"))) == ["SQLITE_CONSTRAINT"]
    client.once(execute("begin"), execute("delete from t"))
    assert client.rows(COUNTS + ", count(*) from t") == [(0, 0, 2)]
    assert client.rows("select * from temp.sqlite_schema") == []
    assert client.upstream.opened == opened


def test_giving_a_session_back_does_not_wait_for_a_writer(server, client):
    stream = client.stream()
    stream.rows("insert into t values (2)")
    opened = client.upstream.opened
    with contextlib.closing(server.connect(isolation_level=None)) as db:
        db.execute("begin immediate")
        stream.ask(CLOSE)
        assert client.rows(COUNTS) == [(0, 0)]
        db.execute("commit")  # Had another writer waited for long, this one would have been ended.
    assert client.upstream.opened == opened


def test_total_changes_counts_only_the_stream_or_is_refused(client):
    stream = client.stream()
    stream.rows("begin")
    with fails("total_changes.* first statement"):
        stream.rows("select total_changes()")
    stream.ask(CLOSE)
    steps = batch("begin", "insert into t values (2)", "select TOTAL_CHANGES ()", "commit")
    assert checked(*client.once(steps))["result"]["step_results"][2]["rows"][0][0]["value"] == "1"
    assert client.rows("select total_changes()") == [(0,)]


@pytest.mark.parametrize(
    ("request_", "probe", "usual"),
    [
        (execute("pragma foreign_keys = off"), "select * from pragma_foreign_keys", 1),
        (execute("explain pragma query_only = 1"), "select * from pragma_query_only", 0),
        ({"type": "describe", "sql": "pragma case_sensitive_like = 1"}, "select 'a' like 'A'", 1),
        (sequence("select 1; /**/ CREATE TABLE 'Temp'.t(x)"), "select count(*) from t", 1),
        (
            execute("attach ':memory:' as m"),
            "select count(*) from pragma_database_list where name = 'm'",
            0,
        ),
    ],
)
def test_what_a_stream_sets_up_is_its_own(client, request_, probe, usual):
    stream = client.stream()
    stream.ask(request_)
    assert stream.rows(probe) != [(usual,)]
    stream.ask(CLOSE)
    assert client.rows(probe) == [(usual,)]


def test_a_shared_session_knows_the_schema_as_a_new_one_would(server, client):
    server.sql("alter table t add column a")
    assert client.rows("insert into t values (2, 'x') returning a") == [("x",)]
    server.sql("alter table t drop column a")
    [described] = client.once({"type": "describe", "sql": "select * from t"})
    assert len(checked(described)["result"]["cols"]) == 1
    client.rows("alter table t add column b")
    server.sql("alter table t drop column b")
    client.rows("alter table t add column b")
    server.sql("create index by_b on t(b)")
    assert "by_b" in client.rows("explain query plan select id from t where b = 1")[0][-1]


@pytest.mark.parametrize("begin", ["begin", "savepoint s"])
def test_no_step_commits_alone_after_sqlite_has_rolled_back(client, begin):
    steps = begin, "insert or rollback into t values (1)", "insert into t values (2)", "commit"
    result, after = client.once(batch(*steps), execute("insert into t values (3)"))
    assert step_codes(result) == ["ok", "SQLITE_CONSTRAINT", CLOSED, CLOSED]
    checked(after)
    assert client.rows("select * from t") == [(1,), (3,)]


def test_no_step_commits_alone_after_begin_has_failed(server, client, monkeypatch):
    monkeypatch.setitem(_pool._SETTINGS, "sealite.busy_timeout_ms", 0)
    with served(server.profile) as hasty:
        holder, stream = client.stream(), hasty.stream()
        holder.rows("begin immediate")
        with fails("SQLITE_BUSY"):
            stream.rows("begin immediate")
        holder.rows("rollback")
        assert stream.ask(GET_AUTOCOMMIT)["is_autocommit"] is False
        steps = "insert into t values (2)", "begin", "insert into t values (3)", "commit"
        assert step_codes(*stream.pipeline(batch(*steps))) == [CLOSED, "ok", "ok", "ok"]
    assert client.rows("select * from t") == [(1,), (3,)]


def test_an_ordinary_error_leaves_the_transaction_open(client):
    steps = "begin", "insert into t values (2)", "insert into t values (1)", "commit"
    assert step_codes(*client.once(batch(*steps))) == ["ok", "ok", "SQLITE_CONSTRAINT", "ok"]
    assert client.rows("select * from t") == [(1,), (2,)]


def test_a_read_only_transaction_ends_with_its_commit(client):
    write = "with n as (select 2) insert into t select * from n"
    steps = "BEGIN TRANSACTION READONLY", write, "pragma user_version = 1", "commit", write
    expected = ["ok", "SQLITE_READONLY", "SQLITE_READONLY", "ok", "ok"]
    assert step_codes(*client.once(batch(*steps))) == expected


def test_an_abandoned_stream_gives_up_the_turn(server, client):
    with served(server.profile, stream_idle_s=0) as hasty:
        stream = hasty.stream()
        stream.ask(batch("begin", "insert into t values (2)"))
        wait_until(lambda: is_turn_free(server), "the turn")
        with fails("STREAM_EXPIRED"):
            stream.rows("commit")
    assert client.rows("select * from t") == [(1,)]


def test_only_streams_outside_a_transaction_make_room(server):
    with served(server.profile, streams=2) as client:
        first, idle, last = client.stream(), client.stream(), client.stream()
        first.rows("begin")
        idle.rows("select 1")
        last.rows("begin")
        with fails("STREAM_EXPIRED"):
            idle.rows("select 1")
        with fails("SEALITE_TOO_MANY_STREAMS"):
            client.rows("select 1")
        first.rows("commit")


def test_a_client_that_hangs_up_is_cancelled_and_its_later_steps_do_not_run(server, client):
    hasty = client.another()
    hasty.send({"requests": [batch(f"insert into t {FOREVER}", "insert into t values (2)")]})
    wait_until(lambda: not is_turn_free(server), "the statement to start")
    hasty.close()
    wait_until(lambda: is_turn_free(server), "the cancellation")
    assert client.rows("select * from t") == [(1,)]


def test_roles(server, client):
    define(server, "add(n INTEGER) AS insert into t(id) values (:n) returning id")
    with served(server.add_user("caller", "procedures")) as caller:
        assert caller.rows("call add(?)", 5) == [(5,)]
        assert caller.rows("call add(:n)", n=6) == [(6,)]
        with fails("SQLITE_AUTH: .*only CALL"):
            caller.rows("select * from t")
        assert caller.upstream.opened == 1
    with served(server.add_user("reader", "read-only")) as reader:
        assert reader.rows("select * from t") == [(1,), (5,), (6,)]
        with fails("SQLITE_AUTH"):
            reader.rows("delete from t")
        server.command("user", "revoke", "reader")
        with fails("SEALITE_UNAVAILABLE"):
            reader.rows("select * from t")
    # This one may not make the temporary table by which counts are set back.
    with served(server.add_user("clerk", "grants", "--grant=insert:t")) as clerk:
        clerk.rows("insert into t values (7)")
        assert clerk.rows(COUNTS) == [(0, 0)]


def test_a_migration_that_may_not_turn_foreign_keys_off_does_not_go_on(server, client):
    server.command("setting", "foreign_keys", "on")
    with served(server.add_user("writer")) as writer:
        steps = batch("PRAGMA foreign_keys=off", "begin", "delete from t", "commit")
        assert codes(writer.once(steps, execute("delete from t"))) == ["SQLITE_AUTH"] * 2
    server.command("setting", "foreign_keys", "off")
    assert client.rows("select * from t") == [(1,)]
