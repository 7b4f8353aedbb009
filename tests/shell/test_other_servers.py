"""A server whose SQL is not the shell's: more statements, fewer functions, or a hidden schema."""

from contextlib import closing

import pytest

from support import BUILD


@pytest.fixture
def server_preload():
    return BUILD / "shell" / "server_shim.so"


@pytest.fixture
def remote(servers, server_preload):
    instance, _ = servers(server_preload)
    with closing(instance.connect()) as db:
        db.executescript("create table if not exists t(x); delete from t")
    return instance


def test_a_statement_that_only_the_server_can_parse_runs(shell):
    script = ".parameter set :n 7\nAPPEND INTO t VALUES ('a;b'), (:n);\nRECALL x FROM t;"
    result = shell(input=script)
    assert (result.stdout, result.stderr, result.returncode) == ("a;b\n7\n", "", 0)


@pytest.mark.parametrize("mode", ["on", "full"])
def test_a_statement_that_has_no_plan_runs_once(remote, shell, mode):
    result = shell(input=f".eqp {mode}\nAPPEND INTO t VALUES (1) RETURNING 'done';")
    assert remote.sql("select x from t") == [(1,)]
    assert (result.stdout, result.stderr, result.returncode) == ("done\n", "", 0)


@pytest.mark.parametrize("direction", ["to stdout", "from stdin"])
def test_copy_is_refused_and_the_shell_goes_on(shell, direction):
    result = shell(input=f"copy t {direction};\nselect 'went on';")
    assert "use .import or .output" in result.stderr
    assert (result.stdout, result.returncode) == ("went on\n", 1)


def test_a_hidden_schema_stops_nothing_else(remote):
    script = ".parameter set :n 2\n.changes on\ninsert into t values (:n);\nselect x from t;"
    result = remote.shell(input=script)
    assert (result.stderr, result.returncode) == ("", 0)
    assert "2" in result.stdout.splitlines()


@pytest.mark.parametrize(
    "command", [".tables", ".schema", ".fullschema", ".dump", ".sha3sum", ".backup copy.db"]
)
def test_a_command_that_needs_the_hidden_schema_says_so_and_the_shell_goes_on(shell, command):
    result = shell(input=f"{command}\ninsert into t values (1) returning 'went on';")
    assert "prohibited" in result.stderr
    assert result.stdout.endswith("went on\n")
    assert result.returncode == 1


@pytest.mark.parametrize("version", ["current"])
def test_a_function_that_only_the_shells_sqlite_has_is_named_as_such(remote, shell):
    if remote.sql("select 1 from pragma_function_list where name = 'jsonb'"):
        pytest.skip("the server's SQLite has jsonb() too")
    result = shell("select jsonb('{}')")
    assert (
        "no such function: jsonb; the shell's SQLite has it, but not the server's" in result.stderr
    )
    assert result.returncode == 1
