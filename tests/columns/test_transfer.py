"""Owners' work on a database with keyed columns, with the key and without it."""

import re

import pytest

import sealite
from sealite import admin
from sealite._files import replace_file
from sealite._keyed_schema import keyed_in
from support.columns import definition_of, keyed_connection
from support.payroll import CANARY, EVERYBODY, STAFF, add_user, assert_ciphertext
from support.site import Site
from support.transfer import make_database, opened

LONG = pytest.mark.long
SEARCHABLE = """create virtual table notes using fts5(body); insert into notes values ('a fig');
    create table other(id integer primary key autoincrement); insert into other values (7);"""


@pytest.mark.parametrize("who", ["alice", pytest.param("keyless", marks=LONG)])
def test_upkeep_and_a_restore(keyed, who, tmp_path):
    stored = keyed.sql(EVERYBODY, name="keyless")
    with keyed.connect(who) as db:
        db.executescript(
            "alter table t add column more; create index i on t(more); alter table t rename to u;"
            "create table v(x); drop table v; delete from u; analyze; vacuum"
        )
        assert db.execute("pragma integrity_check").fetchall() == [("ok",)]
    for command in ["rekey"], ["verify"], ["backup", tmp_path / "backup"]:
        keyed.run(who, *command)
    keyed.machine.stop()
    machine = keyed.new_machine()
    machine.start(keyed.build, "restore")
    for name in keyed.profiles:
        keyed.run(name, "accept", "--address", machine.address, "--platform", machine.platform)
    keyed.run(who, "restore", tmp_path / "backup")
    for name in keyed.profiles:
        keyed.run(name, "accept", "--from", keyed.profiles[who])
    assert keyed.sql(EVERYBODY, name="keyless") == stored
    assert keyed.sql(EVERYBODY) == STAFF


@pytest.mark.parametrize(
    ("who", "name"),
    [
        ("alice", "copy.sql"),
        ("keyless", "copy.db"),
        pytest.param("alice", "copy.db", marks=LONG),
        pytest.param("keyless", "copy.sql", marks=LONG),
    ],
)
def test_an_export_moves_to_a_new_database(keyed, key, who, name, tmp_path):
    keyed.run(who, "export", file := tmp_path / "copy.db")
    assert CANARY not in file.read_bytes()
    with opened(file) as db:
        assert_ciphertext(stored := db.execute(EVERYBODY).fetchall())
        replace_file(tmp_path / "copy.sql", "\n".join(db.iterdump()).encode())
    with Site(tmp_path / "new", "alice").create() as new:
        new.sql("drop table t")
        if who == "alice":
            admin.copy_pins(new.profiles["alice"], keyed.profiles["alice"], [key])
        new.run("alice", "import", tmp_path / name)
        if who == "keyless":
            assert new.sql(EVERYBODY) == stored
            new.run("alice", "column", "protect", "staff.salary", "--key", key)
            new.run("alice", "column", "protect", "staff.badge", "--key", key, "--deterministic")
        assert new.sql(EVERYBODY) == STAFF


def test_only_a_true_key_binds_the_owners_of_an_imported_table(keyed, key, tmp_path):
    keyed.run("keyless", "export", file := tmp_path / "copy.db")
    with Site(tmp_path / "new", "alice").create() as new:
        new.sql("drop table t")
        new.run("alice", "import", file)
        definition = definition_of(new.profile(), "staff")
        forged = keyed_in(definition)[b"salary"].header + bytes(64)
        with pytest.raises(sealite.TamperError, match="not made with its key"):
            keyed_connection(new.profile(), ("staff", definition, {"salary": forged}))
        assert "column adopt" not in new.run("alice", "audit")
        admin.copy_pins(new.profiles["alice"], keyed.profiles["alice"], [key])
        assert new.sql(EVERYBODY) == STAFF
        assert "column adopt" in new.run("alice", "audit")


@pytest.mark.parametrize(
    "who", ["alice", pytest.param("keyless", marks=LONG), pytest.param("mia", marks=LONG)]
)
@pytest.mark.parametrize("name", ["more.db", "more.sql"])
def test_an_import_beside_keyed_columns(keyed, who, name, tmp_path):
    if who == "mia":
        add_user(keyed, "mia", "migrate")
    with opened(make_database(tmp_path / "more.db", SEARCHABLE)) as db:
        (tmp_path / "more.sql").write_text("\n".join(db.iterdump()))
    keyed.run(who, "import", tmp_path / name)
    assert keyed.sql("select * from notes('fig'), other") == [("a fig", 7)]
    assert keyed.sql(EVERYBODY) == STAFF


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("staff.csv", "name,salary,badge\nDi,6000,canary-d\n"),
        ("staff.sql", "insert into staff values (4, 'Di', 'canary-d', 6000);"),
    ],
)
def test_plain_rows_go_into_a_keyed_table_only_with_the_key(keyed, name, text, tmp_path):
    (file := tmp_path / name).write_text(text)
    assert "sealite keyed column" in keyed.run("keyless", "import", file, status=1)
    keyed.run("alice", "import", file)
    assert keyed.sql(EVERYBODY) == [*STAFF, (4, "Di", "canary-d", 6000)]

    keyed.sql("drop table staff", name="keyless")
    assert re.search("pinned|no such table", keyed.run("alice", "import", file, status=1))
    with keyed.connect("keyless") as db:
        assert db.execute("select name from sqlite_schema").fetchall() == [("t",)]
