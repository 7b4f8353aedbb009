"""Fresh virtual environments, and a repository to install from. Nothing is downloaded."""

import os
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib import metadata

import pytest
from packaging.requirements import Requirement

from support import CHECKOUT
from support.command import PATIENCE_S

PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
# What the developer has set must not choose the parts, or another repository.
UNSET = ("SEALITE_", "PYTHON", "GIT_", "MAKE", "MFLAGS")


def run(*command, env=None, **options):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(UNSET)}
    return subprocess.run(
        command,
        env=inherited | (env or {}),
        capture_output=True,
        text=True,
        timeout=4 * PATIENCE_S,
        **options,
    )


def closure(requirements):
    """The installed distributions that these requirements bring with them."""
    for requirement in map(Requirement, requirements):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            distribution = metadata.distribution(requirement.name)
            yield distribution
            yield from closure(distribution.requires or [])


class Environment:
    """Holds links to Sealite's declared dependencies, and no other package of the tests' own."""

    def __init__(self, directory):
        self.directory = directory
        self.bin = directory / "venv" / "bin"
        venv.create(directory / "venv", symlinks=True)
        self.packages = sysconfig.get_path("platlib", "venv", {"platbase": directory / "venv"})
        wanted = PROJECT["project"]["dependencies"] + PROJECT["build-system"]["requires"]
        entries = {
            file.parts[0]: distribution.locate_file(file.parts[0])
            for distribution in closure(wanted)
            for file in distribution.files
            if file.parts[0] not in ("..", "__pycache__")
        }
        for name, target in entries.items():
            (directory / self.packages / name).symlink_to(target)

    def install(self, source, env=None):
        pip = [sys.executable, "-m", "pip", "--python", self.bin / "python", "--isolated"]
        options = ["--no-index", "--no-build-isolation", "--no-cache-dir", "--no-compile"]
        return run(*pip, "install", *options, source, env=env, cwd=self.directory)

    def bash(self, script, **options):
        return run("bash", "-ec", script, **options)

    def run(self, program, *arguments, **options):
        return run(self.bin / program, *arguments, cwd=self.directory, **options)


@pytest.fixture(scope="session")
def make_environment(tmp_path_factory):
    return lambda: Environment(tmp_path_factory.mktemp("a user"))


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """The checkout as it is now, uncommitted changes too, as one commit in a new repository."""
    copy = tmp_path_factory.mktemp("repository")
    alone = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    for command in (
        ["init"],
        [f"--work-tree={CHECKOUT}", "add", "--all"],
        ["-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "-m", "Snapshot"],
        ["reset", "--hard"],
    ):
        result = run("git", *command, env=alone, cwd=copy)
        assert result.returncode == 0, result.stderr
    return copy


@pytest.fixture(scope="session")
def wheel(repository, tmp_path_factory):
    """Built from a source archive, as `python -m build` does."""
    output = tmp_path_factory.mktemp("dist")
    result = run(sys.executable, "-m", "build", "--no-isolation", "--outdir", output, repository)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    (built,) = output.glob("*.whl")
    return built
