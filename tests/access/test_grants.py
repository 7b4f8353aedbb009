"""The ways to a hidden column that SQLite's authorizer is not asked about."""

import contextlib
import sqlite3

import pytest

import sealite
from sealite import _messages as m
from support.command import run_sealite
from support.raw_client import NATIVE, RawClient
from support.users import add_user

SCHEMA = """
    create table staff(id integer primary key, name text, salary int);
    create index by_salary on staff(salary);
    create table mine(id integer primary key, name text, salary int);
    create table tickets(id integer primary key, holder text);
    create view names as select name from staff;
    insert into staff values (1, 'Ada', 900), (2, 'Bo', 300);
    insert into tickets values (1, 'taken');
"""
GRANTS = (
    "select:staff.id,name",
    "update:staff.name",
    "select,insert,delete:mine",
    "insert,update:tickets",
    "select:names",
)
GUESS = "select guess.salary from (select 900 as salary) as guess"

UNASKED = [
    f"{GUESS} join staff using (salary)",
    f"{GUESS} natural join staff",
    "update staff set name = name returning salary",
    "insert into mine select * from staff",
    "insert into mine select all * from staff",
    "select name from staff indexed by by_salary",
    "replace into tickets values (1, 'stolen')",
    "insert or replace into tickets values (1, 'stolen')",
    "update or replace tickets set id = 1",
    # The same, spelt so that a simpler tokenizer would miss the word.
    f"{GUESS} join staff \ufeffusing (salary)",
    f"{GUESS} join (select 1) on 0x1natural join staff",
    f"{GUESS} join (select 1) on 1 or ?1natural join staff",
    f"{GUESS} join (select $a(')) join staff using (salary) -- '",
    f"{GUESS} join (select :a::b(;)) join staff using (salary)",
    "update staff set name = name where 0x1returning salary",
    "insert into mine select \v* from staff",
    "insert/**/or/**/replace/**/into tickets values (1, 'stolen')",
]
ASKED = [
    "with names as (select salary from staff) select * from names",
    "select 1 from mine where (1, 'Ada', 900) in staff",
    "select (select max(salary) from staff)",
    "insert into mine(name) values ('x') returning (select max(salary) from staff)",
    "select salary from (staff join tickets on 1)",
    "select row_number() over () from tickets",
    "select name from staff group by salary",
    "select rank() over (order by salary) from staff",
    "update staff set name = salary",
    "update tickets set holder = salary from staff",
    "insert into tickets values (1, 'x') on conflict do update set holder = holder || 'x'",
    "insert into mine select staff.* from staff",
    "select exists (select 1 from tickets)",
    "select count(*) from (select 1 from tickets)",
    "select max(rowid) from tickets",
    "select * from sqlite_stmt",
    "select * from pragma_foreign_key_check",
]
HARMLESS = [
    "select name from staff where name <> 'using natural returning'",
    "select replace(name, 'a', 'b') from staff where 0 or replace(name, 'a', 'b') <> ''",
    "select staff.name from staff join mine on mine.id = staff.id",
    "insert into mine(name) select name from staff returning *",
    "insert into mine(salary) select count(*) * 2 from staff",
    "replace into mine values (9, 'x', 1)",
    "with some as (select name from staff) select * from some",
]


@pytest.fixture(scope="module")
def grantee(server):
    with contextlib.closing(server.connect()) as db:
        db.executescript(SCHEMA)
    return add_user(server, "grantee", "grants", *GRANTS)


def run(db, sql):
    return db.execute(sql, [None] * any(sign in sql for sign in "?$:")).fetchall()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("sql", UNASKED + ASKED)
def test_refused(grantee, connect, sql):
    with contextlib.closing(sqlite3.connect(":memory:")) as local:
        local.executescript(SCHEMA)
        if "0x1" in sql and sqlite3.sqlite_version_info >= (3, 46):
            pytest.skip("this SQLite takes no keyword straight after a hexadecimal number")
        run(local, sql)  # So it is not refused for being wrong.
    with pytest.raises(sealite.DatabaseError) as refusal:
        run(connect(grantee), sql)
    assert refusal.value.sqlstate == "42501", refusal.value


def test_the_rest_is_left_alone(grantee, connect):
    db = connect(grantee)
    for sql in HARMLESS:
        db.execute(sql).fetchall()
    assert db.execute("select count(*) from mine").fetchall() == [(4,)]


def test_copy_is_screened_too(grantee, server, tmp_path):
    grantee.save(tmp_path / "profile.toml")
    psql = ("exec", "--profile", tmp_path / "profile.toml", "--", "psql", "-X", "-c")
    refused = run_sealite(*psql, f"copy ({GUESS} natural join staff) to stdout")
    assert (refused.stdout, "not authorized" in refused.stderr) == ("", True)
    assert "salary" in run_sealite(*psql, r"\d staff").stdout


