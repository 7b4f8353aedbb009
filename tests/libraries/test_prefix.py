"""`make SQLITE_PREFIX=DIR`, in a tree of its own."""

import os
import shutil
import subprocess

import pytest

from sealite_manifest.libraries import shared_libraries
from support import BUILD, CHECKOUT


@pytest.fixture
def make(tmp_path):
    for entry in CHECKOUT.iterdir():
        if entry.name != "build":
            (tmp_path / entry.name).symlink_to(entry)

    def run(prefix):
        command = ["make", "-s", "-f", "mk/c.mk", "CFLAGS=-O0", "build/sealite-server"]
        env = {"PATH": os.environ["PATH"], "SQLITE_PREFIX": prefix}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


def test_a_wrong_prefix_is_named(make):
    assert "/absent/include/sqlite3.h is missing" in make("/absent").stderr
    assert "give an absolute path" in make("relative").stderr
    assert "without spaces" in make("/a /b").stderr


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.usefixtures("current_server")
def test_the_server_follows_the_prefix(make, tmp_path):
    prefix = shutil.copytree(BUILD / "conda-sqlite", tmp_path / "sqlite", symlinks=True)
    for chosen in prefix, "":
        assert (made := make(chosen)).returncode == 0, made.stderr
        loaded = shared_libraries(tmp_path / "build/sealite-server")["libsqlite3.so.0"]
        assert loaded.is_relative_to(prefix) == bool(chosen)
