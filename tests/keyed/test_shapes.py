"""A simple query that the server has kept by its shape is answered as if it had been compiled."""

from unittest import mock

import psycopg
import pytest

import sealite
from keyed.as_text import TextConnection
from keyed.stage import rows
from sealite._server_errors import server_error
from support.columns import OTHER_KEY
from support.raw_client import not_authorized
from support.rival import conflict
from support.users import add_user

COLUMNS = "(id int primary key, n int, name text, anything, note text)"
ROWS = "(1, 30, 'b', 1, '1'), (2, 20, '2', '2', 'y'), (3, 10, 'a', 2.5, 'z')"
NUMBERS = ["0", "1", "2", "007", "-1", "0x2", "2.5", ".5", "1e+1", "2.5e-1", "2x"]
NUMBERS += ["999999999999999999", "9223372036854775808", "-9223372036854775808"]
STRINGS = ["''", "'2'", "'a'", "'n'", "'it''s'", "'? ; é'", "x'61'", "null", "'open"]
OVERFLOW = "abs(-9223372036854775807 - n / n)"
STATEMENTS = [
    "select * from {t} where id = {c}",
    "select id from {t} where name >= {c} or anything = {c} order by id",
    "select n + {c}, n = {c} /* named */ from {t} where id < {c} order by id",
    "select id, n from {t} where id > -{c} order by +{c}, id",
    "select id % 2, count(*) from {t} where n <> {c} group by +{c} order by 1, 2",
    "select id from {t} where id = {c}.id",
    "select id from {t} where {c} and missing",
    "select id from {t} where id = {c} and id = ?1",
    "select ?, id from {t} where id = {c}",
    "select id from {t} where id = {c} and id = $1",
    "select id from {t} where id = {c} {c}",
    "select (select {c} from {t} where id = {c}) from {t} where id = 1",
    "update {t} set n = n + {c}, name = {c}, anything = -{c} where id = 1 returning *",
    "update {t} set note = {c} where id = {c} returning note + {c}, note = {c}",
    f"update {{t}} set n = {{c}} and {OVERFLOW} where id = 1 returning n",
    f"insert into {{t}}(id, n) values (4, {{c}} and {OVERFLOW.replace('n / n', '1')}) returning n",
    "insert into {t} values ({c}, {c}, {c}, {c}, {c}), (9, -{c}, 'c', 1, 1) returning *",
    "insert into {t}(id) values (1) on conflict (id) do update set n = {c} returning n",
    "delete from {t} where name = {c}; select count(*) from {t} where n > {c}",
]


@pytest.fixture
def db(stage):
    for table in "keyed", "plain":
        stage.script(f"create table {table}{COLUMNS}; insert into {table} values {ROWS}")
    stage.protect("keyed", ["n", "name", "anything"], ["id"])
    return TextConnection(stage)


def answer(postgres, sql, table):
    try:
        with postgres.transaction(force_rollback=True):
            cursor = postgres.execute(sql, prepare=False)
            return [
                (each.statusmessage, repr(each.description), each.description and each.fetchall())
                for each in cursor.results()
            ]
    except psycopg.Error as error:
        return error.sqlstate, error.diag.message_primary.replace(table, "")


@pytest.mark.usefixtures("db")
@pytest.mark.parametrize("booleans", [0, 1])
def test_rows_names_types_and_errors_are_a_plain_tables(stage, booleans):
    postgres = stage.postgres_holder(f"-c sealite.simple_booleans={booleans}")
    for statement in STATEMENTS:
        for constant in NUMBERS[:3] if booleans else (*NUMBERS, *STRINGS):
            got, expected = (
                repr(answer(postgres, statement.format(t=table, c=constant), table))
                for table in ("keyed", "plain")
            )
            assert got.replace("keyed", "plain") == expected, (statement, constant)
    assert rows(postgres, "select max(run) from sqlite_stmt where instr(sql, '= ? ')")[0][0] > 2


def test_an_error_points_into_the_clients_text(db):
    sql = "select id from keyed where n = 1234567 and missing = 1"
    with (
        mock.patch("sealite._replies.server_error", wraps=server_error) as made,
        pytest.raises(sealite.OperationalError, match="no such column"),
    ):
        db.execute(sql)
    assert int(made.call_args.args[0]["o"]) == sql.index("missing")


def test_a_shape_is_compiled_once_and_keeps_no_constant(db):
    for n in range(5):
        db.execute(f"update keyed set name = 'secret {n}' where id = {n}")
    assert db.reuses() == 4
    assert rows(db, "select 1 from sqlite_stmt where sql like '%sec' || 'ret%'") == []
    assert rows(db, "select name from keyed order by id") == [(f"secret {n}",) for n in (1, 2, 3)]


