"""A production deployment, made and run with the commands that owners and operators use.

    deployment.keygen("alice", "bob", "carol")
    build = deployment.build(deployment.charter("alice", "bob", "carol", threshold=2))
    host = deployment.host().start(build, state="empty")
    profile = deployment.profile(build, "alice", host)

All but `sealite serve` run in the test's own process, which is many times faster.
"""

import contextlib
import io
import itertools
import os
from pathlib import Path
from unittest import mock

import sealite_command
from support import SEALITE
from support.command import wait_until
from support.instance import Launcher


def sealite_here(*arguments, env=None, status=0):
    """Run a command that must end in `status`. Return what it printed: stdout, then stderr."""
    output, errors = io.StringIO(), io.StringIO()
    with (
        mock.patch("sys.argv", ["sealite", *map(str, arguments)]),
        mock.patch.dict(os.environ, {name: str(value) for name, value in (env or {}).items()}),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(errors),
    ):
        try:
            ended = sealite_command.main()
        except SystemExit as usage:
            ended = usage.code
    printed = output.getvalue() + errors.getvalue()
    assert ended == status, printed
    return printed


class Host(Launcher):
    """One machine: a directory, and the `sealite serve` that runs on it. Set `env` at will."""

    def __init__(self, directory: Path):
        super().__init__(directory)
        self.platform = directory / "platform"

    def launch(self, build, *options, listen="127.0.0.1:0", prefix=()):
        """Start `sealite serve`, under the program `prefix` if given, and do not wait."""
        return self.spawn(
            [*prefix, SEALITE, "serve", build, self.directory, "--listen", listen, *options]
        )

    def try_start(self, build, *options, **launch_options):
        """Return None once it says its first state, or the exit status if it ends first."""
        self.launch(build, *options, **launch_options)
        wait_until(lambda: self.states or not self.running, "a state")
        return self.status

    def start(self, build, *options, state=None, **launch_options):
        """Wait for `state`, or else for the first one."""
        assert self.try_start(build, *options, **launch_options) is None, self.log
        return self.await_state(state) if state else self

    def await_state(self, state):
        wait_until(lambda: self.state == state or not self.running, f"the state {state}")
        assert self.state == state, self.log
        return self

    def lose_sealing_key(self):
        """From the next start on, as after new microcode."""
        (self.platform / "secret").unlink()

    @property
    def states(self):
        return self._announced("state")

    @property
    def state(self):
        return (self.states or [None])[-1]

    @property
    def address(self):
        (address,) = self._announced("listening")
        return address

    def _announced(self, word):
        lines = [line.partition(" ") for line in self.log.split("\n")[:-1]]
        return [rest for first, _, rest in lines if first == word]


class Deployment:
    """Keys, charters, builds and profiles in one directory. `with` kills the hosts left running."""

    def __init__(self, directory: Path, runtime="native"):
        self.directory = directory
        self.runtime = runtime
        self.keys = directory / "keys"
        self._hosts = []
        self._numbers = itertools.count(1)
        directory.mkdir(parents=True, exist_ok=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for host in self._hosts:
            host.kill()

    def keygen(self, *names):
        for name in names:
            sealite_here("keygen", name, "--directory", self.keys)

    def charter(
        self,
        *owners,
        threshold=1,
        counter=None,
        old=None,
        parties=None,
        keeper=None,
        oblivious=False,
    ):
        """A new charter's file. Owners who have no keys yet get them."""
        self.keygen(*(name for name in owners if not (self.keys / f"{name}.owner").exists()))
        file = self._new("charter", ".toml")
        entries = [f"--owner={self.keys / name}.owner" for name in owners]
        options = _given({"threshold": threshold, "counter": counter, "from": old})
        if keeper:
            self.keygen(keeper)
        options += _given({"parties": parties, "keeper": keeper and f"{self.keys / keeper}.owner"})
        sealite_here("charter", file, *entries, *options, *["--oblivious"] * oblivious)
        return file

    def build(self, charter, *options, server=None, runtime=None):
        """A new build's directory. `server` is one from support.builds."""
        build = self._new("build")
        chosen = _given({"output": build, "runtime": runtime or self.runtime})
        env = {"SEALITE_SERVER": server} if server else None
        sealite_here("build", charter, *chosen, *options, env=env)
        return build

    def host(self, directory=None):
        self._hosts.append(Host(directory or self._new("host")))
        return self._hosts[-1]

    def profile(self, build, name, host, database_id=None):
        """A new profile's file, for the address on which `host` listens now."""
        file = self._new(name, ".toml")
        options = {
            "identity": self.keys / name,
            "address": host.address,
            "platform": host.platform,
            "output": file,
            "database-id": database_id and database_id.hex(),
        }
        sealite_here("profile", build, *_given(options))
        return file

    def _new(self, stem, suffix=""):
        return self.directory / f"{stem}-{next(self._numbers)}{suffix}"


def _given(options):
    return [f"--{name}={value}" for name, value in options.items() if value is not None]
