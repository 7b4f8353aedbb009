"""An instance with limits, users and metrics."""

import contextlib
import re
import urllib.error
import urllib.request

import pytest

import sealite
from support import BUILD
from support.command import wait_until
from support.deployment import sealite_here
from support.instance import Instance

FOREVER = "with recursive n(i) as (select 1 union all select i + 1 from n) select max(i) from n"
ENDLESS_ROWS = "select zeroblob(50000) from t, generate_series(1, 1e9)"


class Limited(Instance):
    """`with` also closes the connections that `session` opened."""

    def __init__(self, directory, runtime="native", build=None):
        super().__init__(directory, runtime)
        self.cleanup = contextlib.ExitStack()
        if build and runtime == "native":
            self.env = {"SEALITE_SERVER": BUILD / build / "sealite-server"}

    def __exit__(self, *_):
        self.cleanup.close()
        super().__exit__()

    def limit(self, *options, **limits):
        """Start, or start again, with these limits."""
        limits = {"report_time": "100ms", **limits}
        settings = [f"--limit={name}={value}" for name, value in limits.items()]
        start = self.restart if self.running else self.start
        return start("--metrics=0", *settings, *options)

    def add_user(self, name, role="read-write", *options):
        profile = self.directory.with_name(f"{self.directory.name}-users") / f"{name}.toml"
        self.command("user", "add", name, f"--role={role}", f"--output={profile}", *options)
        return profile

    def define(self, procedure):
        file = self.directory.with_name("procedure.sql")
        file.write_text(procedure)
        self.command("procedure", "define", file)

    def command(self, *arguments):
        return sealite_here(*arguments, env={"SEALITE_PROFILE": self.profile})

    def session(self, profile=None, timeout=100):
        db = sealite.connect(
            profile or self.profile, timeout=timeout, isolation_level=None, check_same_thread=False
        )
        return self.cleanup.enter_context(contextlib.closing(db))

    def metric(self, name):
        return samples(get(self, "/metrics")[1]).get(f"sealite_{name}")

    def await_metric(self, name, value):
        wait_until(lambda: self.metric(name) == value, f"{name} to be {value}")

    def await_refusal(self, kind):
        wait_until(lambda: self.metric(f'refusals_total{{kind="{kind}"}}'), kind)


def get(launcher, path):
    """The HTTP status and the body."""
    url = re.search(r"metrics at (\S+)/metrics", launcher.log)[1] + path
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


def samples(text):
    lines = (line.split(" ") for line in text.splitlines() if not line.startswith("#"))
    return {name: float(value) for name, value in lines}


@contextlib.contextmanager
def refused(sqlstate, setting):
    with pytest.raises(sealite.Error, match=rf"\(limit {setting}[=)]") as error:
        yield
    assert error.value.sqlstate == sqlstate


def names(error, sqlstate, setting):
    """Whether one of a Peer's errors is that limit's."""
    return error.startswith(sqlstate) and f"(limit {setting}=" in error
