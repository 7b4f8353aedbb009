"""What PostgreSQL's drivers and pools send by themselves: SET, SHOW, RESET and DISCARD ALL."""

import contextlib
import sqlite3

import psycopg
import pytest
from psycopg import errors

import sealite
from sealite import _messages
from sealite.admin import Admin
from support.raw_client import POSTGRES, RawClient
from support.users import add_user, define, postgres_connection

ENDLESS = "select count(*) from generate_series(1, 9e18)"
ASYNCPG_RESET = "SELECT pg_advisory_unlock_all();\nCLOSE ALL;\nUNLISTEN *;\nRESET ALL;"
SENT_BY_DRIVERS = [
    "SET extra_float_digits = 3",
    "SET application_name = 'PostgreSQL JDBC Driver'",
    "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL READ COMMITTED",
    "SET SESSION CHARACTERISTICS AS TRANSACTION READ WRITE",
    "SET SESSION search_path TO 'public'",
    'SET search_path = "$user", public',
    "SET SESSION search_path TO DEFAULT",
    "SET standard_conforming_strings=on",
    "SET client_min_messages TO warning",
    "SET TIME ZONE INTERVAL '+00:00' HOUR TO MINUTE",
    "SET SESSION timezone TO 'Etc/UTC'",
    "SET DATESTYLE TO 'ISO'",
    "SET client_encoding TO 'UTF8'",
    "SET default_transaction_isolation TO 'repeatable read'",
    "SET statement_timeout = 0",
    "RESET TIME ZONE",
    "SHOW TRANSACTION ISOLATION LEVEL",
    "select pg_catalog.version()",
    "select current_schema()",
    "select current_catalog",
    "DISCARD ALL",
]
either_protocol = pytest.mark.parametrize("binary", [False, True], ids=["simple", "extended"])


def value(postgres, sql, **options):
    ((only,),) = postgres.execute(sql, **options)
    return only


def send_what_drivers_do(postgres):
    for binary in (False, True):
        for sql in SENT_BY_DRIVERS:
            postgres.execute(sql, binary=binary)
    postgres.execute(ASYNCPG_RESET)
    postgres.execute("")


@either_protocol
def test_show_tells_what_is_so_whatever_was_set(postgres, binary):
    send_what_drivers_do(postgres)
    postgres.execute("set default_transaction_isolation = 'read committed'")
    for sql, name, expected in [
        ("show transaction isolation level", "transaction_isolation", "serializable"),
        ("show default_transaction_isolation", "default_transaction_isolation", "serializable"),
        ("SHOW TIME ZONE", "TimeZone", "UTC"),
        ("show SEARCH_PATH;", "search_path", "main"),
        ("show server_version", "server_version", "15.0 (Sealite)"),
        ("select current_schema", "current_schema", "main"),
        ('select current_schema() as "In"', "In", "main"),
    ]:
        cursor = postgres.execute(sql, binary=binary)
        assert (cursor.description[0].name, cursor.fetchall()) == (name, [(expected,)])
    engine = value(postgres, "select sqlite_version()")
    assert value(postgres, "select version()") == f"PostgreSQL 15.0 (Sealite, SQLite {engine})"


@either_protocol
@pytest.mark.parametrize(
    ("sql", "named"),
    [
        ("set time zone 'Europe/Paris'", "TimeZone cannot be .Europe/Paris"),
        ("set time zone interval '+01:00' hour to minute", "TimeZone"),
        ("set search_path to tenant, public", "search_path"),
        ("set client_encoding = 'LATIN1'", "client_encoding"),
        ("set datestyle = 'German'", "DateStyle"),
        ("set standard_conforming_strings = off", "standard_conforming_strings"),
        ("set extra_float_digits = 0", "extra_float_digits"),
        ("set server_version = ''", "server_version"),
        ("set default_transaction_read_only = maybe", "default_transaction_read_only"),
        ("set statement_timeout = -1", "statement_timeout"),
        ("set statement_timeout = '50 days'", "statement_timeout"),
        ("set statement_timeout = '50d'", "statement_timeout"),
        ("set lock_timeout = 5", "lock_timeout"),
        ("set role admin", "role"),
        ("set sealite.fresh_reads = 0", "sealite"),
        ("reset work_mem", "work_mem"),
        ("show work_mem", "work_mem"),
        ("set application_name", "SET name = value"),
        ("set transaction snapshot '1'", "SET name = value"),
        ("discard temp", "only DISCARD ALL"),
    ],
)
def test_what_is_not_done_is_refused_by_name(postgres, sql, named, binary):
    with pytest.raises(errors.FeatureNotSupported, match=named):
        postgres.execute(sql, binary=binary)


