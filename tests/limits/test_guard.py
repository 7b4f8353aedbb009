"""A script that carries on after a limit must commit what it would have without one, or nothing."""

import os
import pty
import subprocess

import pytest

from sealite import _messages
from support.command import PATIENCE_S, SEALITE, run_sealite
from support.limited import Limited
from support.raw_client import GUARDED, RawClient

STATEMENTS = 20
PADDING = "x" * 70_000
GREEDY_READ = "select length(group_concat(printf('%1000d', value))) from t, generate_series(1, 2e4)"
DEBIT, CREDIT = "update t set n = n - 1 where id = 1", "update t set n = n + 1 where id = 2"
LONG_CREDIT = f"{CREDIT} and '{PADDING}' != ''"


@pytest.fixture(scope="module")
def instance(tmp_path_factory):
    with Limited(tmp_path_factory.mktemp("guard") / "instance") as instance:
        instance.limit(session_memory="8MiB", message_size="64KiB", prepared_statements=STATEMENTS)
        instance.sql("create table t(id integer primary key, n)")
        yield instance


@pytest.fixture
def server(instance):
    instance.sql("replace into t values (1, 0), (2, 0)")
    return instance


def numbers(server):
    return [n for (n,) in server.sql("select n from t")]


def carry_on(server, script, extended):
    with RawClient(server.load_profile(), GUARDED) as client:
        for sql in script:
            if extended:
                steps = _messages.parse(b"", sql), _messages.bind(b"", b""), _messages.execute(b"")
                client.exchange(b"".join(steps) + _messages.SYNC)
            else:
                client.ask(sql)


@pytest.mark.parametrize("extended", [False, True])
@pytest.mark.parametrize(
    "script",
    [
        ["savepoint s", GREEDY_READ, DEBIT, LONG_CREDIT, "release s"],
        ["savepoint s", GREEDY_READ, DEBIT, "rollback"],
        ["savepoint s", GREEDY_READ, "savepoint u", "release u", DEBIT, "rollback"],
        ["savepoint s", "savepoint u", GREEDY_READ, "release u", DEBIT, "rollback"],
        [
            *("begin", DEBIT, "savepoint s", LONG_CREDIT, "release s"),
            *("savepoint s", "rollback to s", "commit"),
        ],
        [
            *("begin", DEBIT, "savepoint s", CREDIT, f"savepoint s /* {PADDING} */"),
            *("rollback to s", "commit"),
        ],
        [f"/* {PADDING} */ begin", DEBIT, "rollback"],
        [f"begin /* {PADDING} */", DEBIT, "rollback"],
        [f"/* {'x' * 247} */ begin /* {PADDING} */", DEBIT, "rollback"],
    ],
    ids=lambda script: "; ".join(sql[:12] for sql in script),
)
def test_nothing_of_the_transaction_is_committed(server, script, extended):
    carry_on(server, [*script, "rollback", "update t set n = n + 10"], extended)
    assert numbers(server) == [10, 10]


def test_a_rollback_that_did_not_run_leaves_nothing_to_commit(server):
    with RawClient(server.load_profile(), GUARDED) as client:
        for n in range(STATEMENTS):
            client.exchange(_messages.parse(b"s%d" % n, "select 1") + _messages.SYNC).check()
        client.ask(f"begin; {DEBIT}").check()
        assert client.exchange(_messages.parse(b"more", "rollback") + _messages.SYNC).error
        assert client.ask("commit").error
    assert numbers(server) == [0, 0]


@pytest.mark.parametrize("extended", [False, True])
@pytest.mark.parametrize(
    "script",
    [
        [LONG_CREDIT, DEBIT],
        ["begin", DEBIT, "savepoint s", CREDIT, LONG_CREDIT, "rollback to s", "commit"],
        ["savepoint s", GREEDY_READ, "release s", DEBIT],
    ],
    ids=["alone", "undone", "read only"],
)
def test_what_stands_apart_from_the_failure_is_committed(server, script, extended):
    carry_on(server, script, extended)
    assert numbers(server) == [-1, 0]


