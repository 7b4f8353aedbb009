"""What cannot work remotely says so, and nothing lands in a local database instead."""

import re
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from support.command import run_sealite

TABLES = "select name from sqlite_schema"


@pytest.mark.parametrize(
    "command",
    [
        ".auth on",
        ".dbconfig enable_fkey on",
        ".dbconfig defensive on",
        ".eqp trigger\ndelete from t;",
        ".expert",
        ".imposter by_x other",
        ".limit length 10",
        ".load ./extension",
        ".open --new sealite-remote",
        ".progress 10",
        ".session open main s",
        ".stats on\nselect 1;",
        ".trace stdout",
        ".vfsname",
    ],
    ids=lambda command: command.splitlines()[0],
)
def test_a_command_that_needs_more_than_sql_is_refused(remote, shell, command):
    remote.sql("create table t(x)")
    remote.sql("create index by_x on t(x)")
    remote.sql("create trigger noted after delete on t begin select 1; end")
    result = shell(input=f"select 1;\n{command}")
    # Some shells refuse .imposter themselves.
    assert re.search("cannot work on a remote database|without --unsafe-testing", result.stderr)
    assert result.returncode == 1
    assert remote.sql(TABLES) == [("t",), ("by_x",), ("noted",)]


def test_the_shells_functions_never_see_an_empty_database(remote, shell):
    remote.sql("create table t as select 'abc' as x")
    statements = [
        "insert into t values (readfile('f'));",
        "select x from t where x regexp 'b';",
        "select x from t order by x collate uint;",
        "create table made as select sha3('a');",
        "select sha3('a'), count(*) from sqlite_schema;",
        "select sha3(name) from pragma_table_list;",
        "select sha3(last_insert_rowid());",
        "insert into temp.sqlite_parameters select x, x from t;",
        "create virtual table temp.z using zipfile('a.zip');",
        '.parameter set :hash "(select sha3(x) from t)"',
    ]
    script = "\n".join([".parameter init", *statements, ".parameter list"])
    result = shell(input=script)
    assert result.stderr.count("exists only in the shell") == len(statements), result.stderr
    assert (result.stdout, result.returncode) == ("", 1)


@pytest.mark.parametrize("command", [".lint fkey-indexes", ".archive -cf a.zip ."])
def test_a_refusal_fails_the_shell_even_if_the_command_ignores_it(shell, command):
    result = shell(input=command)
    assert "exists only in the shell" in result.stdout + result.stderr
    assert result.returncode == 1


def test_a_file_reaches_a_table_through_a_parameter(remote, shell, tmp_path):
    content = bytes(range(256)) * 4096
    (tmp_path / "photo").write_bytes(content)
    steps = [".parameter set :f readfile('photo')", "create table t as select :f as x"]
    assert shell(*steps).returncode == 0
    assert remote.sql("select x from t") == [(content,)]


@pytest.mark.parametrize(
    "command", [".open local.db", ".open", ".open missing/local.db", ".connection 1"]
)
def test_no_other_database_opens(remote, shell, tmp_path, command):
    script = f"{command}\ncreate table lost(x);\nselect 'ran';\n"
    script += ".open sealite-remote\ncreate table kept(x);"
    result = shell(input=script)
    assert "this shell opens only the remote database" in result.stderr
    assert (result.stdout, result.returncode) == ("", 1)
    assert remote.sql(TABLES) == [("kept",)]
    assert not any(file.stat().st_size for file in tmp_path.iterdir())


def test_a_refused_attestation_starts_no_shell(remote, tmp_path):
    profile, work = tmp_path / "profile.toml", tmp_path / "work"
    work.mkdir()
    policy = replace(remote.load_profile().policy, mrenclave=(bytes(32),))
    remote.load_profile(policy=policy).save(profile)
    result = run_sealite("shell", "--profile", profile, input="create table t(x);", cwd=work)
    assert (result.stdout, result.returncode) == ("", 15)
    assert remote.sql(TABLES) == list(work.iterdir()) == []


def test_children_get_the_users_preloads_and_not_ours(remote):
    child = ".shell echo [$LD_PRELOAD] [$SEALITE_SHELL_DATABASE]"
    assert remote.shell(child).stdout == "[] []\n"
    assert remote.shell(child, env={"LD_PRELOAD": "libm.so.6"}).stdout == "[libm.so.6] []\n"


def test_a_failed_backup_leaves_no_file_and_spares_an_earlier_one(remote, shell, tmp_path):
    remote.sql("create table t(x)")
    script = ".backup old.db\nbegin;\n.backup old.db\n.backup new.db\nend;\n.backup nowhere old.db"
    result = shell(input=script)
    assert result.stderr.count("cannot be copied inside a transaction") == 2
    assert "unknown database" in result.stderr
    assert [file.name for file in tmp_path.iterdir()] == ["old.db"]
    with closing(sqlite3.connect(tmp_path / "old.db")) as old:
        assert old.execute(TABLES).fetchall() == [("t",)]


def test_a_failed_restore_changes_nothing(remote, shell, tmp_path):
    remote.sql("create table kept as select 1")
    with closing(sqlite3.connect(tmp_path / "foreign.db")) as source:
        source.create_collation("unheard_of", lambda a, b: 0)
        source.executescript("create table first(x); create table second(x collate unheard_of)")
    (tmp_path / "text.db").write_text("not a database, though long enough to have a header" * 9)
    result = shell(input=".restore foreign.db\n.restore text.db\n.tables")
    assert "unheard_of" in result.stderr
    assert "file is not a database" in result.stderr
    assert (result.stdout, result.returncode) == ("kept\n", 1)
    assert remote.sql("select * from kept") == [(1,)]
