"""Even a reader waits for the turn here, and SQLite ignores one of those waits as it compiles."""

import pytest

import sealite
from support.limited import Limited


def test_no_turn_in_time_does_not_pass_for_a_missing_table(tmp_path):
    with Limited(tmp_path / "instance") as server:
        holder = server.limit("--oblivious").session()
        holder.execute("create table old(x)")
        waiter = server.session(timeout=0.05)
        waiter.execute("select * from old").fetchall()
        holder.executescript("create table new(x); begin; select * from old")
        with pytest.raises(sealite.OperationalError, match="locked") as error:
            waiter.execute("select * from new")
        assert error.value.sqlstate == "40001"
        holder.execute("commit")
        assert waiter.execute("select * from new").fetchall() == []
        with pytest.raises(sealite.OperationalError, match="no such table"):
            waiter.execute("select * from neither")
