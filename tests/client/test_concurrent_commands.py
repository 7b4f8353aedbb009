"""The profile's `concurrent`, and PGOPTIONS, in the commands."""

import contextlib
import shlex

import pytest

from support.command import run_sealite
from support.conflicts import BUMP, READ, SCHEMA, WRITE, counts
from support.instance import Instance

# The shell passes its pin on to the programs that it starts, and psql does too.
RIVAL = f"PGOPTIONS='-c sealite.busy_timeout_ms=0' psql -Xqc {shlex.quote(BUMP)}"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Instance(tmp_path_factory.mktemp("concurrent") / "instance").start() as started:
        yield started


@pytest.fixture
def other(server):
    with contextlib.closing(server.connect(isolation_level=None)) as db:
        db.executescript(SCHEMA)
        yield db


@pytest.fixture
def run(server, tmp_path):
    def run(command, *arguments, concurrent=True, **options):
        profile = tmp_path / "profile.toml"
        server.load_profile(concurrent=concurrent).save(profile)
        return run_sealite(command, "--profile", profile, *arguments, **options)

    return run


@pytest.mark.parametrize(
    ("in_profile", "options", "expected"),
    [
        (True, "", (1, 0)),
        (False, "-c sealite.concurrent=1", (1, 0)),
        (True, "-c sealite.concurrent=0", (0, 1)),
    ],
)
def test_exec(run, other, in_profile, options, expected):
    script = f"begin; {WRITE}; {READ};\n\\! {RIVAL}\ncommit;\n"
    env = {"PGOPTIONS": options}
    done = run("exec", "--", "psql", "-X", concurrent=in_profile, input=script, env=env)
    assert "database is locked" in done.stderr
    assert counts(other) == expected


@pytest.mark.parametrize(("in_profile", "begin"), [(True, "begin"), (False, "begin concurrent")])
def test_the_shell_commits_nothing_of_a_conflict(run, other, tmp_path, in_profile, begin):
    (tmp_path / "rival").write_text(RIVAL)
    script = f"{begin}; {WRITE}; {READ};\n.shell sh rival\ncommit;\n{WRITE};\nrollback;\n{BUMP};\n"
    done = run("shell", concurrent=in_profile, input=script, cwd=tmp_path)
    assert done.returncode == 1
    assert "database is locked" in done.stderr
    assert counts(other) == (2, 0)


def test_the_shells_import_has_the_turn(run, other, tmp_path):
    # The second row is longer than a pipe holds, so the rival runs after the first was inserted.
    rows = f"echo x,1; head -c 200000 /dev/zero | tr '\\0' y; {RIVAL}; echo ,2"
    (tmp_path / "rows").write_text(rows)
    done = run("shell", ".import --csv '|sh rows' counts", cwd=tmp_path)
    assert "database is locked" in done.stderr
    assert counts(other) == (0, 0, 1, 2)


def test_import_takes_a_script_that_begins_concurrent(run, other, tmp_path):
    (tmp_path / "script.sql").write_text(f"BEGIN CONCURRENT TRANSACTION; {WRITE}; COMMIT;")
    done = run("import", tmp_path / "script.sql")
    assert (done.returncode, counts(other)) == (0, (0, 1)), done.stderr


def test_a_development_instance_keeps_the_setting(server):
    server.load_profile(concurrent=True).save(server.profile)
    assert server.restart().load_profile().concurrent
