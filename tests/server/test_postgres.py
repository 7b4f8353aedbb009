"""What a stock PostgreSQL driver gets."""

import contextlib
import datetime
from decimal import Decimal

import psycopg
import pytest
from psycopg import errors
from psycopg.pq import TransactionStatus

ROWS = [(1, 0.1 + 0.2, "é\n'", b"\0\xff"), (-(2**63), float("inf"), "", b""), (None,) * 4]

ATOMIC = "-c sealite.atomic_requests=1"


@pytest.fixture
def atomic(connect_postgres):
    return connect_postgres(options=ATOMIC)


@pytest.mark.parametrize("placeholder", ["%t", "%b"], ids=["text", "binary"])
@pytest.mark.parametrize("binary", [False, True], ids=["text", "binary"])
def test_values_in_each_format(postgres, placeholder, binary):
    postgres.execute("create table t(i integer, r real, s text, b blob)")
    insert = f"insert into t values ({', '.join([placeholder] * 4)})"
    postgres.cursor().executemany(insert, ROWS)
    assert postgres.execute("select * from t", binary=binary).fetchall() == ROWS


def test_parameters_bind_by_number(postgres):
    cursor = psycopg.RawCursor(postgres).execute("select $2, $1, $2", ("one", "two"))
    assert cursor.fetchall() == [("two", "one", "two")]


def test_what_would_be_silently_wrong_is_refused(postgres):
    with pytest.raises(errors.InvalidBinaryRepresentation):
        postgres.execute("select %b", (datetime.timedelta(1),))
    with pytest.raises(errors.UndefinedParameter, match="CAST"):
        postgres.execute("select %s::int", ("1",))
    for value in (float("nan"), Decimal("nan")):
        for placeholder in ("%t", "%b"):
            with pytest.raises(psycopg.DataError, match="no equal in SQLite"):
                postgres.execute(f"select {placeholder}", (value,))


def test_a_writer_whose_rows_cannot_be_sent_changes_nothing(postgres):
    postgres.execute("create table t(i integer, s text); insert into t values ('word', 'old')")
    with pytest.raises(psycopg.Error, match="not of its declared type"):
        postgres.execute("update t set s = 'new' returning (select i from t)", binary=True)
    assert postgres.execute("select s from t").fetchall() == [("old",)]


def test_command_tags(postgres):
    for sql, tag in [
        ("create table t(x)", "CREATE TABLE"),
        ("create unique index i on t(x)", "CREATE INDEX"),
        ("/* select */ insert into t values (1), (2)", "INSERT 0 2"),
        ("with a(n) as (select 1), b as (select 2) update t set x = 3 where x in a", "UPDATE 1"),
        ("values (1), (2), (3)", "SELECT 3"),
        ("delete from t returning x", "DELETE 2"),
    ]:
        assert postgres.execute(sql).statusmessage == tag


@pytest.mark.parametrize(
    ("sql", "error"),
    [
        ("selekt", errors.SyntaxError),
        ("select * from absent", errors.UndefinedTable),
        ("insert into t values (1, 1)", errors.UniqueViolation),
        ("insert into t values (2, null)", errors.NotNullViolation),
    ],
)
def test_sqlstates(postgres, sql, error):
    postgres.execute(
        "create table t(k integer primary key, v not null); insert into t values (1, 1)"
    )
    with pytest.raises(error):
        postgres.execute(sql)


@pytest.mark.parametrize("conflict", ["abort", "rollback"])
def test_an_error_fails_the_whole_transaction(postgres, conflict):
    postgres.execute("create table t(x unique); begin; insert into t values (1)")
    with pytest.raises(errors.UniqueViolation):
        postgres.execute(f"insert or {conflict} into t values (1)")
    assert postgres.info.transaction_status == TransactionStatus.INERROR
    with pytest.raises(errors.InFailedSqlTransaction):
        postgres.execute("insert into t values (%s)", (2,))
    assert postgres.execute("commit").statusmessage == "ROLLBACK"
    assert postgres.execute("select * from t").fetchall() == []


def test_a_savepoint_recovers_from_an_error(postgres):
    postgres.execute("create table t(x integer unique)")
    with postgres.transaction():
        postgres.execute("insert into t values (1)")
        with pytest.raises(errors.UniqueViolation), postgres.transaction():
            postgres.execute("insert into t values (2), (1)")
        postgres.execute("insert into t values (3)")
    assert postgres.execute("select * from t").fetchall() == [(1,), (3,)]


