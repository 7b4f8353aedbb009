"""Every test here runs with the system's sqlite3, and with a current one from conda-forge."""

import contextlib
import functools
import os
import subprocess

import pytest

from sealite._installation import server_binary, shell_library
from sealite._libpq import pinned
from support import BUILD
from support.command import PATIENCE_S
from support.instance import Instance

CURRENT = BUILD / "conda-sqlite"
EMPTY = """
    pragma writable_schema = on; delete from sqlite_schema; pragma writable_schema = reset;
    vacuum; pragma user_version = 0; pragma application_id = 0;
"""


@pytest.fixture(params=["system", "current"])
def version(request):
    """Which sqlite3 runs. With `current-on-both`, the server has that one's SQLite too."""
    return request.param


@pytest.fixture(autouse=True)
def _sqlite3_on_path(version, monkeypatch):
    if version == "system":
        return
    if not (CURRENT / "bin" / "sqlite3").exists():
        pytest.skip("conda-forge's sqlite3 is absent: `make test` needs micromamba to install it")
    monkeypatch.setenv("PATH", str(CURRENT / "bin"), prepend=os.pathsep)


@pytest.fixture(scope="package")
def servers(tmp_path_factory, database_mode):
    """Gives the one instance whose server has this library preloaded, and its pin."""

    @functools.cache
    def with_preload(library):
        directory = tmp_path_factory.mktemp("shell")
        instance = Instance(directory / "instance", mode=database_mode)
        if library:
            (directory / "library.so").symlink_to(library.resolve(strict=True))
            (directory / "real").symlink_to(server_binary())
            wrapper = instance.env["SEALITE_SERVER"] = directory / "server"
            wrapper.write_text('#!/bin/sh\nLD_PRELOAD=../library.so exec ../real "$@"\n')
            wrapper.chmod(0o755)
        stack.enter_context(instance.start())
        database_mode.outgrow_cache(instance.sql)
        return instance, stack.enter_context(pinned(instance.load_profile()))

    with contextlib.ExitStack() as stack:
        yield with_preload


@pytest.fixture
def server_preload(version):
    return CURRENT / "lib" / "libsqlite3.so.0" if version == "current-on-both" else None


@pytest.fixture
def remote(servers, server_preload):
    """The running instance, with an empty database."""
    instance, _ = servers(server_preload)
    with contextlib.closing(instance.connect()) as db:
        db.executescript(EMPTY)
    return instance


@pytest.fixture
def start_shell(remote, servers, server_preload, tmp_path):
    """Starts sqlite3 as `sealite shell` does, but spares each test the attestation."""
    _, pin = servers(server_preload)
    started = []

    def start(*arguments, env=None):
        library = pin.directory / "shell.so"  # The checkout's path may have a space in it.
        if not library.exists():
            library.symlink_to(shell_library())
        launch = {
            "PATH": os.environ["PATH"],
            "LD_PRELOAD": str(library),
            "SEALITE_SHELL_DATABASE": "sealite-remote",
        }
        process = subprocess.Popen(
            ["sqlite3", "sealite-remote", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="backslashreplace",
            cwd=tmp_path,
            env=pin.environment | launch | (env or {}),
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def shell(start_shell):
    """Runs it to the end, in `tmp_path`."""

    def run(*arguments, input="", env=None):
        process = start_shell(*arguments, env=env)
        output, errors = process.communicate(input, timeout=PATIENCE_S)
        return subprocess.CompletedProcess(process.args, process.returncode, output, errors)

    return run
