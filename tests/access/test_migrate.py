"""The role `migrate` is enough for migration tools, and no way to an owner's powers."""

import contextlib

import pytest

import sealite
from sealite.admin import Admin
from support.limited import refused
from support.raw_client import NATIVE, POSTGRES, RawClient
from support.transfer import empty
from support.users import add_user

FAMILY = """
    create table parents(id integer primary key autoincrement, name);
    create table children(parent references parents on delete cascade);
    create view names as select name from parents;
    insert into parents values (1, 'Ada');
    insert into children values (1);
"""
# The way to change a table that SQLite's documentation gives, and that the tools follow.
REBUILD = (
    "pragma foreign_keys = off",
    "pragma legacy_alter_table = on",
    "begin",
    "create table new_parents(id integer primary key autoincrement, name text not null)",
    "insert into new_parents select * from parents",
    "drop table parents",
    "alter table new_parents rename to parents",
    "alter table parents add born integer not null default 0 check (born >= 0)",
    "alter table parents rename born to year",
    "create unique index by_name on parents(lower(name))",
    "create virtual table search using fts5(name, content=parents, content_rowid=id)",
    "insert into search(search) values ('rebuild')",
    "create trigger found after insert on parents begin "
    "insert into search(rowid, name) values (new.id, new.name); end",
    "pragma foreign_key_check",
    "pragma user_version = 2",
    "commit",
    "pragma foreign_keys = on",
    "analyze",
)
EVERY_CLIENT = pytest.mark.parametrize("settings", [NATIVE, POSTGRES], ids=["native", "postgres"])


@pytest.fixture(scope="module")
def profile(server):
    return add_user(server, "deploy", "migrate")


@pytest.fixture
def deploy(server, profile, connect):
    empty(server)
    db = connect(profile)
    db.executescript(FAMILY)
    return db


@pytest.fixture
def _enforced(server):
    with Admin(server.profile) as admin:
        admin.set_setting("foreign_keys", "on")
        yield
        admin.set_setting("foreign_keys", "off")


def schema(server):
    return server.sql("select * from sqlite_schema")


@EVERY_CLIENT
@pytest.mark.usefixtures("deploy", "_enforced")
def test_a_table_is_rebuilt_although_keys_are_enforced(server, profile, settings):
    with RawClient(profile, settings) as client:
        assert client.ask("insert into children values (7)").error.sqlstate == "23503"
        for statement in REBUILD:
            client.run(statement)
        client.run("insert into parents(name) values ('Bo')")
    assert server.sql("select * from children") == [(1,)]
    assert server.sql("select * from names order by 1") == [("Ada",), ("Bo",)]
    assert server.sql("select rowid from search('ada OR bo')") == [(1,), (2,)]
    assert server.sql("pragma user_version") == [(2,)]


def test_a_migration_is_undone_with_its_transaction(server, deploy):
    before = schema(server)
    for statement in REBUILD[: REBUILD.index("commit")]:
        deploy.execute(statement)
    deploy.execute("rollback")
    assert schema(server) == before


@pytest.mark.parametrize(
    "statement",
    [
        "update sqlite_schema set rootpage = 2",
        "create table sqlite_mine(a)",
        "delete from notes_data",
        "drop table notes_data",
        "alter table notes_data rename to mine",
        "alter table boxes_node add extra",
        "create virtual table pages using sqlite_dbpage",
        "create virtual table temp.statements using sqlite_stmt",
        "vacuum into ':memory:'",
    ],
)
def test_sqlite_s_own_structures_are_out_of_reach(server, deploy, statement):
    deploy.executescript("""
        create virtual table notes using fts5(body);
        create virtual table boxes using rtree(id, low, high);
        pragma writable_schema = on;
    """)
    before = schema(server)
    with pytest.raises(sealite.DatabaseError, match=r"may not be|reserved|authoriz"):
        deploy.execute(statement)
    assert schema(server) == before