def test_a_prepared_show_gives_the_present_value(postgres):
    for given, shown in [("'it''s'", "it's"), ("other", "other"), (f"'{'é' * 40}'", "?" * 63)]:
        postgres.execute(f"set application_name to {given}")
        assert value(postgres, "show application_name", prepare=True) == shown
        assert postgres.info.parameter_status("application_name") == shown


@pytest.mark.parametrize(
    ("script", "left"),
    [
        ("set {}; commit", "new"),
        ("set {}; rollback", "old"),
        ("set local {}; commit", "old"),
        ("set {}; selekt", "old"),
        ("set {}; reset all; commit", "first"),
    ],
)
def test_a_variable_follows_its_transaction(connect_postgres, script, left):
    postgres = connect_postgres(application_name="first")
    postgres.execute("set application_name = old; begin")
    with contextlib.suppress(errors.SyntaxError):
        postgres.execute(script.format("application_name = new"))
    postgres.commit()
    assert value(postgres, "show application_name") == left
    assert postgres.info.parameter_status("application_name") == left


def test_statement_timeout(connect_postgres):
    def times_out(postgres, sql):
        with pytest.raises(errors.QueryCanceled, match="statement_timeout"):
            postgres.execute(sql)

    postgres = connect_postgres()
    postgres.execute("set statement_timeout = '2 min'")
    times_out(postgres, f"begin; set local statement_timeout = 1; {ENDLESS}")
    with contextlib.suppress(errors.QueryCanceled):  # A millisecond may be too short for anything.
        postgres.rollback()
    times_out(connect_postgres(options="-c statement_timeout=1"), ENDLESS)
    other = connect_postgres(options="--statement_timeout=2min")
    with pytest.raises(errors.NoActiveSqlTransaction):
        other.execute("set local statement_timeout = 1")
    assert value(other, "show statement_timeout") == "120000ms"


@pytest.mark.parametrize(
    "how",
    [
        "set default_transaction_read_only = on",
        "set session characteristics as transaction isolation level serializable, read only",
        "-c default_transaction_read_only=true",
        "-c sealite.atomic_requests=1 -cdefault_transaction_read_only=on",
    ],
)
def test_read_only_by_default(server, connect_postgres, db, how):
    db.execute("create table t as select 1 as x")
    define(server, "wipe() AS delete from t")
    postgres = connect_postgres(options=how if how.startswith("-") else "")
    if not how.startswith("-"):
        postgres.execute(how)
    assert value(postgres, "show transaction_read_only") == "on"
    for write in ("delete from t", "begin; delete from t", "truncate t; select 1", "call wipe()"):
        with pytest.raises(errors.ReadOnlySqlTransaction):
            postgres.execute(write)
        postgres.rollback()
    postgres.execute("begin read write; insert into t values (2); commit")
    with pytest.raises(errors.ReadOnlySqlTransaction):
        postgres.execute("delete from t")
    assert value(postgres, "select count(*) from t") == 2


def test_set_transaction_read_only(postgres):
    postgres.execute("create table t(x)")
    with pytest.raises(errors.NoActiveSqlTransaction):
        postgres.execute("set transaction read only; insert into t values (1)")
    with pytest.raises(errors.ReadOnlySqlTransaction):
        postgres.execute("begin; set transaction read only; reset all; insert into t values (1)")
    postgres.execute("rollback; insert into t values (2)")
    assert value(postgres, "select x from t") == 2


def test_a_refused_start_up_parameter_gets_a_warning(server):
    options = r"-c TimeZone=Asia/Tokyo -c search_path=a,\ b -c application_name=a\ b -c geqo=off"
    shown = server.exec(
        "psql", "-XAt", "-c", "show timezone", env={"PGOPTIONS": options, "PGAPPNAME": "psql"}
    )
    assert (shown.returncode, shown.stdout) == (0, "UTC\n")
    assert [line.removeprefix("WARNING:  ") for line in shown.stderr.splitlines()] == [
        'TimeZone cannot be "Asia/Tokyo": in Sealite it is UTC',
        'search_path cannot be "a, b": in Sealite it is main',
        'Sealite has no variable "geqo"; leave it out',
    ]