def test_more_shapes_and_longer_ones_than_are_kept(db):
    for count in *range(1, 70), 300, *range(1, 70):
        sql = "select count(*) from keyed where " + " and ".join([f"n > {count}"] * count)
        assert rows(db, sql) == [(sum(n > count for n in (10, 20, 30)),)]
    db.execute(f"update keyed set name = '{'x' * 5000}' where id = 1")
    assert rows(db, "select length(name) from keyed where id = 1") == [(5000,)]


def test_it_follows_the_schema_and_the_pin(stage, db):
    def put(n):
        db.execute(f"update keyed set n = {n}, note = 'note {n}' where id = 1")
        return rows(db, "select n from keyed where id = 1")

    assert put(1) == [(1,)]
    stage.script(
        "create table log(seen); create unique index one on keyed(note) where note = 'note 3';"
        "create trigger logs after update on keyed begin insert into log values (new.note); end"
    )
    assert (put(2), put(3)) == ([(2,)], [(3,)])
    assert stage.sql("select * from log") == [("note 2",), ("note 3",)]
    stage.sql("alter table keyed rename anything to other")
    for sql in "update keyed set n = 4, note = '' where id = 1", "select n from keyed where id = 1":
        with not_authorized("not as it was pinned"):
            db.execute(sql)
    stage.sql("alter table keyed rename other to anything")
    assert put(5) == [(5,)]


def test_it_does_not_outlast_its_key(stage, db):
    insert = "insert into keyed(id, n) values ({0}, {0})"
    db.execute(insert.format(4))
    stage.protect("keyed", ["n"], key=OTHER_KEY)
    with not_authorized("not as it was pinned"):
        db.execute(insert.format(5))
    new = TextConnection(stage)
    new.execute(insert.format(6))
    assert rows(new, "select n from keyed where id > 3 order by id") == [(4,), (6,)]


def test_nor_its_users_rights(server, stage, db):
    update = "update keyed set n = {} where id = 1"
    before = TextConnection(stage, add_user(server, "revoked", "read-write"))
    before.execute(update.format(1))
    after = TextConnection(stage, add_user(server, "revoked", "read-only"))
    with pytest.raises(sealite.Error):
        before.execute(update.format(2))
    for n in 3, 4:
        with not_authorized():
            after.execute(update.format(n))
    assert rows(db, "select n from keyed where id = 1") == [(1,)]


def test_nor_a_change_to_the_schema_that_is_rolled_back(db):
    for sql in (
        *("pragma foreign_keys = on", "begin"),
        "create table child(id references plain(id)); alter table child add more",
        *("delete from keyed where id = 1", "rollback", "delete from keyed where id = 2"),
    ):
        db.execute(sql)
    assert rows(db, "select id from keyed order by id") == [(1,), (3,)]


def test_nor_the_deferral_of_keys(stage):
    stage.script(
        "create table parent(id integer primary key, n); insert into parent values (1, 1), (2, 2);"
        "create table child(id references parent on delete restrict deferrable initially deferred);"
        "insert into child values (2)"
    )
    stage.protect("parent", ["n"])
    db = TextConnection(stage)
    db.execute("pragma foreign_keys = on; begin; pragma defer_foreign_keys = on")
    db.execute("delete from parent where id = 1; commit; begin")
    with pytest.raises(sealite.IntegrityError, match="FOREIGN KEY"):
        db.execute("delete from parent where id = 2")


def test_a_failed_transaction_refuses_it(stage, db):
    postgres = stage.postgres_holder()
    postgres.execute("update keyed set n = 1 where id = 1; begin")
    with pytest.raises(psycopg.errors.UniqueViolation):
        postgres.execute("insert into keyed(id) values (1)")
    with pytest.raises(psycopg.errors.InFailedSqlTransaction):
        postgres.execute("update keyed set n = 2 where id = 1")
    postgres.execute("rollback; discard all; update keyed set n = 3 where id = 2")
    assert rows(db, "select n from keyed order by id") == [(1,), (3,), (10,)]


def test_a_replay_has_its_constants(stage, db):
    rival = stage.holder()

    def attempt(change):
        db.execute("begin concurrent")
        for n in 1, 2:
            db.execute(f"update keyed set n = n + {n}, name = 'n{n}' where id = {n}")
        rows(db, "select n from keyed where id = 3")
        rival.execute(f"update keyed set n = n + 100 where id in ({change})")
        db.execute("commit")

    attempt("1, 2")
    with conflict():
        attempt("3")
    db.rollback()
    assert rows(db, "select n, name from keyed order by id") == [
        (131, "n1"),
        (122, "n2"),
        (110, "a"),
    ]
