"""Django's own tests, on its SQLite back end and on ours. The docs list each difference."""

import re
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import pytest

from support import BUILD, CHECKOUT
from support.command import environment
from support.django_project import pip

SUITES = (
    *("basic", "queries", "lookup", "aggregation", "expressions", "db_functions"),
    *("timezones", "transactions", "schema", "migrations"),
)


@pytest.fixture(scope="module")
def runtests():
    """The script of the source distribution of the Django that is installed."""
    name = f"django-{version('django')}"
    if not (BUILD / name / "complete").exists():
        options = ["--no-deps", "--no-binary=django", "--no-build-isolation", "--dest", BUILD]
        pip("download", *options, f"django=={version('django')}")
        with tarfile.open(BUILD / f"{name}.tar.gz") as archive:
            tests = [file for file in archive if file.name.startswith(f"{name}/tests/")]
            archive.extractall(BUILD, tests)
        (BUILD / name / "complete").touch()
    return BUILD / name / "tests/runtests.py"


@pytest.mark.long
@pytest.mark.timeout(3600)
def test_it_passes_what_the_sqlite_back_end_passes(runtests, tmp_path):
    def passed(settings):
        results, log = tmp_path / f"{settings}.txt", tmp_path / f"{settings}.log"
        variables = {"PYTHONPATH": Path(__file__).with_name("suites"), "PASSED": results}
        with log.open("wb") as output:
            subprocess.run(
                [sys.executable, runtests, "--settings", settings, "--parallel=1", *SUITES],
                cwd=tmp_path,
                env=environment(variables),
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        assert results.exists(), log.read_text()
        return set(results.read_text().split())

    with ThreadPoolExecutor(2) as pool:
        theirs, ours = pool.map(passed, ["on_sqlite", "on_sealite"])
    print(f"{len(theirs & ours)} of {len(theirs)} pass; the logs are in {tmp_path}")
    assert {test.partition(".")[0] for test in theirs} >= set(SUITES)
    page = (CHECKOUT / "docs/guide/django.md").read_text()
    assert theirs - ours == set(re.findall(r"`([\w.]+\.test_\w+)`", page))
    assert len(theirs & ours) >= 0.99 * len(theirs)
