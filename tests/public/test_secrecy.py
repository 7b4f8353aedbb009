"""Nothing reaches the host but the published columns of anchored rows."""

import contextlib
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

import sealite
from support.command import PATIENCE_S
from support.public import PublicSite, in_copy, send
from support.tpm import Swtpm
from support.tpm_owner import NV_WRITE
from support.tpm_relay import TpmRelay
from support.users import add_user

SECRET_ROWID = int.from_bytes(b"\1canary!")
SCHEMA = """
    create table item(
        id integer primary key,
        virtual as (first_canary || '!'),
        first_canary default 'canary',
        stored as (first_canary || '?') stored,
        name text,
        last_canary default 'canary');
    create table other_canary(id integer primary key, name default 'canary');
    create table mark(n);
    insert into item(name) values ('a'), ('b'), ('c');
    insert into other_canary(id) values (1), (2), (4);
    insert into mark values (0)"""


def prepare(site):
    site.db.executescript(SCHEMA)
    site.publish("item", "name")
    site.publish("mark", "n")
    settle(site)
    return site


def settle(site):
    """Returns once the host has heard all that it will of the commits so far."""
    site.db.execute("update main.mark set n = n + 1")
    site.await_copy("mark", "n")


@pytest.fixture
def items(site, host):
    yield prepare(site)
    settle(site)
    assert b"canary" not in host.heard()


@contextlib.contextmanager
def stalled_at(host, marker):
    """The host stops reading once it has heard the marker, and sets the event."""
    stalled, resumed = threading.Event(), threading.Event()

    def wait():
        if not resumed.is_set() and marker in host.heard():
            stalled.set()
            resumed.wait()
        return True

    with mock.patch.object(host.reading, "wait", wait):
        try:
            yield stalled
        finally:
            resumed.set()


def rows_sent(host, since):
    """Those of `item`, after the first `since` messages."""
    table, sent = None, []
    for kind, *fields in host.messages()[since:]:
        table = fields[0] if kind == "T" else table
        if kind in "RD" and table == "item":
            sent.append((kind, *fields))
    return sent


def test_what_is_rolled_back_names_not_even_its_rowid(items, host):
    since = len(host.messages())
    insert = f"insert into item(id, name) values ({SECRET_ROWID}, 'canary')"
    for script in (
        f"begin; {insert}; update item set name = 'canary'; rollback",
        f"begin concurrent; {insert}; delete from item where id = 1; rollback",
        f"begin; savepoint s; {insert}; delete from item; rollback to s; "
        "insert into t values (null, 0); commit",
        f"begin; {insert}, (1, 'clash'); insert into t values (null, 0); commit",
        f"begin; {insert}; delete from item where id = {SECRET_ROWID}; commit",
        "begin; update item set name = 'canary' where id = 1; "
        "update item set name = 'a' where id = 1; commit",
    ):
        for sql in script.split("; "):
            with contextlib.suppress(sqlite3.IntegrityError):
                items.db.execute(sql)
        settle(items)
        assert rows_sent(host, since) == [], script


def test_a_transaction_that_lost_a_conflict_or_its_connection(items, host):
    since = len(host.messages())
    loser = items.session()
    loser.execute("begin concurrent")
    loser.execute("select last_canary from item where id = 1").fetchall()
    loser.execute("update item set id = ?, name = 'canary' where id = 2", (SECRET_ROWID,))
    items.db.execute("update item set last_canary = 'canary 2' where id = 1")
    with pytest.raises(sealite.OperationalError):
        loser.execute("commit")
    loser.rollback()
    loser.execute("begin")
    loser.execute("update item set name = 'canary'")
    loser.close()
    settle(items)
    assert rows_sent(host, since) == []


