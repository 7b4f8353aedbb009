"""COPY in both directions, for PostgreSQL's clients and in native mode."""

import contextlib
import csv
import io

import psycopg
import pytest
from psycopg import errors
from psycopg.pq import TransactionStatus

AWKWARD = ["", "\\N", "\\.", 'a"b', "a,b", "a\tb", "a\r\nb\n", "back\\slash\\", " é ", None]
both_modes = pytest.mark.parametrize("client", [0, 1], ids=["postgres", "native"], indirect=True)


@pytest.fixture
def client(request, connect_postgres, db):
    db.execute("create table t(a integer unique, b text)")
    return connect_postgres(options=f"-c sealite.native={getattr(request, 'param', 0)}")


def load(client, target, *pieces):
    cursor = client.cursor()
    with cursor.copy(f"copy {target}") as copy:
        for piece in pieces:
            copy.write(piece)
    return cursor.rowcount


def dump(client, source):
    with client.cursor().copy(f"copy {source}") as copy:
        return b"".join(copy).decode()


def rows(db):
    return db.execute("select * from t").fetchall()


@pytest.mark.parametrize(
    ("target", "data", "expected"),
    [
        ("t from stdin", "1\t\\N\n02\ta\\tb\\101\\x41\\\\\n", [(1, None), (2, "a\tbAA\\")]),
        ("main.t (b, \"a\") from stdin (freeze on, null '')", "x\t1\r\n\t2", [(1, "x"), (2, None)]),
        (
            "t from stdin csv header",
            'a,b\n1,""\n2,\n3,"x\n""y"',
            [(1, ""), (2, None), (3, 'x\n"y')],
        ),
        ("t from stdin (format csv, force_not_null (b))", ",\n", [(None, "")]),
        ("t from stdin (format 'csv', force_null *)", '"",""\n', [(None, None)]),
        ("t from stdin with delimiter as E'\\t' null '-' csv", "-\t\n", [(None, "")]),
        ("t from stdin csv quote '''' escape '\\'", "1,'a\\',\\\\'\n", [(1, "a',\\")]),
        ("t from stdin", "1\tx\n\\.\n", [(1, "x")]),
        ("t from stdin", "", []),
        ("t from stdin csv", '\ufeff"1",\ufeff\n', [(1, "\ufeff")]),
        (
            "t from stdin",
            "1\t\x7f\x80\u0800\ud7ff\U0010ffff",
            [(1, "\x7f\x80\u0800\ud7ff\U0010ffff")],
        ),
    ],
)
def test_formats_whatever_the_pieces(client, db, target, data, expected):
    for pieces in ([data], list(data)):
        assert load(client, target, *pieces) == len(expected)
        assert rows(db) == expected
        db.execute("delete from t")


@pytest.mark.parametrize(
    "options", ["", "csv", "csv header delimiter '|' escape '\\'", "(header, null 'é')"]
)
@both_modes
def test_what_is_dumped_loads_again(client, db, options):
    db.executemany("insert into t values (?, ?)", enumerate(AWKWARD))
    data = dump(client, f"t to stdout {options}")
    db.execute("delete from t")
    load(client, f"t from stdin {options}", data)
    assert rows(db) == list(enumerate(AWKWARD))


def test_others_can_read_the_csv(client, db):
    db.executemany("insert into t values (?, ?)", enumerate(AWKWARD))
    data = dump(client, "(select (b) as b, 0.5 as c from t) to stdout csv header force quote c")
    assert list(csv.reader(io.StringIO(data))) == [["b", "c"], *([b or "", "0.5"] for b in AWKWARD)]
    assert data.endswith('\n,"0.5"\n')


