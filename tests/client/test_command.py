"""The `sealite` command: usage, `exec`, `verify`, and what `shell` checks before it runs."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import termios
from pathlib import Path

import pytest

import sealite
from sealite_command import main
from support import SEALITE
from support.command import run_sealite
from support.instance import Instance


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Instance(tmp_path_factory.mktemp("command") / "an instance").start() as instance:
        yield instance


def python(code):
    return sys.executable, "-c", code


def test_every_command_has_an_example_in_its_help(capsys, monkeypatch):
    def help_of(*command):
        """The subcommands that argparse lists, and the examples."""
        monkeypatch.setattr(sys, "argv", ["sealite", *command, "--help"])
        with pytest.raises(SystemExit, match=r"^0$"):
            main()
        text, _, examples = capsys.readouterr().out.partition("\nexample")
        return re.findall(r"(?m)^    ([a-z][\w-]*)", text), examples

    monkeypatch.setenv("COLUMNS", "100")
    commands, examples = help_of()
    assert {"attest", "dev", "shell", "verify"} <= set(commands)
    assert "  sealite " in examples
    assert [name for name in commands if f"sealite {name}" not in help_of(name)[1]] == []


def test_version():
    assert run_sealite("--version").stdout == f"sealite {sealite.__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        ([], 2, "COMMAND"),
        (["verify"], 2, "SEALITE_PROFILE"),
        (["verify", "--quickly"], 2, "--quickly"),
        (["exec", "--"], 2, "no program"),
        (["verify", "--profile", "absent.toml"], 1, "cannot read the profile absent.toml"),
        (["--profile", "absent.toml", "shell"], 1, "cannot read the profile absent.toml"),
    ],
)
def test_wrong_usage(tmp_path, arguments, status, complaint):
    result = run_sealite(*arguments, cwd=tmp_path)
    assert result.returncode == status
    assert complaint in result.stderr
    assert "Traceback" not in result.stderr


def test_exec_lets_a_stock_driver_connect(served):
    code = "import psycopg; print(psycopg.connect().execute('select 6 * 7').fetchone()[0])"
    result = run_sealite("exec", "--", *python(code), env={"SEALITE_PROFILE": served.profile})
    assert (result.returncode, result.stdout) == (0, "42\n"), result.stderr


def test_exec_drops_settings_that_could_redirect_or_weaken(served):
    inherited = {"PGSERVICE": "x", "PGHOSTADDR": "x", "PGSSLMODE": "disable", "PGAPPNAME": "mine"}
    code = "import json, os; print(json.dumps(dict(os.environ)))"
    seen = json.loads(served.exec(*python(code), env=inherited).stdout)
    assert not {"PGSERVICE", "PGHOSTADDR"} & seen.keys()
    assert (seen["PGSSLMODE"], seen["PGAPPNAME"]) == ("verify-ca", "mine")
    assert not Path(seen["PGSSLROOTCERT"]).parent.exists()


def test_exec_pins_the_attested_certificate(served, native_instance):
    code = f"import psycopg; psycopg.connect(port={native_instance.load_profile().port})"
    assert "certificate verify failed" in served.exec(*python(code)).stderr


@pytest.mark.parametrize(("script", "status"), [("exit 7", 7), ("kill -TERM $$", -signal.SIGTERM)])
def test_exec_ends_as_its_program_does(served, script, status):
    assert served.exec("sh", "-c", script).returncode == status


def test_exec_names_a_missing_program(served):
    result = served.exec("no-such-program")
    assert result.returncode == 1
    assert "cannot run no-such-program" in result.stderr


@pytest.mark.parametrize(
    ("send", "number"), [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)]
)
def test_signals_are_the_programs_to_handle(served, send, number):
    code = (
        f"import signal, sys; signal.pthread_sigmask(signal.SIG_BLOCK, [{number}]); "
        f"print(flush=True); sys.exit(50 + signal.sigwait([{number}]))"
    )
    command = [SEALITE, "exec", "--profile", served.profile, "--", *python(code)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        send(process.pid, number)
    assert process.returncode == 50 + number


def test_a_stopped_server_is_reported(native_instance):
    native_instance.stop()
    result = native_instance.verify()
    assert result.returncode == 1
    assert "check that the server is running" in result.stderr


def test_verify_shows_progress_only_on_a_terminal(served):
    piped = served.verify()
    assert (piped.returncode, piped.stderr) == (0, "")
    assert piped.stdout.startswith("ok: ")

    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([SEALITE, "verify", "--profile", served.profile], stderr=terminal, check=True)
    os.close(terminal)
    assert b"verify: " in os.read(screen, 1 << 16)
    os.close(screen)


def test_verify_lists_each_damaged_block(instance):
    instance.sql("create table t as select randomblob(12000000)")
    instance.restart()  # The blocks are then in neither the log's tail nor the cache.
    with (instance.data / "blocks").open("r+b") as blocks:
        middle = blocks.seek(0, os.SEEK_END) // 2 // 4096 * 4096
        blocks.seek(middle)
        blocks.write(bytes(2 * 4096))
    result = instance.verify()
    assert result.returncode == 10
    assert [line.split()[0] for line in result.stdout.splitlines()] == ["damaged:"] * 2


def test_shell_passes_its_arguments_on(served):
    result = served.shell("-header", "-csv", "select 1 as a, 2 as b")
    assert result.stdout.split() == ["a,b", "1,2"], result.stderr


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ("no sqlite3", "sqlite3 is not on PATH"),
        ("sqlite3 is a script", "statically linked or a script"),
        ("sqlite3 is static", "statically linked"),
        ("no library", "is missing"),
        ("broken library", "cannot load"),
    ],
)
def test_shell_never_falls_back_to_a_local_database(served, tmp_path, fault, complaint):
    tools, work = tmp_path / "tools", tmp_path / "work"
    tools.mkdir()
    work.mkdir()
    if fault == "sqlite3 is static":
        compiler = ["cc", "-static", "-x", "c", "-", "-o", tools / "sqlite3"]
        subprocess.run(compiler, input=b"int main(void) { return 0; }", check=True)
    if fault == "sqlite3 is a script":
        (tools / "sqlite3").write_text("#!/bin/sh\n: > ran\n")
        (tools / "sqlite3").chmod(0o755)
    if fault == "broken library":
        (tools / "library.so").write_text("not a library")
    env = {"PATH": tools} if "sqlite3" in fault else {"SEALITE_SHELL_LIBRARY": tools / "library.so"}
    result = served.shell("create table t(x)", env=env, cwd=work)
    assert result.returncode == 1
    assert complaint in result.stderr
    assert list(work.iterdir()) == []