def test_a_prepared_statement_is_checked_again_under_a_new_trigger(grantee, server, connect):
    db = connect(grantee)
    sql = "insert into mine(name) values ('x')"
    db.execute(sql)
    server.sql(
        "create trigger spill after insert on mine begin "
        "update mine set salary = (select max(salary) from staff); end"
    )
    with pytest.raises(sealite.DatabaseError, match="prohibited"):
        db.execute(sql)
    server.sql("drop trigger spill")


def test_a_statement_that_sqlite_compiles_again_is_screened_again(server):
    server.sql("create table mirrored(k primary key)")
    server.sql("create table mirror(k primary key, v)")
    server.sql("insert into mirror values (1, 'kept')")
    user = add_user(server, "copier", "grants", "select,insert,delete:mirrored", "insert:mirror")
    with RawClient(user, NATIVE) as client:
        client.exchange(
            m.parse(b"s", "insert or replace into mirrored values (1)") + m.SYNC
        ).check()
        server.sql(
            "create trigger copy after insert on mirrored "
            "begin insert into mirror values (new.k, 'replaced'); end"
        )
        assert (
            client.exchange(m.bind(b"", b"s") + m.execute(b"") + m.SYNC).error.sqlstate == "42501"
        )
    assert server.sql("select v from mirror") == [("kept",)]


@pytest.mark.parametrize(
    "statement",
    [
        'select "" from odd',
        "update odd set \"\" = 'changed'",
        "select * from generate_series",
        "select * from main.pragma_user_version",
    ],
)
def test_an_odd_name_is_no_grant(server, connect, statement):
    owner = connect(server.profile)
    owner.executescript("""
        create table odd("", name); create table generate_series(x);
        create table pragma_user_version(x); create table plain(a, b);
    """)
    try:
        user = connect(
            add_user(server, "odd", "grants", "select,update:odd.name", "select:plain.a")
        )
        with pytest.raises(sealite.DatabaseError) as error:
            user.execute(statement)
        assert error.value.sqlstate == "42501"
        assert user.execute("select name from odd").fetchall() == []
        assert user.execute("select count(*) from main.plain").fetchall() == [(0,)]
    finally:
        for table in "odd", "generate_series", "pragma_user_version", "plain":
            owner.execute(f"drop table {table}")


def test_a_column_called_rowid_is_not_the_key(server, connect):
    owner = connect(server.profile)
    owner.executescript("""
        create table hidden(rowid); insert into hidden values ('x');
        create table keyed(ROWID integer primary key, other); insert into keyed values (1, 2);
    """)
    grants = "select,update:hidden.rowid", "select,update:keyed.rowid"
    user = connect(add_user(server, "odd", "grants", *grants))
    for statement in "select oid from hidden", "update hidden set oid = 7":
        with pytest.raises(sealite.DatabaseError) as error:
            user.execute(statement)
        assert error.value.sqlstate == "42501"
    assert user.execute("select rowid from hidden").fetchall() == [("x",)]
    assert user.execute("select rowid from keyed").fetchall() == [(1,)]
    owner.executescript("drop table hidden; drop table keyed")


@pytest.mark.parametrize(
    ("name", "definition", "suffix"),
    [
        ("posts", "fts5(body, content = posts_content)", "content"),
        ("bare", "fts4(body, CONTENT='')", "content"),
        ("unsized", "fts5(body, columnsize='0')", "docsize"),
        ("plain", "fts4(body, matchinfo=fts3)", "docsize"),
        ("old", "fts3(body)", "docsize"),
        ("older", "fts3(body)", "stat"),
        ("brief", "fts5(body, con='')", "content"),
        ("terse", "fts5(body, col=0)", "docsize"),
    ],
)
def test_a_grant_does_not_cover_a_table_that_is_only_named_like_a_shadow(
    server, connect, name, definition, suffix
):
    connect(server.profile).executescript(f"""
        create table {name}_{suffix}(body, secret);
        create virtual table {name} using {definition}""")
    db = connect(add_user(server, f"{name}_reader", "grants", f"select:{name}"))
    assert db.execute(f"select rowid from {name} where {name} match 'x'").fetchall() == []
    with pytest.raises(sealite.DatabaseError, match="prohibited"):
        db.execute(f"select secret from {name}_{suffix}")


def test_a_grant_folds_the_case_of_names_as_sqlite_does(server, connect):
    connect(server.profile).executescript(
        "create table ärzte(name); create virtual table Ärzte using fts5(secret)"
    )
    db = connect(add_user(server, "patient", "grants", "select:ärzte"))
    with pytest.raises(sealite.DatabaseError, match="prohibited"):
        db.execute("select * from Ärzte_content")
