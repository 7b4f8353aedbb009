import contextlib
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest

import sealite
from sealite.admin import Admin
from sealite.transfer import import_file
from support.transfer import contents, make_database, opened
from support.users import add_user

SHOP = Path(__file__).with_name("shop.sql").read_text()
MANY = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 3000)"


@pytest.fixture
def source(tmp_path):
    (tmp_path / "my files?").mkdir()
    return tmp_path / "my files?" / "shop #1.db"


def files_in(directory):
    return {file.name: file.read_bytes() for file in directory.iterdir()}


@pytest.mark.parametrize(
    "setting",
    [
        "page_size = 512",
        "page_size = 65536",
        "encoding = 'UTF-16le'",
        "encoding = 'UTF-16be'",
        "auto_vacuum = full",
        "journal_mode = wal",
        "journal_mode = persist",
    ],
)
def test_everything_arrives_and_the_source_is_untouched(server, served, source, setting):
    make_database(source, f"pragma {setting}; {SHOP}")
    before = files_in(source.parent)
    assert import_file(server.profile, source).notes == []
    assert files_in(source.parent) == before
    assert served() == contents(source)


@pytest.mark.parametrize("role", ["owner", "migrate"])
def test_enforced_foreign_keys_do_not_act_during_the_load(server, served, source, role):
    make_database(
        source,
        "create table child(x references parent); create table parent(id integer primary key);"
        "insert into parent values (1); insert into child values (1)",
    )
    with Admin(server.profile) as admin:
        admin.set_setting("foreign_keys", "on")
        try:
            import_file(add_user(server, "loader", role), source)
        finally:
            admin.set_setting("foreign_keys", "off")
    assert served() == contents(source)


def test_what_arrived_works_on_a_connection_that_was_open(server, source):
    make_database(source, SHOP)
    with contextlib.closing(server.connect(isolation_level=None)) as db:
        assert db.execute("select * from sqlite_schema").fetchall() == []
        import_file(server.profile, source)
        assert db.execute("select rowid from notes('sealed')").fetchall() == [(10,)]
        assert db.execute("select id from boxes where low > 15").fetchall() == [(2,)]
        db.execute("insert into notes(notes) values ('integrity-check')")
        assert db.execute("insert into customer(name) values ('new')").lastrowid == 6
        assert db.execute("select * from audit").fetchall() == [("added; new",)]
        assert db.execute("pragma foreign_key_check").fetchall() == []


def test_values_and_rowids_are_exact(server, served, source):
    make_database(
        source,
        f"""create table t(v);
        insert into t(rowid, v) values (-3, cast(x'ff00c328' as text)), (0, 'a' || char(0) || 'b'),
            (7, x''), (8, ''), (9, 9e999), (10, -0.0), (11, 0.1 + 0.2), (12, 5e-324), (13, 1.0),
            (14, randomblob(700000)), (99, null);
        create table shadowed(rowid, "OID");
        insert into shadowed(_rowid_, rowid, oid) values (50, 1, 2);
        create table descending(id integer primary key desc);
        insert into descending(rowid, id) values (5, 1);
        create table orphan(parent references t(v), n unique on conflict ignore);
        {MANY} insert into orphan(rowid, parent, n) select 3 * i, 'none', i from n;""",
    )
    progress = []
    report = import_file(server.profile, source, on_progress=lambda *step: progress.append(step))
    assert served() == contents(source)
    assert report.rows == 3013
    assert progress == sorted(progress)
    assert progress[0][0] < progress[-1][0] == progress[-1][1] == source.stat().st_size


@pytest.mark.parametrize("parts", [("-wal",), ("-wal", "-shm")], ids="".join)
@pytest.mark.parametrize("mode", [0o755, 0o555], ids=oct)
def test_a_pending_wal_is_read(server, source, tmp_path, parts, mode):
    with opened(tmp_path / "live.db") as live:
        live.executescript("pragma journal_mode = wal; create table t(v); insert into t values (1)")
        for suffix in ("", *parts):
            shutil.copy(tmp_path / f"live.db{suffix}", f"{source}{suffix}")
    before = files_in(source.parent)
    source.parent.chmod(mode)
    import_file(server.profile, source)
    source.parent.chmod(0o755)
    assert files_in(source.parent) == before
    assert server.sql("select * from t") == [(1,)]


