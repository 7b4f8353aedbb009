"""Concurrent transactions over Hrana."""

import contextlib

import pytest

from support.conflicts import READ, SCHEMA, WRITE, bump, counts
from support.hrana import batch, codes, execute, served, step_codes


@pytest.mark.parametrize(
    ("in_profile", "begin"), [(True, "BEGIN DEFERRED"), (False, "BEGIN CONCURRENT")]
)
def test_nothing_after_a_conflict_commits_alone(server, tmp_path, in_profile, begin):
    server.load_profile(concurrent=in_profile).save(tmp_path / "profile.toml")
    with (
        served(tmp_path / "profile.toml") as client,
        contextlib.closing(server.connect(isolation_level=None)) as other,
    ):
        other.executescript(SCHEMA)

        def doomed():
            stream = client.stream()
            assert codes(stream.pipeline(*map(execute, (begin, WRITE, READ)))) == ["ok"] * 3
            bump(other)
            return stream

        steps = batch("COMMIT", WRITE, "ROLLBACK", begin, WRITE, "COMMIT")
        (result,) = doomed().pipeline(steps)
        assert step_codes(result) == ["SQLITE_BUSY", "TRANSACTION_CLOSED", *["ok"] * 4]

        # A client that closes its stream instead leaves a session that the next one can use.
        opened = client.upstream.opened + 1
        assert codes(doomed().pipeline(execute("COMMIT"), {"type": "close"})) == [
            "SQLITE_BUSY",
            "ok",
        ]
        client.rows(WRITE)
        assert (counts(other), client.upstream.opened) == ((2, 2), opened)