def test_a_failed_commit_ends_the_transaction(postgres):
    postgres.execute(
        """pragma foreign_keys = on; create table t(k primary key, parent references t
           deferrable initially deferred); begin; insert into t values (1, 2)"""
    )
    with pytest.raises(errors.ForeignKeyViolation):
        postgres.execute("commit")
    assert postgres.info.transaction_status == TransactionStatus.IDLE
    assert postgres.execute("select * from t").fetchall() == []


def test_transaction_statements_as_postgres_spells_them(postgres):
    for begin in ["start transaction", "begin isolation level read committed, read write"]:
        postgres.execute(begin)
        assert postgres.info.transaction_status == TransactionStatus.INTRANS
        postgres.execute("begin work; commit work; end; rollback work")
        assert postgres.info.transaction_status == TransactionStatus.IDLE


@pytest.mark.parametrize(
    "columns",
    [
        "id serial primary key, serial default 'id serial'",
        "\"id\" BIGSERIAL not null, serial default 'id serial', constraint serial primary key (ID)",
    ],
)
def test_serial_numbers_the_primary_key(postgres, columns):
    postgres.execute(f"create table t({columns}); insert into t default values")
    assert postgres.execute("select * from t").fetchall() == [(1, "id serial")]


@pytest.mark.parametrize(
    "columns",
    [
        "at timestamptz default current_timestamp, id serial primary key",
        'id serial primary key, "at" TIMESTAMP WITH TIME ZONE not null default CURRENT_TIMESTAMP',
        "id serial primary key, at timestamptz(3) default current_timestamp",
        "id serial primary key, at timestamp default current_timestamp",
        "id serial primary key, at timestamp without time zone default current_timestamp",
    ],
)
def test_a_default_timestamp_is_found_by_the_value_that_was_read(postgres, columns):
    postgres.execute(f"create table t({columns}); insert into t default values")
    [(at,)] = postgres.execute("select at from t").fetchall()
    assert postgres.execute("select id from t where at = %s", [at]).fetchall() == [(1,)]


@pytest.mark.parametrize(
    "statement",
    [
        "create table t(id serial)",
        "create table t(id serial4)",
        "create table t(id serial primary key desc)",
        "create table t(id serial, x, primary key (id, x))",
        "alter table main.other add column id serial8",
        "alter table other add id serial",
    ],
)
def test_serial_that_would_be_null_is_refused(postgres, statement):
    postgres.execute("create table other(x); alter table other add column serial text")
    with pytest.raises(errors.FeatureNotSupported, match="primary key"):
        postgres.execute(statement)


def test_native_clients_get_sqlite_unadapted(db):
    db.execute("create table t(id serial primary key)")
    assert db.execute("select type from pragma_table_info('t')").fetchall() == [("serial",)]


def test_a_prepared_statement_follows_the_schema(postgres, db):
    postgres.execute("create table t(a integer); insert into t values (1)")
    assert postgres.execute("select * from t", prepare=True).fetchall() == [(1,)]
    db.execute("alter table t add column b integer default 2")
    assert postgres.execute("select * from t", prepare=True).fetchall() == [(1, 2)]


def test_deallocate(postgres):
    for name in (b"one", b"two"):
        postgres.pgconn.prepare(name, b"select 1")
    postgres.execute("deallocate ONE")
    with pytest.raises(errors.InvalidSqlStatementName):
        postgres.execute("deallocate one")
    postgres.execute("deallocate all")
    assert b"does not exist" in postgres.pgconn.exec_prepared(b"two", []).error_message


def test_results_stream(postgres):
    endless = postgres.cursor().stream("select value from generate_series(1, 9e18)")
    assert [next(endless) for _ in range(3)] == [(1,), (2,), (3,)]
    endless.close()


@pytest.mark.parametrize("level", psycopg.IsolationLevel, ids=lambda level: level.name)
def test_isolation_levels_and_read_only(postgres, level):
    postgres.execute("create table t(x integer)")
    postgres.isolation_level, postgres.deferrable = level, False
    with postgres.transaction():
        postgres.execute("set transaction isolation level serializable")
        postgres.execute("insert into t values (1)")
    postgres.read_only = True
    for write in ("delete from t", "truncate t", "copy t from stdin"):
        with pytest.raises(errors.ReadOnlySqlTransaction), postgres.transaction():
            postgres.execute(write)
    assert postgres.execute("delete from t").rowcount == 1