def trigger(body, name="t", table="parents"):
    return f"create trigger {name} after insert on {table} begin {body}; end"


TRAPS = {
    "schema": [trigger("update 'SQLITE_master' set rootpage = 2")],
    "before its table": [
        trigger("delete from [a b_data]"),
        'create virtual table "A B" using fts5(body)',
    ],
    "quotes": [
        trigger('delete from "a""b_node"'),
        "create virtual table 'a\"b' using rtree(i,a,b)",
    ],
    "renamed": [
        "create virtual table other using fts4(body)",
        trigger("delete from notes_segdir"),
        "pragma legacy_alter_table = on",
        "alter table other rename to notes",
    ],
    "on a shadow table": [
        "create virtual table notes using fts5(body)",
        trigger("select raise(ignore)", table="notes_data"),
    ],
    "temporary, and so unseen by other sessions": [trigger("select 1", name="temp.t")],
    "a temporary virtual table": ["create virtual table temp.notes using fts4(body)"],
    "a temporary table that hides whose they are": [
        "create virtual table notes using fts5(body)",
        "create table 'temp'.Notes(a)",
    ],
    "a foreign key": [
        "create virtual table boxes using rtree(i, a, b)",
        "alter table children add box references Boxes_Rowid(rowid)",
    ],
    "a foreign key before its table": [
        "create table held(box references boxes_rowid(rowid))",
        "create virtual table boxes using rtree(i, a, b)",
    ],
    "a table that blinds the checks": ['create table "Pragma_module_list"(name)'],
    "a view that does": ["create view main.pragma_table_list as select 1"],
    "one that is renamed so": [
        'create virtual table other using fts4("table")',
        "alter table other rename to pragma_foreign_key_list",
    ],
    "raw pages": [trigger("delete from sqlite_dbpage")],
    "an index": [
        "create virtual table boxes using rtree(i, a, b)",
        "create unique index i on Boxes_Rowid(nodeno)",
    ],
    "an index before its table": [
        "create table notes_stat(id, value)",
        "create unique index i on notes_stat(value)",
        "create virtual table notes using fts3(body)",
    ],
    "a table to adopt": [
        "create table Notes_Stat(id integer primary key, value)",
        'create virtual table main."notes" using fts4(body)',
    ],
    "a view to adopt by renaming": [
        "create virtual table other using fts3(body)",
        "create view notes_stat(id, value) as values (0, x'ff')",
        "alter table other rename to notes",
    ],
}


@EVERY_CLIENT
@pytest.mark.parametrize("trap", TRAPS)
@pytest.mark.usefixtures("deploy")
def test_nothing_is_left_to_write_them(server, profile, settings, trap):
    *first, last = TRAPS[trap]
    with RawClient(profile, settings) as client:
        for statement in first:
            client.run(statement)
        before = schema(server)
        error = client.ask(last).error
        assert error.sqlstate == "42501" or "shadow" in str(error), error
        client.run("insert into children values (1)")  # It would commit what was left open.
    assert schema(server) == before


@pytest.mark.parametrize(
    "statement",
    [
        "alter table boxes_rowid add primary key (nodeno)",
        "pragma case_sensitive_like = on; drop table children, parents",
        "pragma case_sensitive_like = on; "
        "copy (alter table parents add b check (name not like 'a%')) to stdout",
    ],
)
def test_adapted_statements_and_copy_are_no_way_around(server, profile, deploy, statement):
    deploy.execute("create virtual table boxes using rtree(i, a, b)")
    before = schema(server)
    with RawClient(profile, POSTGRES) as client:
        assert client.ask(statement).error.sqlstate in {"42501", "0A000"}
    assert schema(server) == before


