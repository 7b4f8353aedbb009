"""Runs CPython's tests of the sqlite3 module with sealite in its place, and writes their problems.

    python cpython_suite.py REPORT PROFILE...

The tests open databases in memory and in one file. Within a test, each of those gets a server to
itself, whose database is emptied afterwards. Nothing else about sealite is changed.
"""

import importlib
import json
import os
import pkgutil
import sys
import unittest
from pathlib import Path

import test.support
from test.support.os_helper import TESTFN

import sealite

INSTALLED = Path(__file__).parents[2] / "build/cpython-tests"  # by scripts/install-cpython-tests


class Servers:
    def __init__(self, profiles):
        self._cleaners = {Path(p): sealite.connect(p, isolation_level=None) for p in profiles}
        self._links = {}  # Those that the test has opened, by their server's profile.
        self._file = None
        self._init = sealite.Connection.__init__

    def open(self, db, profile, *arguments, **options):
        """In place of `Connection.__init__`."""
        name = os.fsdecode(profile)
        if name == TESTFN:
            profile = self._file = self._file or self._take()
        elif name == ":memory:":
            profile = self._take()
        self._init(db, profile, *arguments, **options)
        self._links[profile].append(db._link)

    def release_all(self):
        for profile in list(self._links):
            self._release(profile)
        self._file = None

    def _take(self):
        if len(self._links) == len(self._cleaners):  # The test has had its use of the oldest.
            self._release(list(self._links)[1])
        profile = next(each for each in self._cleaners if each not in self._links)
        self._links[profile] = []
        return profile

    def _release(self, profile):
        for link in self._links.pop(profile):
            link.close()
        db = self._cleaners[profile]
        if db.execute("select 1 from sqlite_schema").fetchall():
            db.executescript(
                "pragma writable_schema = on; delete from sqlite_schema; vacuum;"
                "pragma writable_schema = reset"
            )


class Result(unittest.TestResult):
    """For each test that ran, the type and the text of each of its problems."""

    def __init__(self, servers):
        super().__init__()
        self.problems = {}
        self._servers = servers

    def startTest(self, case):  # noqa: N802
        self.problems[_name(case)] = []

    def stopTest(self, case):  # noqa: N802
        self._servers.release_all()

    def addError(self, case, error):  # noqa: N802
        error = cause = error[1]
        while cause and not isinstance(cause, sealite.NotSupportedError):
            cause = cause.__context__  # A test's own clean-up may have failed for a refusal.
        error = cause or error
        self.problems.setdefault(_name(case), []).append(f"{type(error).__name__}: {error}")

    addFailure = addError  # noqa: N815

    def addSubTest(self, case, _, error):  # noqa: N802
        if error:
            self.addError(case, error)

    def addSkip(self, case, _):  # noqa: N802
        self.problems.pop(_name(case), None)


def _name(case):
    return ".".join(case.id().split(".")[-2:])


def main(report, *profiles):
    servers = Servers(profiles)
    sealite.Connection.__init__ = lambda *arguments, **options: servers.open(*arguments, **options)
    sys.modules["sqlite3"] = sealite
    test.__path__.append(str(INSTALLED))
    test.support.verbose = 0
    result = Result(servers)
    package = importlib.import_module("test.test_sqlite3")
    for module in pkgutil.iter_modules(package.__path__):
        if module.name.startswith("test_"):
            tests = importlib.import_module(f"{package.__name__}.{module.name}")
            unittest.defaultTestLoader.loadTestsFromModule(tests).run(result)
    Path(report).write_text(json.dumps(result.problems))


if __name__ == "__main__":
    main(*sys.argv[1:])