@pytest.mark.parametrize(
    ("script", "kept"),
    [
        ("insert into t values (1); insert into t values (2)", [1, 2]),
        ("insert into t values (1); insert into t values (1)", []),
        ("insert into t values (1); selekt", []),
        ("insert into t values (1); commit; insert into t values (2); selekt", [1]),
        ("insert into t values (1); rollback; insert into t values (2)", [2]),
        ("insert into t values (1); begin immediate; insert into t values (2); rollback", [1]),
        ("insert into t values (1); vacuum; insert into t values (2); selekt", [1]),
        ("insert into t values (1); pragma foreign_keys = on; insert into child values (5)", [1]),
    ],
)
def test_a_request_is_one_transaction(atomic, db, script, kept):
    db.executescript(
        """create table t(x primary key);
           create table child(x references t deferrable initially deferred)"""
    )

    def pipeline():
        with atomic.pipeline():
            for statement in script.split(";"):
                atomic.execute(statement)

    for send in (lambda: atomic.execute(script), pipeline):
        with contextlib.suppress(errors.SyntaxError, errors.IntegrityError):
            send()
        assert atomic.info.transaction_status == TransactionStatus.IDLE
        assert [x for (x,) in db.execute("select x from t union all select x from child")] == kept
        db.execute("delete from t")
        atomic.execute("pragma foreign_keys = off")


def test_by_default_each_statement_commits_by_itself(postgres, db):
    db.execute("create table t(x unique)")
    with pytest.raises(errors.SyntaxError):
        postgres.execute("insert into t values (0); truncate t; insert into t values (1); selekt")
    with pytest.raises(errors.UniqueViolation):
        postgres.cursor().executemany("insert into t values (%s)", [(2,), (2,)])
    assert db.execute("select * from t").fetchall() == [(1,), (2,)]


def test_an_implicit_commit_that_fails_is_reported(atomic, db):
    db.execute("create table t(k primary key, parent references t deferrable initially deferred)")
    with pytest.raises(errors.ForeignKeyViolation):
        atomic.execute("pragma foreign_keys = on; insert into t values (1, 2); select 1")
    assert atomic.info.transaction_status == TransactionStatus.IDLE
    assert db.execute("select * from t").fetchall() == []


def test_executemany_is_one_transaction(atomic, db):
    db.execute("create table t(x integer unique)")
    cursor = atomic.cursor()
    with pytest.raises(errors.UniqueViolation):
        cursor.executemany("insert into t values (%s)", [(n % 2000,) for n in range(2001)])
    cursor.executemany("insert into t values (%s) returning x", [(1,), (2,)], returning=True)
    assert [cursor.fetchone(), cursor.nextset() and cursor.fetchone()] == [(1,), (2,)]
    assert db.execute("select * from t").fetchall() == [(1,), (2,)]


def test_an_unfinished_request_changes_nothing(connect_postgres, db):
    db.execute("create table t(x)")
    leaving = connect_postgres(options=ATOMIC).pgconn
    leaving.enter_pipeline_mode()
    leaving.send_query_params(b"insert into t values (1)", None)
    leaving.send_flush_request()
    assert leaving.get_result().command_status == b"INSERT 0 1"
    leaving.finish()
    db.execute("insert into t values (2)")
    assert db.execute("select * from t").fetchall() == [(2,)]


def test_lists_of_tables(postgres, db):
    postgres.execute('create table a(x) with (fillfactor=90); create table "b, c"(x)')
    postgres.execute('insert into a values (1); insert into "b, c" values (1)')
    for verb in ("truncate", "drop table"):
        with pytest.raises(errors.UndefinedTable):
            postgres.execute(f"{verb} a, absent")
        with pytest.raises(errors.SyntaxError):
            postgres.execute(f"{verb} a where 0")
    assert db.execute("select * from a").fetchall() == [(1,)]
    postgres.execute('truncate table main.a -- and\n, "b, c"', prepare=True)
    assert db.execute('select * from a union all select * from "b, c"').fetchall() == []
    postgres.execute('drop table if exists a, absent, "b, c"')
    assert db.execute("select * from sqlite_schema").fetchall() == []


def test_an_added_primary_key_is_unique(postgres):
    postgres.execute('create table "a b"(x, y); alter table "a b" add primary key (x, y)')
    with pytest.raises(errors.UniqueViolation):
        postgres.execute('insert into "a b" values (1, 2), (1, 2)')
    postgres.execute('drop table "a b"')
