"""A user's `case_sensitive_like` never changes what the schema or a procedure means."""

import contextlib

import pytest

import sealite
from sealite import _messages as m
from support.raw_client import NATIVE, POSTGRES, RawClient, not_authorized
from support.users import add_user, define

ON, OFF = "pragma case_sensitive_like = 1", "pragma case_sensitive_like = 0"
PLAIN = "create table names(name);"
CHECKED = "create table names(name check (name not like 'admin%'));"
TRIGGER = """create trigger guard before insert on names when {}
    begin select raise(abort, 'reserved'); end;"""
SCHEMAS = {
    "check": CHECKED,
    "function": "create table names(name check (not like('admin%', name)));",
    "quoted function": """create table names(name check (not "LiKe"('admin%', name)));""",
    "no spaces": "create table names(name check (name/**/not/**/LIKE'admin%'));",
    "partial index": f"{PLAIN} create index admins on names(name) where name like 'admin%';",
    "expression index": f"{PLAIN} create index admins on names(name like 'admin%');",
    "generated column": "create table names(name, admin as (name like 'admin%') stored);",
    "trigger": PLAIN + TRIGGER.format("new.name like 'admin%'"),
    "view in a trigger": f"{PLAIN} create view strict as select 'A' like 'a' yes;"
    + TRIGGER.format("new.name = 'ADMIN' and (select yes from strict)"),
}
WRITES = {
    "insert into names(name) values ('ADMIN')": None,
    "replace into names(name) values ('ADMIN') returning 1": None,
    "with new as (select 'ADMIN') insert into names(name) select * from new": None,
    "update names set name = 'ADMIN'": None,
    "delete from names": None,
    "copy names(name) from stdin": [b"ADMIN\n"],
}


@pytest.fixture(scope="module")
def writer(server):
    return add_user(server, "writer", "read-write")


@pytest.fixture
def owner(server, connect):
    db = connect(server.profile)
    db.executescript("drop table if exists names; drop view if exists strict")
    return db


def names(owner):
    assert owner.execute("pragma integrity_check").fetchall() == [("ok",)]
    return [name for (name,) in owner.execute("select name from names")]


def test_an_insert_only_user_cannot_get_past_a_check(server, owner, connect):
    owner.executescript(CHECKED)
    db = connect(add_user(server, "clerk", "grants", "insert:names"))
    db.execute(ON)
    with not_authorized("case_sensitive_like"):
        db.execute("insert into names values ('ADMIN')")
    db.execute(OFF)
    with pytest.raises(sealite.IntegrityError):
        db.execute("insert into names values ('ADMIN')")
    db.execute("insert into names values ('ann')")
    assert names(owner) == ["ann"]


@pytest.mark.parametrize("settings", [NATIVE, POSTGRES], ids=["native", "postgres"])
@pytest.mark.parametrize("schema", SCHEMAS.values(), ids=SCHEMAS)
def test_writes_are_refused_until_it_is_off(owner, writer, schema, settings):
    owner.executescript(f"{schema} insert into names(name) values ('ann')")
    with RawClient(writer, settings) as client:
        # Once this pragma has been set either way, SQLite 3.40 cannot load an index with LIKE.
        client.ask(f"select * from names; {ON}").check()
        for sql, upload in WRITES.items():
            with not_authorized("case_sensitive_like"):
                client.ask(sql, upload).check()
        assert names(owner) == ["ann"]
        client.ask(f"{OFF}; update names set name = 'ben'").check()
    assert names(owner) == ["ben"]


def test_reads_follow_it(owner, writer, connect):
    owner.executescript(f"{CHECKED} insert into names values ('ann')")
    db = connect(writer)
    for pragma, expected in (ON, []), (OFF, [("ann",)]):
        db.execute(pragma)
        assert db.execute("select * from names where name like 'ANN'").fetchall() == expected


def test_writes_follow_it_if_the_schema_has_no_like(owner, writer):
    owner.executescript("create table names(name check (name not glob 'x*'), unlike, likes)")
    with RawClient(writer, POSTGRES) as client:
        client.run(f"{ON}; insert into names(name) values ('ann'), ('Ann')")
        client.ask("copy names(name) from stdin", [b"ANN\n"]).check()
        client.run("delete from names where name like 'a%'")
    assert names(owner) == ["Ann", "ANN"]


def test_an_owner_may_write_with_it(owner):
    owner.executescript(f"{CHECKED} {ON}; insert into names values ('ann'); {OFF}")
    assert names(owner) == ["ann"]


