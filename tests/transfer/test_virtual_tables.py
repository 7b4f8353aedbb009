"""Virtual tables arrive from each kind of dump and from a SQLite file, also for `migrate`."""

import re
import subprocess

import pytest

import sealite
from sealite.transfer import import_file
from support.transfer import make_database, opened
from support.users import add_user

LIBRARY = """
    create table books(id integer primary key autoincrement, title);
    insert into books values (3, 'sealed storage'), (9, 'plain text');
    create virtual table notes using fts5(body, tag unindexed, prefix = 2);
    insert into notes(rowid, body, tag) values (10, 'sealed; it''s
storage', x'00ff'), (20, 'plain storage', 1.5);
    insert into notes(notes, rank) values ('rank', 'bm25(7.0)');
    create table notes2(between_it_and_its_shadows);
    insert into notes2 values ('INSERT INTO "notes" VALUES(1)');
    create virtual table words using fts5vocab(notes, row);
    create virtual table "it is ""odd"" é" using FTS5(a);
    insert into "it is ""odd"" é"(rowid, a) values (5, 'odd');
    create virtual table about using fts5(title, content = 'books', content_rowid = id);
    insert into about(about) values ('rebuild');
    create trigger indexed after insert on books begin
        insert into about(rowid, title) values (new.id, new.title);
    end;
    create virtual table three using fts3(body);
    insert into three(docid, body) values (33, 'older storage');
    create virtual table four using fts4(body, languageid=language);
    insert into four(docid, body, language) values (44, 'alter Speicher', 2);
    create virtual table boxes using rtree(id, low, high, +label);
    insert into boxes values (1, 0.1, 10, 'near'), (7, 20, 30, 'far');
    create view found as select rowid as id from notes('storage');
    analyze;
"""
QUERIES = (
    "select type, name, sql from sqlite_master where name not like 'sqlite%' order by name",
    "select rowid, *, rank from notes('se*')",
    "select * from found",
    "select * from notes2",
    "select * from words",
    """select rowid from "it is ""odd"" é"('odd')""",
    "select rowid, title from about('plain')",
    "select docid from three where body match 'older'",
    "select docid from four where body match 'alter' and language = 2",
    "select * from boxes where low > 0",
    "select rtreecheck('boxes')",
    "select * from sqlite_sequence",
)
CONTENTLESS = """
    create virtual table bare using fts5(body, content = '');
    insert into bare(rowid, body) values (4, 'only its words');
"""
# Newer shells write this where they meet the table, and rely on an earlier writable_schema.
_SEQUENCES = b"""CREATE TABLE IF NOT EXISTS sqlite_sequence(name,seq);
PRAGMA writable_schema=OFF;"""
_CREATION = "CREATE VIRTUAL TABLE "
_ENTRY = "INSERT INTO sqlite_master(type,name,tbl_name,rootpage,sql)VALUES('table',{0},{0},0,{1});"


def python_dump(path, writes_schema):
    """As either older or newer versions of Python write it, whichever this one is."""
    with opened(path) as db:
        query = "select quote(name), quote(sql), sql from sqlite_master where sql like ?"
        forms = {
            _ENTRY.format(name, quoted): f"{sql};"
            for name, quoted, sql in db.execute(query, (f"{_CREATION}%",))
        }
        lines = [forms.get(line, line) for line in db.iterdump() if "writable_schema" not in line]
    if writes_schema:
        entries = {sql: entry for entry, sql in forms.items()}
        begin, *middle, commit = (entries.get(line, line) for line in lines)
        lines = [
            begin,
            "PRAGMA writable_schema=ON;",
            *middle,
            "PRAGMA writable_schema=OFF;",
            commit,
        ]
    return "\n".join(lines).encode()


def shell_dump(path, *first):
    command = ["sqlite3", path, *first, ".dump"]
    return subprocess.run(command, capture_output=True, check=True).stdout


FORMS = {
    "older python": lambda path: python_dump(path, writes_schema=False),
    "newer python": lambda path: python_dump(path, writes_schema=True),
    "shell": shell_dump,
    "shell, shadows first": lambda path: shell_dump(path, "vacuum"),
    "newer shell": lambda path: shell_dump(path).replace(
        b"PRAGMA writable_schema=OFF;", _SEQUENCES
    ),
    "file": lambda path: path.read_bytes(),
}


@pytest.fixture(scope="module")
def runtime():
    return "native"


@pytest.fixture(scope="module")
def profiles(shared_instance):
    return {role: add_user(shared_instance, f"an {role}", role) for role in ("owner", "migrate")}


@pytest.fixture
def load(server, profiles, tmp_path):
    def run(content, role):
        (path := tmp_path / "input.sql").write_bytes(content)
        return import_file(profiles[role], path)

    return run


@pytest.mark.parametrize("role", ["owner", "migrate"])
@pytest.mark.parametrize("form", FORMS)
def test_they_answer_as_in_the_source(server, load, tmp_path, form, role):
    source = make_database(tmp_path / "library.db", LIBRARY)
    notes = load(FORMS[form](source), role).notes
    assert ["about was indexed anew" in note for note in notes] == [True] * (role == "migrate")
    with opened(source) as original, server.connect() as db:
        for query in QUERIES:
            assert db.execute(query).fetchall() == original.execute(query).fetchall() != []
        for table in "notes", "about", "three", "four":
            db.execute(f"insert into {table}({table}) values ('integrity-check')")
        db.execute("insert into books(title) values ('new')")
        assert db.execute("select rowid from about('new')").fetchall() == [(10,)]
    db.close()


@pytest.mark.parametrize("form", ["older python", "newer python", "shell", "file"])
def test_an_index_without_its_text_takes_an_owner(server, load, tmp_path, form):
    content = FORMS[form](make_database(tmp_path / "bare.db", CONTENTLESS))
    with pytest.raises(sealite.NotSupportedError, match=r"bare keeps no text.*only an owner"):
        load(content, "migrate")
    assert server.sql("select * from sqlite_schema") == []
    load(content, "owner")
    assert server.sql("select rowid from bare('words')") == [(4,)]


@pytest.mark.parametrize("role", ["owner", "migrate"])
def test_a_dump_that_was_filtered_to_the_table_alone_keeps_its_rows(server, load, tmp_path, role):
    script = "create virtual table a using fts5(b); insert into a values ('kept')"
    dump = FORMS["newer python"](make_database(tmp_path / "a.db", script))
    load(re.sub(rb"(?m)^.*['\"]a_\w+['\"].*\n", b"", dump), role)
    assert server.sql("select * from a('kept')") == [("kept",)]


@pytest.mark.parametrize("role", ["owner", "migrate"])
def test_a_script_that_is_no_dump_runs_as_written(server, load, role):
    script = b"""
        CREATE TABLE a_content(b);
        CREATE VIRTUAL TABLE a USING fts5(b, content=a_content);
        INSERT INTO "a" VALUES('indexed');
    """
    load(script, role)
    assert server.sql("select rowid from a('indexed')") == [(1,)]


@pytest.mark.parametrize("role", ["owner", "migrate"])
def test_a_fault_among_the_shadow_tables_is_placed(server, load, tmp_path, role):
    dump = FORMS["older python"](make_database(tmp_path / "library.db", LIBRARY))
    line = dump.count(b"\n", 0, dump.index(b"'version',")) + 1
    with pytest.raises(sealite.DatabaseError, match=f"input.sql: line {line}"):
        load(dump.replace(b"'version',", b"'version',,"), role)
    assert server.sql("select * from sqlite_schema") == []
