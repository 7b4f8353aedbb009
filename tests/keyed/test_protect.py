"""SEALITE PROTECT is all or nothing, and audited. SEALITE PURGE leaves no old value."""

import contextlib
import sqlite3

import pytest

import sealite
from keyed.stage import Stage, rows
from sealite import _messages
from support.audit import AuditTrail
from support.columns import OTHER_KEY, cipher, protect_command
from support.differential import from_image
from support.rival import fails
from support.site import Site, full_disk

CANARY = "canary-51be02"
SMALL = """
    create table t(id integer primary key, a text, b, c text collate nocase, g as (id + 1));
    insert into t(a, b, c) values ('one', 1, 'x'), ('two', 2.0, 'y');
    create table exact(n int) strict;
    create table odd(n, sealite_value);
    create view v as select a from t;
    create virtual table f using fts5(a);
"""
LARGE = """
    create table large(a, b);
    insert into large select value, iif(value % 16, null, value) from generate_series(1, 400000);
"""
A, B = cipher("a"), cipher("b")
SAME = cipher("same", deterministic=True)


def test_a_key_with_a_collation_of_its_own_cannot_tell_rows_apart(stage):
    stage.script("create table t(a collate nocase, k, primary key(a collate binary)) without rowid")
    with pytest.raises(sealite.Error, match="another collation than its column"):
        stage.change("t", {"k": A})


def test_only_a_check_marks_a_column_as_keyed(stage):
    stage.script(f"""create table t(
        a CONSTRAINT "sealite keyed column a", b CHECK (1 or x'{A[:8].hex()}'), c)""")
    definition = stage.definition("t")
    with pytest.raises(sealite.LockedError, match="is not kept under this key"):
        stage.commands.run(protect_command(("t", definition, "a", A, None, None)))
    assert stage.definition("t") == definition


def test_unprotecting_does_not_join_the_words_around_the_mark(stage):
    stage.script("create table t(a int)")
    stage.change("t", {"a": SAME})
    stage.script(f"drop table t; {stage.definition('t')[:-1]}UNIQUE)")
    stage.change("t", {"a": None})
    assert stage.definition("t") == "CREATE TABLE t(a int UNIQUE)"


def test_each_act_is_audited_and_reported(stage):
    stage.script(SMALL)
    trail, definition = AuditTrail(stage.profile), stage.definition("t")
    reply = stage.change("t", {"a": A, "b": B})
    assert reply == [
        ("progress", "t.a", "2"),
        ("progress", "t.b", "2"),
        ("table", "t", stage.definition("t")),
    ]
    stage.change("t", {"a": SAME, "b": None})
    assert rows(stage.holder(), "select a, b from t where a = 'two'") == [("two", 2.0)]
    stage.change("t", {"a": None})
    assert stage.definition("t") == definition
    assert [(act, detail) for _, act, detail in trail.take()] == [
        ("column protect", '"t"."a"'),
        ("column protect", '"t"."b"'),
        ("column rotate", '"t"."a"'),
        ("column unprotect", '"t"."b"'),
        ("column unprotect", '"t"."a"'),
    ]


REFUSED = [
    ("t", "id", None, B, "is the rowid"),
    ("t", "g", None, B, "is generated"),
    ("t", "c", None, SAME, "has a collation"),
    ("t", "b", None, SAME, "whole REAL"),
    ("t", "b", B, None, "not kept under this key"),
    ("t", "missing", None, B, "no column"),
    ("t", "a", None, B, "keyed already"),
    ("t", "a", B, None, "not kept under this key"),
    ("t", "a", A[:8] + B[8:], None, "not made with its key"),
    ("t", "b", None, B[:-1], "malformed"),
    ("exact", "n", None, B, "STRICT"),
    ("odd", "n", None, B, "reserved"),
    ("v", "a", None, B, "is missing"),
    ("f", "a", None, B, "is missing|no ordinary table"),
    ("f_content", "c0", None, B, "no ordinary table"),
]