@pytest.mark.parametrize(
    "attempt",
    [
        "PRAGMA main.Case_Sensitive_Like(yes)",
        "pragma \"case_sensitive_like\" = 'TRUE'",
        "pragma case_sensitive_like = 02",
        "pragma case_sensitive_like = 0x1",
        "pragma case_sensitive_like = 257",
        "explain pragma case_sensitive_like = on",
        f"{ON}; pragma case_sensitive_like",
        f"{ON}; pragma missing.case_sensitive_like = 0",
        f"{ON}; pragma case_sensitive_like = 0 nonsense",
        f"begin; {ON}; rollback",
        f"{ON}; begin",
    ],
)
def test_no_way_to_set_it_goes_unnoticed(owner, writer, attempt):
    owner.executescript(CHECKED)
    with RawClient(writer, NATIVE) as client:
        client.ask(attempt)
        error = client.ask("insert into names values ('ADMIN')").error
        assert error is not None
        assert error.sqlstate in ("42501", "23514")


def test_nor_does_a_pragma_that_is_only_prepared(owner, writer):
    """SQLite carries this pragma out while it compiles it."""
    owner.executescript(CHECKED)
    with RawClient(writer, NATIVE) as client:
        client.exchange(m.parse(b"off", OFF) + m.SYNC).check()
        for request in m.parse(b"on", ON), m.bind(b"", b"off") + m.execute(b""):
            client.exchange(request + m.SYNC)
            assert client.ask("insert into names values ('ADMIN')").error


@pytest.mark.parametrize("last", ["pragma", "schema"])
def test_a_statement_that_was_prepared_earlier_is_refused_too(owner, writer, last):
    owner.executescript(PLAIN)
    run = m.bind(b"", b"s") + m.execute(b"") + m.SYNC
    with RawClient(writer, NATIVE) as client:
        steps = {
            "pragma": lambda: client.ask(ON).check(),
            "schema": lambda: owner.execute(TRIGGER.format("new.name like 'root%'")),
        }
        final = steps.pop(last)
        steps.popitem()[1]()
        client.exchange(m.parse(b"s", "insert into names values ('ADMIN')") + run).check()
        final()
        with not_authorized("case_sensitive_like"):
            client.exchange(run).check()
        assert names(owner) == ["ADMIN"]
        owner.execute("drop trigger guard")
        client.exchange(run).check()


@pytest.mark.parametrize(
    ("schema", "guard"),
    [(CHECKED, ""), (PLAIN, "select refuse('reserved') where :name like 'admin%';")],
    ids=["in the schema", "in the procedure"],
)
def test_a_call_is_refused_only_where_it_would_be_bound_by_it(server, owner, writer, schema, guard):
    owner.executescript(schema)
    define(server, f"enrol(name TEXT) AS {guard} insert into names values (:name)")
    with RawClient(writer, NATIVE) as client:
        client.ask(f"{ON}; call enrol('ann')").check()
        with pytest.raises(sealite.IntegrityError):
            client.ask("call enrol('ADMIN')").check()
        client.ask("begin").check()
        with not_authorized("case_sensitive_like"):
            client.ask("call enrol('ADMIN')").check()
        client.ask(f"{OFF}; call enrol('ben'); commit").check()
    assert names(owner) == ["ann", "ben"]


def test_a_call_with_no_like_in_reach_joins_the_transaction(server, owner, writer):
    owner.executescript(PLAIN)
    define(server, "enrol(name TEXT) AS insert into names values (:name)")
    with RawClient(writer, POSTGRES) as client:
        client.run(f"{ON}; begin; call enrol('ann'); rollback; begin; call enrol('ben'); commit")
    assert names(owner) == ["ben"]


def test_it_cannot_reach_other_sessions_past_an_open_cursor(make_instance, connect):
    """SQLite would then set its flags on the like() that all connections share."""
    with make_instance().start() as server:
        server.sql("create table names(name)")
        server.sql("create index by_name on names(name)")
        server.sql("insert into names values ('ADMIN')")
        reader = connect(add_user(server, "reader", "read-only"))
        cursor = reader.execute("select value from generate_series(1, 1000000)")
        with contextlib.suppress(sealite.DatabaseError):
            reader.execute(ON)
        assert server.sql("select name from names where name like 'admin%'") == [("ADMIN",)]
        cursor.close()
        reader.execute(ON)
        assert reader.execute("select 'a' like 'A'").fetchall() == [(0,)]


def test_a_comment_that_is_never_closed_hides_no_later_entry(owner, writer):
    owner.execute("create table commented(x)")
    owner.execute("create index open on commented(x) /* never closed")
    owner.executescript(CHECKED)
    with RawClient(writer, POSTGRES) as client, not_authorized():
        client.run(f"{ON}; insert into names values ('ADMIN')")
    owner.execute("drop table commented")


def test_a_generated_column_tells_no_more_than_it_says(server, owner):
    owner.executescript(f"{CHECKED} insert into names values ('Ada')")
    with RawClient(add_user(server, "reader", "grants", "select:names"), POSTGRES) as client:
        assert client.run(f"{ON}; select name like 'a%' from names") == [("0",)]
    owner.execute("alter table names add column early as (name like 'a%')")
    with RawClient(add_user(server, "reader", "grants", "select:names.early"), POSTGRES) as client:
        assert client.run("select early from names") == [("1",)]
        with not_authorized():
            client.run(f"{ON}; select early from names")
