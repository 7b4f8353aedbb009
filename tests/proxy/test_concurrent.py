"""Concurrent transactions from a PostgreSQL driver."""

import contextlib

import psycopg
import pytest

import sealite
from support.conflicts import READ, SCHEMA, WRITE, bump, counts


@pytest.fixture
def other(site):
    with contextlib.closing(sealite.connect(site.profile(), timeout=0, isolation_level=None)) as db:
        db.executescript(SCHEMA)
        yield db


@pytest.mark.parametrize(
    ("in_profile", "options", "begin"),
    [
        (True, "", "begin"),
        (True, "", "start transaction isolation level serializable"),
        (False, "-c sealite.concurrent=1", "begin"),
        (False, "", "begin concurrent"),
    ],
)
def test_a_conflict_ends_the_transaction(proxy, change_profile, other, in_profile, options, begin):
    change_profile(concurrent=in_profile)
    with proxy.connect(options=options) as db:
        for sql in begin, WRITE, READ:
            db.execute(sql)
        bump(other)
        with pytest.raises(psycopg.errors.SerializationFailure):
            db.execute("commit")
        db.execute(WRITE)
    assert counts(other) == (1, 1)


def test_a_driver_can_opt_out(proxy, change_profile, other):
    change_profile(concurrent=True)
    with proxy.connect(options="-c sealite.concurrent=0") as db, db.transaction():
        db.execute(WRITE)
        with pytest.raises(sealite.OperationalError, match="locked"):
            bump(other)