def test_a_failure_in_a_later_column_undoes_the_first(stage):
    stage.script(SMALL)
    definitions = dict(stage.sql("select name, sql from sqlite_schema"))
    before, trail = stage.export(), AuditTrail(stage.profile)
    first = ("t", definitions["t"], "a", None, A, "a")
    for table, column, old, new, cause in REFUSED:
        second = (table, definitions[table], column, old, new, new and "a label")
        with pytest.raises(sealite.Error, match=cause):
            stage.commands.run(protect_command(first, second))
    with pytest.raises(sealite.Error, match="has just changed"):
        stage.commands.run(protect_command(("t", "CREATE TABLE t(a)", *first[2:])))
    assert trail.take() == []
    assert stage.export() == before


def test_triggers_and_foreign_keys_do_not_act(stage):
    stage.script(
        """create table parent(k text primary key); insert into parent values ('a');
        create table child(k text references parent on update set null);
        insert into child values ('a');
        create table seen(k);
        create trigger spy after update on parent begin insert into seen values (old.k); end"""
    )
    stage.admin.set_setting("foreign_keys", "on")
    try:
        for table in "parent", "child":
            stage.protect(table, deterministic=["k"])
    finally:
        stage.admin.set_setting("foreign_keys", "off")
    assert stage.sql("select * from seen") == stage.sql("pragma foreign_key_check") == []
    assert rows(stage.holder(), "select k from child") == [("a",)]


def test_after_a_purge_no_old_value_is_in_the_export(stage):
    stage.keyless().executescript(
        f"""pragma secure_delete = off;
        create table t(id integer primary key, k text, wide);
        create index by_k on t(k);
        insert into t select value, '{CANARY}' || value, zeroblob(300) from generate_series(1, 300);
        insert into t values (0, '{CANARY}' || printf('%.9000c', 'x') || '{CANARY}', null);
        create table gone as select k from t; drop table gone;
        delete from t where id % 3 = 1;
        analyze; pragma writable_schema = on;
        create table if not exists sqlite_stat4(tbl, idx, neq, nlt, ndlt, sample);
        insert into sqlite_stat4 values ('t', 'by_k', '1 1', '0 0', '0 0', '{CANARY}')"""
    )
    stage.protect("t", deterministic=["k"])
    assert CANARY.encode() in stage.export()
    stage.commands.run("SEALITE PURGE")
    assert CANARY.encode() not in stage.export()

    [(old,)] = stage.sql("select k from t where id = 2")
    stage.protect("t", deterministic=["k"], key=OTHER_KEY)
    stage.commands.run("SEALITE PURGE")
    image = stage.export()
    assert old[8:] not in image
    assert rows(stage.holder(), "select id from t where k = ?", (f"{CANARY}2",)) == [(2,)]
    with contextlib.closing(from_image(image)) as exported:
        assert rows(exported, "pragma integrity_check") == [("ok",)]
        with pytest.raises(sqlite3.IntegrityError, match="sealite keyed column"):
            exported.execute("update t set k = 'plain'")


def protect_until(stage, act):
    """Acts at each report of progress. The first comes long before the end."""
    command = stage.command("large", {"a": A, "b": B})
    stage.commands.exchange(_messages.query(command), on_row=lambda _: act()).check()


def assert_untouched(site):
    with Stage(site.profile()) as stage:
        assert stage.definition("large") == "CREATE TABLE large(a, b)"
        assert stage.sql("select distinct typeof(a) from large") == [("integer",)]
        assert [each for each in stage.admin.audit() if "column" in each.act] == []
    assert site.layout().chain[-1].format == 1


@pytest.mark.long
def test_an_interrupted_protect_leaves_nothing(tmp_path):
    with Site(tmp_path, "alice").create() as site:
        with Stage(site.profile()) as stage:
            stage.script(LARGE)
            with fails("57014"):
                protect_until(stage, stage.commands.cancel)
            assert_untouched(site)
            with full_disk(site), fails("53100"):
                protect_until(stage, lambda: None)
            assert_untouched(site)
            acts = [site.machine.kill]
            with pytest.raises(sealite.OperationalError, match="lost"):
                protect_until(stage, lambda: acts and acts.pop()())
        assert site.machine.start(site.build) == "serving"
        assert_untouched(site)
        with Stage(site.profile()) as stage:
            reports = stage.change("large", {"a": A})
        assert len(reports) > 3
        site.machine.kill()
        site.machine.start(site.build)
        with Stage(site.profile()) as again:
            db = again.holder(pins=stage.pins.values())
            assert rows(db, "select sum(a) from large") == [(sum(range(400001)),)]