def test_a_hot_journal_is_rolled_back_in_a_copy(server, source, tmp_path):
    make_database(
        tmp_path / "live.db", f"create table t(v); {MANY} insert into t select 'old' || i from n"
    )
    with opened(tmp_path / "live.db") as live:
        live.executescript("pragma cache_size = 1; begin; update t set v = 'new' || zeroblob(99)")
        for suffix in "", "-journal":
            shutil.copy(tmp_path / f"live.db{suffix}", f"{source}{suffix}")
    before = files_in(source.parent)
    assert b"new" in before[source.name]
    import_file(server.profile, source)
    assert files_in(source.parent) == before
    assert server.sql("select count(*), sum(v like 'old%') from t") == [(3000, 3000)]


def test_a_database_in_use_gives_one_snapshot(server, source):
    def run(sql):
        print(f"{sql}; select 'done';", file=live.stdin, flush=True)
        assert "done\n" in live.stdout

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["sqlite3", "-bail", source], **pipes) as live:
        run("pragma journal_mode = wal; create table a as select 1; create table b as select 1 v")
        import_file(server.profile, source, on_progress=lambda *_: run("update b set v = v + 1"))
    assert server.sql("select * from a, b") == [(1, 1)]


def test_a_change_to_a_file_read_without_locks_is_noticed(server, source):
    make_database(source, "pragma journal_mode = wal; create table t(v); insert into t values (1)")

    def write(*_):
        make_database(source, "insert into t values (zeroblob(9000))")

    with pytest.raises(sealite.OperationalError, match="while it was being read"):
        import_file(server.profile, source, on_progress=write)
    assert server.sql("select * from sqlite_schema") == []


def test_beside_other_tables(server, source):
    server.sql("create table mine(id integer primary key autoincrement)")
    server.sql("insert into mine values (77)")
    server.sql("pragma user_version = 3")
    import_file(server.profile, make_database(source, f"{SHOP}; pragma user_version = 0"))
    assert server.sql("select * from sqlite_sequence") == [("mine", 77), ("customer", 5)]
    assert server.sql("pragma user_version") == [(3,)]


@pytest.mark.parametrize(
    ("present", "complaint"),
    [
        ("create table CUSTOMER(v)", "already has the name of table customer"),
        ("create view notes as select 1", "already has the name of virtual table notes"),
        ("create table by_name(v)", "already has the name of index by_name"),
        ("pragma user_version = 3", "its user_version is 42, and the database's is 3"),
    ],
)
def test_a_clash_changes_nothing(server, served, source, present, complaint):
    server.sql(present)
    before = served()
    with pytest.raises(sealite.OperationalError, match=complaint):
        import_file(server.profile, make_database(source, SHOP))
    assert served() == before


def test_a_late_failure_names_its_object_and_changes_nothing(server, source):
    with opened(source) as db:
        db.create_collation("local", lambda a, b: 0)
        db.executescript(f"{SHOP}; create index late on audit(what collate local)")
    with pytest.raises(sealite.OperationalError, match=r"index late: no such collation"):
        import_file(server.profile, source)
    assert server.sql("select * from sqlite_schema") == []


def test_a_virtual_table_of_an_unknown_module_is_kept(server, served, source):
    make_database(
        source,
        "pragma writable_schema = on; insert into sqlite_master values "
        "('table', 'v', 'v', 0, 'CREATE VIRTUAL TABLE v USING absent(a)')",
    )
    [note] = import_file(server.profile, source).notes
    assert "virtual table v is kept" in note
    assert "no such module: absent" in note
    assert served() == contents(source)


def test_a_damaged_file_is_named(server, source):
    make_database(source, f"create table t(v); {MANY} insert into t select zeroblob(99) from n")
    source.write_bytes(source.read_bytes()[:100_000])
    with pytest.raises(sqlite3.DataError, match=r"cannot read .*shop #1.db: .*malformed"):
        import_file(server.profile, source)