@either_protocol
def test_discard_all_leaves_a_new_session(server, connect_postgres, db, binary):
    def state(postgres):
        questions = [
            "select count(*) from temp.sqlite_schema",
            "select count(*) from pragma_database_list where name = 'other'",
            "select last_insert_rowid() + changes() + total_changes()",
            "select 'a' like 'A'",
            "pragma query_only",
            "pragma busy_timeout",
            "show application_name",
            "show statement_timeout",
            "show transaction_read_only",
        ]
        return [value(postgres, sql) for sql in questions]

    db.execute("create table t(x)")
    define(server, "count_t() AS select count(*) from t")
    options = {"application_name": "pooled", "options": "-c sealite.busy_timeout_ms=777"}
    postgres, new = connect_postgres(**options), state(connect_postgres(**options))
    postgres.pgconn.prepare(b"kept", b"select * from t")
    postgres.execute(
        """insert into t values (1); call count_t(); begin; call count_t(); commit;
        create temp table t(secret); attach ':memory:' as other; pragma case_sensitive_like = on;
        pragma query_only = on; pragma busy_timeout = 5; set application_name = used;
        set statement_timeout = '1h'; set default_transaction_read_only = on"""
    )
    assert all(used != clean for used, clean in zip(state(postgres), new, strict=True))
    with pytest.raises(errors.ActiveSqlTransaction), postgres.transaction():
        postgres.execute("discard all", binary=binary)

    assert postgres.execute("discard all", binary=binary).statusmessage == "DISCARD ALL"
    assert state(postgres) == new
    assert b"does not exist" in postgres.pgconn.exec_prepared(b"kept", []).error_message
    postgres.execute("insert into t values (2); discard all; insert into t values (3)")
    assert value(postgres, "call count_t()") == 3


def test_discard_all_keeps_the_rules_of_a_user(server, db):
    db.executescript("create table p(id integer primary key); create table c(p references p)")
    profile = add_user(server, "writer", "read-write")
    with Admin(server.profile) as admin, contextlib.ExitStack() as stack:
        admin.set_setting("foreign_keys", "on")
        stack.callback(admin.set_setting, "foreign_keys", "off")
        postgres = stack.enter_context(postgres_connection(profile, autocommit=True))
        postgres.execute("discard all")
        with pytest.raises(errors.ForeignKeyViolation):
            postgres.execute("insert into c values (1)")
        for sql in ("pragma foreign_keys = off", "drop table c"):
            with pytest.raises(errors.InsufficientPrivilege):
                postgres.execute(sql)


def test_close_all_ends_cursors(server):
    with RawClient(server.load_profile(), POSTGRES) as client:
        client.run("begin")
        opening = _messages.parse(b"", "values (1), (2), (3)") + _messages.bind(b"c", b"")
        fetch = _messages.execute(b"c", 1) + _messages.SYNC
        assert client.exchange(opening + fetch).check().rows
        client.run("close all")
        with pytest.raises(sealite.Error, match='portal "c" does not exist'):
            client.exchange(fetch).check()


def test_a_user_with_no_sql_can_use_a_pool(server, db):
    db.execute("create table t as select 'secret' as x")
    define(server, "answer() AS select 42")
    profile = add_user(server, "caller", "procedures")
    with postgres_connection(profile, autocommit=True) as postgres:
        send_what_drivers_do(postgres)
        assert value(postgres, "call answer()") == 42
        for sql in ("select version(), x from t", "select version() from t", "select 1"):
            with pytest.raises(errors.InsufficientPrivilege):
                postgres.execute(sql)


def test_the_oblivious_mode_can_use_a_pool(make_instance):
    with (
        make_instance().start("--oblivious") as instance,
        postgres_connection(instance.load_profile(), autocommit=True) as postgres,
    ):
        postgres.execute("create table t as select 1 as x; pragma sealite_budget = 50")
        send_what_drivers_do(postgres)
        assert value(postgres, "select x from t") == 1
        assert int(value(postgres, "pragma sealite_budget")) == 0


def test_the_schema_cannot_depend_on_what_an_export_lacks(postgres, db):
    with pytest.raises(psycopg.Error, match="no such function: version"):
        postgres.execute("create table t(x check (x <> version()))")
    postgres.execute("create view v as select current_schema()")
    with pytest.raises(psycopg.Error, match="no such function: current_schema"):
        postgres.execute("select * from v")
    postgres.execute("drop view v")


def test_native_mode_has_only_what_sqlite_has(db):
    for sql in ("set application_name = x", "show timezone", "discard all", "select version()"):
        with pytest.raises(sqlite3.OperationalError) as local:
            sqlite3.connect(":memory:").execute(sql)
        with pytest.raises(sealite.OperationalError) as remote:
            db.execute(sql)
        assert str(remote.value) == str(local.value)
