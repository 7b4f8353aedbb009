"""A `sealite dev` process and its directory, driven as a user would."""

import contextlib
import os
import select
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import sealite
from support import SEALITE
from support.command import PATIENCE_S, environment, run_sealite, wait_until
from support.home import Home
from support.modes import ORDINARY


class Launcher(Home):
    """The process that runs a server on a directory. `with` checks for a clean stop."""

    def __init__(self, directory: Path):
        super().__init__(directory)
        self.env = {}
        self.log_file = directory.with_name(f"{directory.name}.log")
        self.process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.running:
            assert self.stop() == 0, self.log

    def spawn(self, command):
        assert not self.running
        with self.log_file.open("wb") as log:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment(self.env),
                start_new_session=True,
            )
        return self

    def stop(self, number=signal.SIGTERM):
        """Signal the launcher, and return its exit status."""
        self.process.send_signal(number)
        return self.wait()

    def kill(self):
        """kill -9 the server and the launcher, and wait until both are gone."""
        if not self.running:
            return
        for pid in self.children():
            with contextlib.suppress(ProcessLookupError), watching(pid) as wait_for_exit:
                os.kill(pid, signal.SIGKILL)
                self.process.kill()
                wait_for_exit()
        self.process.kill()
        self.wait()

    def wait(self):
        return self.process.wait(PATIENCE_S)

    def wait_for_log(self, text):
        wait_until(lambda: text in self.log or not self.running, repr(text))
        assert text in self.log

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def status(self):
        """The exit status, or None while it runs."""
        return self.process.poll()

    @property
    def log(self):
        """Standard output and standard error, since the last start."""
        return self.log_file.read_text(errors="replace")

    @property
    def server_pid(self):
        (pid,) = self.children()
        return pid

    def children(self):
        children = []
        for status in Path("/proc").glob("[0-9]*/status"):
            with contextlib.suppress(OSError):
                if f"\nPPid:\t{self.process.pid}\n".encode() in status.read_bytes():
                    children.append(int(status.parent.name))
        return children


class Instance(Launcher):
    """Set `runtime`, `env` or `prefix` between starts to change them."""

    def __init__(self, directory: Path, runtime: str = "native", mode=ORDINARY):
        super().__init__(directory)
        self.runtime = runtime
        self.mode = mode
        self.prefix = ()
        self.profile = directory / "profile.toml"

    def launch(self, *options, prefix=()):
        """Start `sealite dev`, under the program `prefix` if given, and do not wait."""
        options = ["--runtime", self.runtime, *self.mode.dev_options, *options]
        return self.spawn([*self.prefix, *prefix, SEALITE, "dev", self.directory, *options])

    def try_start(self, *options, prefix=()):
        """Return None once it is ready, or the exit status if it ends first."""
        self.launch(*options, prefix=prefix)
        wait_until(lambda: self.ready or not self.running, "`ready`")
        return self.status

    def start(self, *options):
        assert self.try_start(*options) is None, self.log
        return self

    def restart(self, *options):
        assert self.stop() == 0, self.log
        return self.start(*options)

    @property
    def ready(self):
        return any(line.startswith("ready") for line in self.log.splitlines())

    def load_profile(self, **changes):
        return replace(sealite.Profile.load(self.profile), **changes)

    def connect(self, **options):
        return sealite.connect(self.profile, **options)

    def sql(self, statement, parameters=()):
        """Run one statement on a connection of its own, and return its rows."""
        with contextlib.closing(self.connect(isolation_level=None)) as db:
            return db.execute(statement, parameters).fetchall()

    def shell(self, *arguments, **options):
        return run_sealite("shell", "--profile", self.profile, *arguments, **options)

    def exec(self, *command, **options):
        return run_sealite("exec", "--profile", self.profile, "--", *command, **options)

    def verify(self):
        return run_sealite("verify", "--profile", self.profile)


@contextlib.contextmanager
def watching(pid):
    """Gives a function that waits for the end of a process that is not our child."""
    descriptor = os.pidfd_open(pid)

    def wait_for_exit():
        assert select.select([descriptor], [], [], PATIENCE_S)[0], f"process {pid} lives on"

    try:
        yield wait_for_exit
    finally:
        os.close(descriptor)
