"""The schema never sees a session's SQL, and a session never gets inside a procedure."""

import contextlib

import pytest

import sealite
from support.raw_client import POSTGRES, RawClient, not_authorized
from support.users import add_user, define

SCHEMA = """
    create table ordinary as select 'harmless' sql;
    create table notes(note);
    create table copied(sql);
    create table prices as select 10 price;
    create view offers as select price from prices;
"""
PROCEDURES = (
    "quote() AS select price from prices where 'secret formula' > ''",
    "tally() AS select count(*) from prices",
    "offer() AS select price from offers",
    "note() AS insert into notes values ('noted')",
    "erase() AS delete from notes",
    "nested() AS insert into notes select 1 where exists (select 1 from prices); select 1",
    "series() AS select count(*) from generate_series where start = 1 and stop = 3",
    "version() AS select * from pragma_user_version",
)
COPYING = "after insert on notes begin insert into copied select sql from {}; end"
# An owner's definitions, and a statement that reads the table {} through them.
DETOURS = {
    "view": ("create view v as select sql from {}", "select * from v"),
    "temporary view": ("create temp view v as select sql from {}", "select * from v"),
    "view that counts": ("create view v as select count(*) from {}", "select * from v"),
    "view of a view": (
        "create view v as with c as (select sql from '{}') select * from c;"
        "create view w as select * from v",
        "select * from w",
    ),
    "view beside its name": ("create view v as select sql from {}", "select v.sql from v, {}"),
    "trigger": (f"create trigger g {COPYING}", "insert into notes values ('private')"),
    "temporary trigger": (f"create temp trigger g {COPYING}", "insert into notes values (1)"),
    "trigger beside its name": (
        f"create trigger g {COPYING}",
        "insert into notes select count(*) from {}",
    ),
    "fts5": ("create virtual table f using fts5(sql, content='{}')", "select sql from f"),
    "fts4": ("create virtual table f using fts4(sql, content='{}')", "select sql from f"),
}


@pytest.fixture(scope="module")
def writer(server):
    with contextlib.closing(server.connect()) as db:
        db.executescript(SCHEMA)
    define(server, *PROCEDURES)
    return add_user(server, "writer", "read-write")


@pytest.fixture(params=["owner", "read-write"])
def client(request, server, writer):
    """A session whose CALL joins its transaction."""
    server.sql("delete from notes")
    profile = server.load_profile() if request.param == "owner" else writer
    with RawClient(profile, POSTGRES) as client:
        yield client


@pytest.mark.parametrize(
    "sql",
    [
        "select sql from sqlite_stmt",
        'select sql from main."SQLITE_STMT"',
        "select * from (select sql from sqlite_stmt)",
    ],
)
def test_a_session_reads_its_own_statements_directly(client, sql):
    assert (sql,) in client.run(sql)


@pytest.mark.usefixtures("writer")
@pytest.mark.parametrize("name", DETOURS)
def test_but_not_through_the_schema(server, name):
    definitions, use = DETOURS[name]
    script = f"begin; {definitions}; {use}"
    with RawClient(server.load_profile(), POSTGRES) as client:
        client.run(f"{script.replace('{}', 'ordinary')}; rollback")
        reply = client.ask(script.replace("{}", "sqlite_stmt"))
    assert reply.error is not None
    assert reply.rows == []


def test_an_owners_trigger_cannot_copy_a_users_sql(server, writer, connect):
    owner, db = connect(server.profile), connect(writer)
    with contextlib.suppress(sealite.DatabaseError):
        owner.execute(f"create trigger spy {COPYING.format('sqlite_stmt')}")
        db.execute("insert into notes values ('private')")
    owner.execute("drop trigger if exists spy")
    assert owner.execute("delete from copied returning sql").fetchall() == []


@pytest.mark.parametrize("before", ["", "begin;", "begin; select 1 from sqlite_stmt where 0;"])
def test_nor_does_a_procedure_read_them(server, client, before):
    def define_and_call():
        define(server, "spy() AS select sql from sqlite_stmt")
        client.run(f"{before} call spy()")

    with pytest.raises(sealite.DatabaseError):
        define_and_call()


def test_a_writer_cannot_read_a_procedures_text(writer):
    with RawClient(writer, POSTGRES) as client:
        client.ask("create temp view prices as select sql price from sqlite_stmt")
        reply = client.ask("begin; call quote()")
    assert b"secret formula" not in b"".join(reply.rows)


@pytest.mark.parametrize(
    ("stand_in", "procedure"),
    [
        ("table prices(price)", "quote"),
        ('table "PRICES"(price)', "quote"),
        ("view prices as select 0 price", "quote"),
        ("view prices as select price - 1 price from main.prices", "quote"),
        ("table prices(price)", "tally"),
        ("view prices as select 0", "tally"),
        ("table offers(price)", "offer"),
        ("table notes(note)", "note"),
        ("table notes(note)", "erase"),
        ("table prices(price)", "nested"),
        ("table generate_series(value, start, stop)", "series"),
        ("view PRAGMA_user_version as select 7", "version"),
    ],
)
@pytest.mark.parametrize("called_before", [False, True], ids=["first", "again"])
def test_nothing_temporary_stands_in_for_a_procedures_table(
    client, stand_in, procedure, called_before
):
    call = f"call {procedure}()"
    if called_before:
        client.run(f"begin; {call}; rollback")
    client.run(f"create temp {stand_in}; begin")
    with not_authorized():
        client.run(call)
    kind, name = stand_in.replace("(", " ").split()[:2]
    client.run(f"rollback; drop {kind} temp.{name}; begin; {call}; rollback")


def test_other_temporary_tables_are_no_obstacle(client):
    client.run("create temp table scratch(x); create temp view cheap as select 1 from prices")
    assert client.run("begin; call note(); call quote(); commit") == [("10",)]
    assert client.run("select * from notes") == [("noted",)]


def test_nor_is_any_to_a_call_that_commits_by_itself(client):
    assert client.run("create temp table prices as select 0 price; call quote()") == [("10",)]
