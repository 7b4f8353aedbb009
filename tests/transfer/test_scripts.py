import re
import subprocess
from pathlib import Path

import pytest

import sealite
from sealite.transfer import import_file
from support.transfer import contents, make_database, opened

SHOP = Path(__file__).with_name("shop.sql").read_text()


@pytest.fixture(scope="module")
def runtime():
    return "native"


@pytest.fixture
def load(server, tmp_path):
    def run(script, **options):
        path = tmp_path / "my script.sql"
        path.write_bytes(script if isinstance(script, bytes) else script.encode())
        return import_file(server.profile, path, **options)

    return run


def dump(path):
    return subprocess.run(["sqlite3", path, ".dump"], capture_output=True, check=True).stdout


def by_the_shell(path, script):
    stock = ["sqlite3", "-bail", "-cmd", "pragma synchronous = off", path]
    subprocess.run(stock, input=script, check=True)
    return contents(path)


def test_a_dump_loads_as_in_the_stock_shell(server, load, served, tmp_path):
    script = dump(make_database(tmp_path / "shop.db", SHOP))
    assert load(script).notes == []
    assert served() == by_the_shell(tmp_path / "again.db", script)
    assert server.sql("select rowid from notes('sealed')") == [(10,)]


def test_chinook(load, served, shared_data, tmp_path):
    script = (shared_data / "chinook" / "Chinook_Sqlite.sql").read_bytes()
    assert load(script).rows == 15607
    assert served() == by_the_shell(tmp_path / "chinook.db", script)


@pytest.mark.parametrize(
    ("encoding", "newline", "option"),
    [
        ("utf-8", "\n", None),
        ("utf-8", "\r", None),
        ("utf-8-sig", "\r\n", None),
        ("utf-8-sig", "\n", "utf-8"),
        ("utf-16", "\r\n", None),
        ("cp1252", "\r\n", "windows-1252"),
    ],
    ids=repr,
)
def test_a_script_as_editors_save_it(load, served, tmp_path, encoding, newline, option):
    load(SHOP.replace("\n", newline).encode(encoding), encoding=option)
    assert served() == contents(make_database(tmp_path / "shop.db", SHOP))


def test_a_line_end_that_is_not_the_file_s_own_is_data(server, load, tmp_path):
    with opened(tmp_path / "a.db") as db:
        db.executescript("create table t(v); insert into t values ('a\r\nb\rc')")
        load("\n".join(db.iterdump()))
    assert server.sql("select * from t") == [("a\r\nb\rc",)]


def test_statements_across_blocks(server, load):
    value = "x;'\n-- /*" * 40_000
    quoted = value.replace("'", "''")
    rows = "insert into t values (1); /* ;\n' */ insert into t values (2 - -1); -- ;'\n" * 3000
    load(f"create table t(v);;\n{rows}insert into t values ('{quoted}') -- no semicolon")
    assert server.sql("select count(*), sum(v), max(v) from t") == [(6001, 12000, value)]


def test_the_escapes_of_newer_shells(server, load):
    load(
        "create table t(a, b);\n"
        r"insert into t values (unistr('it''s\u000a\\u000a\u0000!'), 'unistr(''\u000a'')');"
    )
    assert server.sql("select * from t") == [("it's\n\\u000a\0!", r"unistr('\u000a')")]


def test_a_dump_leaves_the_sequences_of_other_tables(server, load, tmp_path):
    load("create table mine(id integer primary key autoincrement); insert into mine values (77);")
    load(dump(make_database(tmp_path / "shop.db", SHOP)))
    assert server.sql("select * from sqlite_sequence") == [("mine", 77), ("customer", 5)]


def test_a_dump_whose_autoincrement_table_was_dropped(server, load):
    load("BEGIN;\nCREATE TABLE kept(v);\nDELETE FROM sqlite_sequence;\nCOMMIT;\n")
    assert server.sql("select name from sqlite_schema") == [("kept",)]


def test_a_dump_cannot_give_a_virtual_table_a_name_that_is_taken(server, load, served, tmp_path):
    server.sql("create table boxes(v)")
    before = served()
    with pytest.raises(sealite.DatabaseError, match=r"name may be taken.*boxes"):
        load(dump(make_database(tmp_path / "shop.db", SHOP)))
    assert served() == before


def test_pragmas_that_a_transaction_would_defeat(server, load):
    report = load(
        """pragma journal_mode = wal;
        pragma foreign_keys = on;
        create table parent(id integer primary key);
        create table child(id references parent on delete cascade);
        begin; insert into parent values (1); insert into child values (1); end transaction;
        savepoint s; drop table child; rollback to s; release s;
        delete from parent;
        vacuum;"""
    )
    assert server.sql("select * from child") == []
    assert [re.search(r"line \d: skipped [^,]*", note)[0] for note in report.notes] == [
        "line 1: skipped PRAGMA journal_mode",
        "line 8: skipped VACUUM",
    ]


@pytest.mark.parametrize(
    ("ending", "complaint"),
    [
        (b"insert into t values (1);", "line 5: UNIQUE constraint failed"),
        (b"insert or rollback into t values (1); create table u(v);", "line 5: UNIQUE"),
        (b"/*\n*/ selekt;", 'line 6: near "selekt": syntax error'),
        (b"begin;\ninsert into t values (2);", "line 5 has a BEGIN without a COMMIT"),
        (b"begin;\nbegin;", "line 6 has a BEGIN, but that of line 5 has no COMMIT"),
        (b"begin;\nROLLBACK; -- due to errors", "line 6 has a ROLLBACK"),
        (b"commit\ninsert into t values (2);", "line 5 has a syntax error"),
        (b"vacuum into 'copy.db';", "line 5 has a syntax error"),
        (b"insert into t values ('cut", "line 5 begins a statement or a comment that never ends"),
        (b"/* cut\ninsert into t values (2);", "line 5 begins a statement or a comment"),
        (b"create trigger r after insert on t begin select 1;", "line 5 begins a statement"),
        (b".mode csv\n", "line 5 is a command of the shell"),
        (b"copy t from stdin;", "line 5 has PostgreSQL's COPY"),
        (b"\nselect 'Zo\xeb';", "line 6 is not text in utf-8.* --encoding windows-1252"),
    ],
)
def test_a_failure_names_its_line_and_undoes_the_script_s_commits(server, load, ending, complaint):
    start = b"begin;\ncreate table t(v unique);\ninsert into t values (1);\ncommit;\n"
    with pytest.raises(sealite.DatabaseError, match=f"my script.sql: {complaint}"):
        load(start + ending)
    assert server.sql("select * from sqlite_schema") == []


def test_foreign_keys_that_cannot_be_turned_off_stop_the_script(load):
    with pytest.raises(sealite.DataError, match="line 3 turns foreign keys off"):
        load("pragma foreign_keys = on;\ncreate table t(v);\npragma foreign_keys = off;")


def test_a_failure_far_down(server, load):
    rows = "".join(f"insert into t\nvalues ({number});\n" for number in range(10_000))
    with pytest.raises(sealite.IntegrityError, match="line 20002: UNIQUE"):
        load(f"create table t(v unique);\n{rows}{rows}")
    assert server.sql("select * from sqlite_schema") == []