def test_generated_columns_are_left_out(client, db):
    db.execute("alter table t add column c as (a + 1)")
    load(client, "t from stdin csv", "1,x\n")
    assert (rows(db), dump(client, "t to stdout csv")) == ([(1, "x", 2)], "1,x\n")


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("3\n", "line 4: expected 2 fields but found 1"),
        ("3,x,y\n", "line 4: expected 2 fields but found 3"),
        ("1,again\n", "line 4: UNIQUE constraint failed: t.a"),
        ('3,"open\n4,x\n', "line 4: a quoted field is never closed"),
        ("3,x\r4,y\r", "line 4: a carriage return"),
        *(
            (b"3," + text + b"\n", "line 4: .* not UTF-8")
            for text in (b"caf\xe9", b"\xe9te", b"\x80", b"\xc0\xaf", b"\xed\xa0\x80")
        ),
    ],
)
def test_an_error_names_its_line_and_loads_nothing(client, db, last, message):
    with pytest.raises(psycopg.Error, match=message):
        load(client, "t from stdin csv", '1,"two\nlines"\n2,x\n', last)
    assert client.info.transaction_status == TransactionStatus.IDLE
    assert rows(db) == []


@both_modes
def test_a_client_that_gives_up_loads_nothing(client, db):
    with pytest.raises(KeyError), client.cursor().copy("copy t from stdin") as copy:  # noqa: PT012
        copy.write("1\tx\n")
        raise KeyError
    assert rows(db) == []


@both_modes
def test_a_deferred_constraint_fails_the_load(client, db):
    client.execute("pragma foreign_keys = on")
    db.execute("create table child(a references t(a) deferrable initially deferred)")
    with pytest.raises(errors.ForeignKeyViolation):
        load(client, "child from stdin", "1\n")
    assert client.info.transaction_status == TransactionStatus.IDLE
    assert db.execute("select * from child").fetchall() == []


def test_a_native_transaction_outlives_a_failed_load(connect_postgres, db):
    native = connect_postgres(options="-c sealite.native=1")
    native.execute("begin; create table t(a unique)")
    load(native, "t from stdin csv", "\\.\nkept\n")
    with pytest.raises(errors.UniqueViolation):
        load(native, "t from stdin", "undone\nkept\n")
    native.execute("commit")
    assert rows(db) == [("\\.",), ("kept",)]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("absent from stdin", "no such table"),
        ('t ("absent") to stdout', "no such column"),
        ('t (a, "A") from stdin', "twice"),
        ("t from '/etc/passwd'", "for a file"),
        ("t from stdin (format binary)", "FORMAT text or csv"),
        ("t from stdin (delimiter ';;')", "one byte"),
        ("t from stdin where a > 1", "options are"),
        ("t from stdin (quote '|')", "need FORMAT csv"),
        ("t from stdin csv delimiter '\"'", "ambiguous"),
        ("t from stdin csv force not null c", "not copied"),
        ("(delete from t) to stdout", "must return rows"),
    ],
)
def test_refusals(postgres, target, message):
    postgres.execute("create table t(a, b)")
    with pytest.raises(psycopg.Error, match=message):
        load(postgres, target)


def test_no_field_is_converted_by_an_outdated_type(client, db):
    client.execute("select * from t")
    db.executescript("drop table t; create table t(a boolean, b blob)")
    with pytest.raises(errors.SerializationFailure, match="columns have changed"):
        load(client, "t(a, b) from stdin", "t\t\\\\x00ff\n")
    load(client, "t(a, b) from stdin", "t\t\\\\x00ff\n")
    assert rows(db) == [(1, b"\0\xff")]


@both_modes
@pytest.mark.parametrize("columns", ["b text, a integer", "a integer, b text, c as (1)"])
def test_a_change_of_schema_before_the_first_row(client, db, columns):
    is_same = columns.startswith("a")
    with (
        contextlib.nullcontext() if is_same else pytest.raises(errors.SerializationFailure),
        client.cursor().copy("copy t from stdin") as copy,
    ):
        db.executescript(f"drop table t; create table t({columns})")
        copy.write("1\ttwo\n")
    assert rows(db) == [(1, "two", 1)] * is_same
