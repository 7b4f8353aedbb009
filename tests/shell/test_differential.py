"""The same input gives the same output and exit status as on a plain database."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from support import CHECKOUT

FOLDER = Path(__file__).with_name("scenarios")
SCENARIOS = sorted(FOLDER.glob("*.sql"))
# What these print depends on the version and the build options of the SQLite that runs them.
ENGINE_SPECIFIC = ("bytecode", "statistics")


@pytest.fixture(params=["system", "current", "current-on-both"])
def version(request):
    return request.param


def outcome(result):
    output = re.sub(r"(?m)^Run Time: real [\d.]+ .*", "Run Time", result.stdout)
    # EXPLAIN shows the schema's cookie, which counts the changes that earlier tests made.
    output = re.sub(r"(?m)(Transaction +\d+ +\d+) .*", r"\1", output)
    return output.splitlines(), result.stderr.splitlines(), result.returncode


@pytest.fixture
def compare(shell, tmp_path):
    def run_both(*arguments, script=""):
        here = tmp_path / "plain"
        here.mkdir(exist_ok=True)
        (here / "plain.db").touch()
        plain = subprocess.run(
            ["sqlite3", "plain.db", *arguments],
            input=script,
            cwd=here,
            capture_output=True,
            encoding="utf-8",
            errors="backslashreplace",
            check=False,
        )
        assert plain.stdout or plain.stderr
        assert outcome(shell(*arguments, input=script)) == outcome(plain)
        assert not (tmp_path / "sealite-remote").exists()

    return run_both


@pytest.mark.every_mode
@pytest.mark.parametrize("name", [p.stem for p in SCENARIOS if p.stem not in ENGINE_SPECIFIC])
def test_script(compare, name):
    compare(script=(FOLDER / f"{name}.sql").read_text(encoding="utf-8"))


@pytest.mark.parametrize("version", ["system", "current-on-both"])
@pytest.mark.parametrize("name", ENGINE_SPECIFIC)
def test_script_with_one_sqlite_on_both_sides(compare, name, version):
    if version == "system" and os.environ.get("SQLITE_PREFIX"):
        pytest.skip("the server does not have the system's SQLite")
    compare("select sqlite_version()")
    compare(script=(FOLDER / f"{name}.sql").read_text(encoding="utf-8"))


@pytest.mark.parametrize("version", ["system"])
def test_the_scenarios_use_every_command_that_the_manual_promises():
    manual = (CHECKOUT / "docs/guide/shell.md").read_text()
    promised = re.findall(r"`(\.\w+)`", manual.partition("## What works\n\n")[2].split("\n\n")[0])
    used = {word for path in SCENARIOS for word in path.read_text(encoding="utf-8").split()}
    assert ".dump" in promised
    assert set(promised) <= used


@pytest.mark.parametrize("version", ["current"])
def test_statistics_pass_between_two_versions_of_sqlite(remote, shell, tmp_path):
    fill = "create table t(a unique); insert into t values (1), (2); analyze"
    subprocess.run(["sqlite3", tmp_path / "local.db", fill], check=True)
    read = '.shell sqlite3 back.db "select * from sqlite_stat1"'
    result = shell(".restore local.db", ".backup back.db", read)
    assert (result.stdout, result.stderr) == ("t|sqlite_autoindex_t_1|2 1\n", "")


@pytest.mark.parametrize(
    "arguments",
    [
        ["-header", "-csv", "select 1 as a, 'b,c'", ".timer on", "select 2"],
        ["create table t(x unique)", "insert into t values (1), (1)", "select 'not reached'"],
        ["-readonly", "select 1", "create table t(x)"],
        ["-safe", "select 1", "select readfile('plain.db')"],
        ["-safe", "attach ':memory:' as side"],
        ["other.db", "create table t(x)"],
        ["select 1", ".exit 7"],
    ],
    ids=" ".join,
)
@pytest.mark.parametrize("version", ["system", "current"])
def test_arguments(compare, arguments):
    compare(*arguments)
