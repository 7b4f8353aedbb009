"""`sealite shell` on a real terminal: the prompt, and Ctrl-C."""

import os
import pty
import select
import subprocess
import time
from contextlib import closing

import pytest

import sealite
from support import BUILD, SEALITE
from support.command import PATIENCE_S, environment, wait_until

PROMPT = "sqlite> "
CTRL_C, CTRL_D = "\x03", "\x04"
ENDLESS = "with recursive n(i) as (select 1 union all select i + 1 from n)"


class Terminal:
    def __init__(self, profile, home):
        self._end, other_end = pty.openpty()
        self._unread = b""
        self.process = subprocess.Popen(
            ["setsid", "--ctty", SEALITE, "shell", "--profile", profile, "-list", "-noheader"],
            stdin=other_end,
            stdout=other_end,
            stderr=other_end,
            env=environment({"TERM": "dumb", "SQLITE_HISTORY": home / "history"}),
        )
        os.close(other_end)
        self.read_until(PROMPT)

    def type(self, keys):
        os.write(self._end, keys.encode())

    def read_until(self, text):
        deadline = time.monotonic() + PATIENCE_S
        while text.encode() not in self._unread:
            assert time.monotonic() < deadline, self._unread[-500:]
            assert select.select([self._end], [], [], PATIENCE_S)[0], self._unread[-500:]
            self._unread = self._unread[-10_000:] + os.read(self._end, 1 << 16)
        before, _, self._unread = self._unread.partition(text.encode())
        return before.decode()

    def ask(self, line):
        """The lines between the echo and the next prompt."""
        self.type(f"{line}\n")
        return self.read_until(PROMPT).splitlines()[1:]

    def close(self):
        os.close(self._end)  # This hangs up on a shell that is still there.
        self.process.wait(PATIENCE_S)


@pytest.fixture
def terminal(remote, tmp_path):
    opened = Terminal(remote.profile, tmp_path)
    yield opened
    opened.close()


def test_prompts_and_history(terminal, remote, tmp_path):
    terminal.type("create table t as\n")
    terminal.read_until("...> ")
    assert terminal.ask("select 'typed' as x;") == []
    assert terminal.ask("select * from t;") == ["typed"]
    terminal.type(CTRL_D)
    assert terminal.process.wait(PATIENCE_S) == 0
    assert remote.sql("select * from t") == [("typed",)]
    assert "'typed'" in (tmp_path / "history").read_text()


def test_rows_stream_until_ctrl_c_which_spares_the_transaction(terminal):
    terminal.ask("begin; create table t as select 'kept';")
    terminal.type(f"{ENDLESS} select 'row', i from n;\n")
    terminal.read_until("row|5000")
    terminal.type(CTRL_C)
    assert "interrupted" in terminal.read_until(PROMPT)
    assert terminal.ask("commit; select * from t;") == ["kept"]


def test_ctrl_c_cancels_a_write_on_the_server(terminal, remote):
    def writer_is_busy():
        try:
            with closing(remote.connect(timeout=0, isolation_level=None)) as db:
                db.executescript("begin immediate; rollback")
        except sealite.OperationalError:
            return True
        return False

    remote.sql("create table t(x)")
    terminal.type(f"insert into t {ENDLESS} select i from n where i < 10;\n")
    wait_until(writer_is_busy, "the statement to start")
    terminal.type(CTRL_C)
    assert "interrupted" in terminal.read_until(PROMPT)
    assert not writer_is_busy()
    assert terminal.ask("select count(*) from t;") == ["0"]


def test_after_a_lost_connection_nothing_typed_goes_anywhere(native_instance, tmp_path):
    with closing(Terminal(native_instance.profile, tmp_path)) as terminal:
        terminal.ask("create table t(x);")
        native_instance.kill()
        for line in ("select * from t;", "create table lost(x);", ".indexes", ".fullschema"):
            assert "the connection to the server was lost" in "".join(terminal.ask(line)), line
        terminal.ask(".open sealite-remote")
        assert "cannot connect" in "".join(terminal.ask("create table lost(x);"))
        terminal.type(CTRL_D)
        assert terminal.process.wait(PATIENCE_S) == 1


def test_an_error_that_the_shell_ignores_comes_before_the_next_prompt(servers, tmp_path):
    hiding_its_schema, _ = servers(BUILD / "shell" / "server_shim.so")
    with closing(Terminal(hiding_its_schema.profile, tmp_path)) as terminal:
        assert "prohibited" in "".join(terminal.ask(".fullschema"))
