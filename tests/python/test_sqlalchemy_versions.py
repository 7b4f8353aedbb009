"""The dialects on SQLAlchemy 2.0, which `make test` puts in build/, and on versions they refuse."""

import subprocess
import sys
from pathlib import Path

import pytest

from support import BUILD, CHECKOUT
from support.command import environment

OLDER = {"PYTHONPATH": BUILD / "sqlalchemy-2.0"}


def python(*arguments, env=None):
    command = [sys.executable, *arguments]
    run = subprocess.run(
        command, cwd=CHECKOUT, env=environment(env), capture_output=True, text=True
    )
    return run.returncode, run.stdout + run.stderr


@pytest.mark.parametrize(
    "files",
    [
        pytest.param(["test_sqlalchemy.py", "test_sqlalchemy_aio.py"], id="ours"),
        pytest.param(["test_sqlalchemy_suite.py"], id="its suite", marks=pytest.mark.long),
    ],
)
@pytest.mark.timeout(1800)
def test_the_same_tests_pass_on_2_0(files, tmp_path):
    _, version = python("-c", "import sqlalchemy; print(sqlalchemy.__version__)", env=OLDER)
    assert version.startswith("2.0."), "run `make test`, which installs it"
    options = [f"--basetemp={tmp_path / 'run'}", "-p", "no:cacheprovider", "-m", "", "-q"]
    options += ["-k", "not oblivious"]  # That costs a server, and the version plays no part.
    paths = [Path(__file__).with_name(file) for file in files]
    status, output = python("-m", "pytest", *options, *paths, env=OLDER)
    assert status == 0, output


@pytest.mark.parametrize("version", ["1.4.54", "2.2.0"])
def test_another_version_is_refused_by_name(version):
    program = f"import sqlalchemy as s; s.__version__ = {version!r}; s.create_engine('sealite://')"
    _, output = python("-c", program)
    assert f"works with SQLAlchemy 2.0 and 2.1, and this is {version}" in output
