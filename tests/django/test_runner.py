"""`manage.py test` and pytest-django. The configured profile is missing, so any use of it fails."""

import contextlib
import os
import shutil
import signal
from pathlib import Path

import pytest

from support import BUILD
from support.command import wait_until
from support.django_project import pip

ALIASES = """
DATABASES["twin"] = {**DATABASES["default"]}
DATABASES["archive"] = {"ENGINE": "sealite.django", "NAME": "archive/profile.toml"}
DATABASES["replica"] = {"ENGINE": "sealite.django", "NAME": "r.toml", "TEST": {"MIRROR": "default"}}
"""


def add_tests(project, name):
    shutil.copy(Path(__file__).with_name("runner") / name, project.directory)


def processes_in(directory):
    """Launchers and servers have their instance in the command line, or as their directory."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            named = bytes(directory) in (process / "cmdline").read_bytes()
            if named or (process / "cwd").readlink().is_relative_to(directory):
                found.append(process.name)
    return found


def leftovers(project):
    return processes_in(project.temporary) + list(project.temporary.glob("sealite-test-*"))


@pytest.mark.parametrize(
    "options", [[], pytest.param(["--parallel=2"], marks=pytest.mark.long)], ids=str
)
def test_the_admin_aliases_and_a_live_server(project, options):
    project.add_settings(ALIASES)
    add_tests(project, "test_aliases.py")
    assert "Ran 6 tests" in project.manage("test", *options)
    assert leftovers(project) == []


def test_nothing_outlives_a_crash(project):
    add_tests(project, "test_crash.py")
    worker = project.directory / "worker.fifo"
    os.mkfifo(worker)
    project.manage("test", "test_crash", status=-signal.SIGKILL)
    with worker.open("wb"):
        wait_until(lambda: not leftovers(project), "the instance to go")


@pytest.mark.long
def test_the_configured_database_is_left_alone(project, native_instance):
    project.env["SEALITE_PROFILE"] = native_instance.profile
    project.add_settings(
        f'DATABASES["default"]["TEST"] = {{"NAME": "{native_instance.directory}"}}'
    )
    native_instance.sql("create table precious(x)")
    before = native_instance.stored()
    project.manage("test", "--noinput")
    assert native_instance.stored() == before
    assert native_instance.sql("select name from sqlite_schema") == [("precious",)]


@pytest.mark.long
def test_keepdb_keeps_the_data_and_no_server(project):
    kept = project.directory / ".sealite-test"
    assert "Applying notes" in project.manage("test", "--keepdb", "-v2")
    assert "Applying notes" not in project.manage("test", "--keepdb", "-v2", "--parallel=2")
    assert processes_in(kept) == list(kept.glob("*/clone-*")) == []
    assert "Applying notes" in project.manage("test", "-v2")
    assert [path.name for path in kept.iterdir()] == [".gitignore"]


@pytest.mark.long
def test_options_reach_the_instance(project):
    project.add_settings('DATABASES["default"]["TEST"] = {"DEV_OPTIONS": ["--oblivious"]}')
    assert "Ran 3 tests" in project.manage("test")

    project.add_settings('DATABASES["default"]["TEST"] = {"DEV_OPTIONS": ["--obvious"]}')
    assert "unrecognized arguments: --obvious" in project.manage("test", status=1)
    assert leftovers(project) == []


@pytest.mark.long
@pytest.mark.parametrize("options", [[], ["--numprocesses=2", "--reuse-db"]], ids=str)
def test_pytest_django(project, options):
    # Beside the other packages it would be a plugin of every test here.
    plugin = BUILD / "pytest-django"
    pip("install", "--upgrade", "--no-deps", "--target", plugin, "pytest-django>=4.11,<5")
    project.env |= {"PYTHONPATH": plugin, "DJANGO_SETTINGS_MODULE": "project.settings"}
    assert "3 passed" in project.python("-m", "pytest", "notes/tests.py", *options)
    assert leftovers(project) == processes_in(project.directory) == []


@pytest.mark.long
def test_another_version_is_refused_by_name(project):
    project.add_settings("import django; django.VERSION, django.__version__ = (4, 2, 7), '4.2.7'")
    assert "supports Django 5.2, and this is Django 4.2.7" in project.manage("check", status=1)
