"""Runs the tests in cases/, which import Django."""

import subprocess
import sys
from pathlib import Path

import pytest

from support.command import environment


@pytest.mark.timeout(900)
@pytest.mark.parametrize("marks", ["not long", pytest.param("long", marks=pytest.mark.long)])
def test_the_back_end(marks, tmp_path):
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-m", marks, "--basetemp", tmp_path / "cases"],
        cwd=Path(__file__).with_name("cases"),
        env=environment({"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}),
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
