"""The dbapi-compliance suite, run on Sealite and on the standard sqlite3 module."""

import sqlite3
import unittest

import dbapi20
import pytest

import sealite
from support.users import define

CASES = unittest.defaultTestLoader.getTestCaseNames(dbapi20.DatabaseAPI20Test)
TYPE_OBJECTS = {f"test_{name}" for name in ("STRING", "BINARY", "NUMBER", "DATETIME", "ROWID")}
# sqlite3 fails these, and programs written for it count on that.
AS_IN_SQLITE3 = {
    "test_description": "a column's type code is None",
    "test_fetchall": "fetching with no result gives no rows, and no error",
    "test_fetchmany": "likewise",
    "test_fetchone": "likewise",
    "test_non_idempotent_close": "a connection may be closed twice",
}


class Cases(dbapi20.DatabaseAPI20Test):
    """With the parts that the suite leaves to each driver."""

    __test__ = False
    lower_func = "lower"

    def test_nextset(self):
        assert not hasattr(self._connect().cursor(), "nextset"), "a statement has one result"

    def test_setoutputsize(self):
        cursor = self._connect().cursor()
        cursor.setoutputsize(1)
        assert cursor.execute("select 'not cut'").fetchall() == [("not cut",)]


def failure(name, driver, database, **options):
    """The last line of the case's traceback, or None if it passes."""
    case, result = Cases(name), unittest.TestResult()
    case.driver, case.connect_args = driver, (database,)
    case.connect_kw_args = options
    case.run(result)
    assert (result.testsRun, result.skipped) == (1, [])
    problems = result.errors + result.failures
    return problems[0][1].splitlines()[-1] if problems else None


@pytest.mark.parametrize("name", CASES)
def test_case(server, tmp_path, name):
    if name == "test_callproc":
        define(server, "lower(word TEXT) AS select lower(:word)")
    assert failure(name, sealite, server.profile, factory=sealite.StrictConnection) is None
    ours, theirs = failure(name, sealite, server.profile), failure(name, sqlite3, tmp_path / "db")
    assert (theirs is not None) == (name in AS_IN_SQLITE3 or name in TYPE_OBJECTS), theirs
    if name == "test_description":  # sqlite3 stops earlier, for want of STRING.
        assert "must return column type. Got None" in ours
    elif name in AS_IN_SQLITE3:
        assert ours == theirs
    else:
        assert ours is None