def test_a_change_to_other_columns_sends_no_row(items, host):
    since = len(host.messages())
    items.db.execute("update item set first_canary = 'canary 2', last_canary = 1 where id = 2")
    items.db.execute("update item set name = name, last_canary = 2")  # As an ORM saves a row.
    settle(items)
    assert rows_sent(host, since) == []
    items.db.execute("update item set name = 'z', first_canary = 'canary 3' where id = 2")
    settle(items)
    assert rows_sent(host, since) == [("R", 2, "z")]


REFUSED = [
    "alter table item rename to was",
    "alter table item rename column name to was",
    "alter table item drop column name",
    "drop table item",
    "begin; drop table item; alter table other_canary rename to item; commit",
    "begin; alter table item rename to was; alter table other_canary rename to item; commit",
    "begin; alter table item rename name to was; alter table item rename last_canary to name; "
    "commit",
    "begin concurrent; alter table item drop name; alter table item add name as (last_canary); "
    "commit",
    "pragma writable_schema = on; update sqlite_schema set sql = replace(replace(replace(sql, "
    "'name', 'was'), 'last_canary', 'name'), 'was', 'last_canary') where name = 'item'",
    "pragma writable_schema = on; update sqlite_schema set rootpage = "
    "(select rootpage from sqlite_schema where name = 'other_canary') where name = 'item'",
]
ALLOWED = [
    "alter table item add column more_canary default 'canary'",
    "alter table item rename column last_canary to rowid",
    "alter table item rename column id to renamed",
    "alter table item drop column virtual",
    "alter table item drop column stored",
    "alter table item drop column first_canary",
    "alter table item add column later as (more_canary)",
    "create index covering on item(more_canary, name)",
    "create temp table item as select * from other_canary; insert into item values (9, 'canary'); "
    "drop table temp.item",
    "attach '' as side; create table side.item as select * from other_canary; "
    "insert into side.item values (9, 'canary'); detach side",
    "pragma page_size = 8192; vacuum",
]


def test_no_schema_change_gives_the_name_to_another_column(items, host):
    definition = "select rootpage, sql from sqlite_schema where name = 'item'"
    before = items.sql(definition)
    for script in REFUSED:
        with items.connect() as db, pytest.raises(sealite.DatabaseError):
            db.executescript(script)
        assert items.sql(definition) == before, script
        items.db.execute("update item set name = name || '+'")
        items.await_copy("item", "name")


def test_a_session_that_could_write_the_schema_before_the_publishing(site, host):
    early = site.session()
    early.execute("pragma writable_schema = on")
    prepare(site)
    with pytest.raises(sealite.DatabaseError):
        early.execute(REFUSED[-2].split("; ")[1])
    assert b"canary" not in host.heard()


def test_the_same_column_is_sent_wherever_it_moves(items, host):
    for script in ALLOWED:
        items.db.executescript(script)
        settle(items)
        items.db.execute("update item set name = name || '+'")
        items.db.execute("insert into item(name) values ('new')")
        items.await_copy("item", "name")
    assert {message[1:] for message in host.messages() if message[0] == "T"} == {
        ("item", "id", "name", "TEXT", "BINARY"),
        ("item", "renamed", "name", "TEXT", "BINARY"),
        ("mark", "", "n", "BLOB", "BINARY"),
    }


def test_unpublishing_stops_it(items, host):
    items.unpublish("item", "name")
    items.db.execute("update item set name = 'canary'")
    items.db.execute("insert into item(id) values (?)", (SECRET_ROWID,))
    items.db.executescript("drop table item; alter table other_canary rename to item")
    items.db.execute("update item set name = name || '+'")
    settle(items)
    assert in_copy(items.machine, "select name from sqlite_schema") == [("mark",)]
    assert send(items.profile(), "PUBLISHED") == [("mark", "n")]


def test_a_feed_that_lags_does_not_send_what_was_written_after_unpublishing(items, host):
    host.reading.clear()
    for _ in range(3):
        items.db.execute("update item set name = randomblob(2e6)")
    items.unpublish("item", "name")
    items.db.execute("update item set name = 'canary'")
    host.reading.set()
    settle(items)
    assert in_copy(items.machine, "select name from sqlite_schema") == [("mark",)]