@pytest.mark.parametrize(
    "pieces",
    [[LONG_CREDIT, DEBIT], [DEBIT, LONG_CREDIT, DEBIT], [DEBIT, "selekt 1", DEBIT]],
    ids=["first", "middle", "mistyped"],
)
def test_psql_neither_stores_nor_runs_the_rest_of_a_trigger(server, pieces):
    script = f"create trigger g after delete on t begin {'; '.join(pieces)}; end; {CREDIT};"
    assert "ERROR" in server.exec("psql", "-X", input=script).stderr
    assert server.sql("select name from sqlite_schema where type = 'trigger'") == []
    assert numbers(server) == [0, 1]


def test_psql_commits_no_part_of_a_transaction_whose_begin_was_skipped(server):
    script = f"""create trigger g after delete on t begin selekt 1; selekt 2;
        begin; {DEBIT}; end; {CREDIT}; commit;"""
    server.exec("psql", "-X", input=script)
    assert numbers(server) == [0, 0]


def test_psql_goes_on_after_a_statement_that_found_no_memory(make_instance):
    server = make_instance().start("--limit=session_memory=2MiB")
    result = server.exec("psql", "-X", "-At", input=f"select '{PADDING * 60}'; select 'next';")
    assert ("session_memory" in result.stderr, result.stdout) == (True, "next\n")


@pytest.mark.parametrize(
    "script",
    [
        f"begin;\n{DEBIT};\nselect zeroblob(2e9); {CREDIT};\ncommit;",
        f"select '{PADDING}'; begin;\n{DEBIT};\nrollback;",
        f'.parameter set @n 1\n.parameter set @n "({GREEDY_READ})"\nupdate t set n = @n;',
        f"begin; savepoint s; {DEBIT}; savepoint s;\n{LONG_CREDIT}; release s;\n"
        "rollback to s; commit;",
    ],
    ids=["a write", "a beginning", "a parameter", "a release"],
)
def test_the_shell_does_not_go_on_without_what_it_has_dropped(server, script):
    result = run_sealite("shell", "--profile", server.profile, input=script)
    assert (result.returncode, numbers(server)) == (1, [0, 0])


def test_on_a_terminal_that_lasts_until_the_next_prompt(server, tmp_path):
    (file := tmp_path / "script.sql").write_text(
        f"begin;\n{DEBIT};\nselect zeroblob(2e9); {CREDIT};\ncommit;\n"
    )
    typist, terminal = pty.openpty()
    os.write(typist, f".read {file}\nrollback; update t set n = n + 10;\n.quit\n".encode())
    command = SEALITE, "shell", "--profile", server.profile
    subprocess.run(command, stdin=terminal, capture_output=True, timeout=PATIENCE_S, check=False)
    os.close(typist)
    os.close(terminal)
    assert numbers(server) == [10, 10]


def test_psql_recovers_from_a_long_statement_that_starts_with_a_comment(server):
    script = f"/* {PADDING[:300]} */ {LONG_CREDIT}; rollback; {DEBIT};"
    server.exec("psql", "-X", input=script)
    assert numbers(server) == [-1, 0]


def test_the_shell_tells_of_a_limit_that_a_command_ignores(make_instance):
    server = make_instance().start("--limit=value_size=64KiB")
    server.sql("create table t as select zeroblob(100000) large")
    result = run_sealite("shell", "--profile", server.profile, input=".dump")
    assert (result.returncode, "value_size" in result.stderr) == (1, True)


@pytest.mark.parametrize("then", [[CREDIT], []], ids=["goes on", "returns"])
def test_transact_fails_if_its_function_hides_a_rollback(server, then):
    def work(db):
        db.execute(DEBIT)
        with pytest.raises(db.OperationalError, match="session_memory"):
            db.execute(GREEDY_READ).fetchall()
        with pytest.raises(db.Error):
            db.transact(lambda _: None)
        for sql in then:
            db.execute(sql)

    db = server.session()
    with pytest.raises(db.OperationalError, match="rolled back"):
        db.transact(work)
    assert numbers(server) == [0, 0]
    db.transact(lambda db: db.execute(CREDIT))
    assert numbers(server) == [0, 1]