def test_a_temporary_table_may_be_older_than_the_virtual_one_that_it_hides(server, deploy):
    deploy.execute("create temp table notes(a)")
    server.sql("create virtual table notes using fts3(body)")
    for statement in "alter table parents add b", "create table main.notes_stat(id, value)":
        with pytest.raises(sealite.DatabaseError, match="hides a virtual table"):
            deploy.execute(statement)
    with pytest.raises(sealite.DatabaseError, match="may not be modified"):
        deploy.execute("delete from notes_segdir")
    deploy.executescript("drop table temp.notes; alter table parents add b")


def test_a_table_that_merely_ends_in_stat_is_in_nobody_s_way(deploy):
    deploy.executescript("""
        create table game(a); create table game_stat(b); create index by_b on game_stat(b);
        alter table game rename a to c;
        alter table game rename to old_game;
        alter table old_game rename to game_of_old;
        create virtual table notes using fts4(game);
        create virtual table if not exists notes using fts4(game);
    """)
    deploy.execute("alter table game_of_old rename to game")
    assert deploy.execute("select c from game").fetchall() == []


def test_a_refused_trigger_leaves_the_rest_of_the_transaction(server, deploy):
    deploy.executescript("begin; create table page_data(a)")
    with pytest.raises(sealite.DatabaseError, match="the trigger t names sqlite_schema"):
        deploy.execute(trigger("delete from sqlite_schema"))
    deploy.execute(trigger("insert into page_data values (1)", name="harmless"))
    deploy.execute("commit")
    assert server.sql("select name from sqlite_schema where type = 'trigger'") == [("harmless",)]


@pytest.mark.parametrize(
    ("table", "column"), [("sqlite_dbpage", "data"), ("sqlite_stmt", "sql")], ids=["pages", "sql"]
)
def test_an_owner_s_statement_copies_no_secret_out(server, deploy, connect, table, column):
    owner = connect(server.profile)
    if table == "sqlite_dbpage":  # Not every build of SQLite has it, so a table stands in.
        owner.executescript("""
            pragma writable_schema = on;
            create table sqlite_dbpage as select 'a deleted row' as data;
        """)
    deploy.executescript(f"""
        create virtual table bait using fts5({column}, content={table});
        create table copied(a);
        {trigger("insert into copied select * from bait")};
    """)
    with pytest.raises(sealite.DatabaseError):
        owner.execute("insert into parents(name) values ('Bo')")
    assert deploy.execute("select * from copied").fetchall() == []
    assert owner.execute(f"select {column} from {table}").fetchall()


def test_a_constraint_is_not_checked_with_the_session_s_own_like(server, deploy):
    check = "alter table parents add tag check (name like 'a%')"
    deploy.execute("pragma case_sensitive_like = on")
    for statement in check, "reindex":
        with pytest.raises(sealite.DatabaseError, match="case_sensitive_like"):
            deploy.execute(statement)
    deploy.execute("pragma case_sensitive_like = off")
    deploy.execute(check)
    assert server.sql("pragma integrity_check") == [("ok",)]


def test_it_is_not_spared_the_limits(deploy):
    with refused("54000", "value_size"):
        deploy.execute("select length(randomblob(70000000))")


def test_a_procedure_that_it_calls_stays_unseen(server, deploy):
    with Admin(server.profile) as admin:
        admin.define_procedure("hidden() AS select count(*) + 4711 as n from parents")
    with contextlib.closing(deploy.execute("begin")):
        assert deploy.execute("call hidden()").fetchall() == [(4712,)]
        assert "4711" not in repr(deploy.execute("select sql from sqlite_stmt").fetchall())


@pytest.mark.every_mode(ordinary=False)
def test_it_migrates_an_oblivious_database(native_instance, connect):
    db = connect(add_user(native_instance, "deploy", "migrate"))
    db.executescript(";".join((FAMILY, *REBUILD)))
    with pytest.raises(sealite.DatabaseError, match="names sqlite_schema"):
        db.execute(trigger("delete from sqlite_schema"))
    assert native_instance.sql("select rowid from search('ada')") == [(1,)]