def test_nor_if_the_schemas_version_is_put_back(items, host):
    [(version,)] = items.db.execute("pragma schema_version").fetchall()
    with stalled_at(host, b"a marker") as stalled:
        items.db.execute("update item set name = 'a marker' || hex(zeroblob(2e6))")
        assert stalled.wait(PATIENCE_S)
        items.unpublish("item", "name")
        items.unpublish("mark", "n")  # With no class left, an owner may set the version.
        items.db.execute("update item set name = 'canary'")
        items.db.execute(f"pragma schema_version = {version - 1}")
        items.publish("mark", "n")
        assert items.db.execute("pragma schema_version").fetchall() == [(version,)]
    settle(items)
    assert in_copy(items.machine, "select name from sqlite_schema") == [("mark",)]


def test_unpublishing_stops_a_copy_part_way(items, host):
    more_than_a_socket_holds = "insert into big select zeroblob(1e5) from generate_series(1, 80)"
    items.db.executescript(
        f"create table big(body); insert into big values ('the first row');"
        f"{more_than_a_socket_holds}; insert into big values ('canary'); {more_than_a_socket_holds}"
    )
    with stalled_at(host, b"the first row") as stalled:
        items.publish("big", "body")
        assert stalled.wait(PATIENCE_S)
        items.unpublish("big", "body")
    settle(items)
    assert b"canary" not in host.heard()
    assert in_copy(items.machine, "select name from sqlite_schema where name = 'big'") == []


def test_nothing_arrives_until_the_counter_names_it(tmp_path, host):
    held, released = threading.Event(), threading.Event()

    def hold(command):
        held.set()
        released.wait(PATIENCE_S)
        return relay.forward(command)

    with (
        Swtpm(tmp_path / "tpm") as tpm,
        TpmRelay(tpm) as relay,
        PublicSite(tmp_path / "site", host, counter_uri=relay.uri) as site,
        ThreadPoolExecutor() as pool,
    ):
        prepare(site.create())
        relay.once[NV_WRITE] = hold
        insert = "insert into item(id, name) values (?, 'canary')"
        writer = pool.submit(site.db.execute, insert, (SECRET_ROWID,))
        try:
            assert held.wait(PATIENCE_S)
            feeds = len(host.feeds)
            host.hang_up()
            host.await_feed(feeds + 1)
            assert not writer.done()
            assert b"canary" not in host.heard()
        finally:
            released.set()
        writer.result()
        site.await_copy("item", "name")
        assert host.heard().count(b"canary") == 2


def test_only_an_owner_publishes_and_only_ordinary_columns(items):
    items.db.executescript("""
        create view a_view as select name from item;
        create table keyless(name primary key) without rowid;
        create table counted(id integer primary key autoincrement);
        create virtual table words using fts5(name)""")
    for table, column in (
        *(("a_view", "name"), ("keyless", "name"), ("words", "name"), ("missing", "name")),
        *(("item", "virtual"), ("item", "stored"), ("item", "missing")),
        *(("sqlite_schema", "sql"), ("sqlite_sequence", "name"), ("words_content", "c0")),
    ):
        with pytest.raises(sealite.DatabaseError):
            items.publish(table, column)
    for role in "migrate", "read-write":
        user = add_user(items, role, role)
        for command in "PUBLISH", "UNPUBLISH":
            with pytest.raises(sealite.DatabaseError) as refusal:
                send(user, command, "item", "last_canary" if command == "PUBLISH" else "name")
            assert refusal.value.sqlstate == "42501"
    assert sorted(send(user, "PUBLISHED")) == [("item", "name"), ("mark", "n")]
    with items.admin() as admin:
        assert [act.detail for act in admin.audit() if "publish" in act.act] == [
            '"item"."name"',
            '"mark"."n"',
        ]
