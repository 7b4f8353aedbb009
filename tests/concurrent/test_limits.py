"""Records and drafts count as their session's memory, and a replay is held to its limits."""

import bisect

import pytest

import sealite
from support.command import wait_until
from support.limited import Limited, refused
from support.rival import READ, SLOW_DOWN, SLOWS_DOWN, WRITE, Rival, conflict, fails, rows, run
from support.users import add_user

DRAFT = "insert into pairs select count(*), zeroblob(100000) from pairs"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Limited(tmp_path_factory.mktemp("limited") / "instance", build="asan") as instance:
        yield instance.limit(
            session_memory="4MiB", value_size="1MiB", statement_time="1s", idle_turn_time="100ms"
        )


@pytest.mark.parametrize(
    "statement", [("select length(?)", (bytes(100_000),)), (DRAFT,)], ids=["record", "draft"]
)
def test_memory_is_counted_and_given_back(server, db, rival, statement):
    def await_little():
        wait_until(lambda: server.metric("memory_bytes") < 800_000, "less memory")

    run(db, "begin concurrent", WRITE)
    await_little()
    for _ in range(9):
        rows(db, *statement)
    wait_until(lambda: server.metric("memory_bytes") > 900_000, "more memory")
    assert rival.finds_the_turn_free()
    run(db, "rollback", "pragma shrink_memory")
    await_little()


def test_a_draft_leaves_less_of_session_memory(db, rival):
    wide = "select max(randomblob(9e5), randomblob(9e5 + 1), randomblob(9e5 + 2)) > ''"
    run(db, "begin concurrent", wide, *[DRAFT] * 15)
    with refused("53200", "session_memory"):
        db.execute(wide)


def test_a_limit_that_a_read_trips_is_not_repeatable(db, rival):
    too_large = "select randomblob(2e6)"
    run(db, "begin concurrent", READ)
    with refused("54000", "value_size"):
        db.execute(too_large)
    rival.commit_elsewhere()
    with conflict():
        db.execute(WRITE)


def test_a_limit_that_only_the_replay_trips_commits_nothing(db, rival):
    """Out of memory, json_valid() gives 0, which the count of changes would not show."""
    text = f"'[' || printf('%.*c', ({READ}), ' ') || '1]'"
    run(db, "begin concurrent", f"insert into pairs values (1, json_valid({text}))")
    rival.sql("update t set n = 5e6 where id = 1")
    with refused("53200", "session_memory"):
        db.execute("commit")
    with fails("25P02"):
        db.execute(WRITE)
    assert run(db, "rollback", "select * from pairs") == []


@pytest.mark.long
def test_statement_time_ends_a_replay(db, rival):
    run(db, "begin concurrent", WRITE, SLOWS_DOWN)
    rival.sql(SLOW_DOWN)
    with refused("57014", "statement_time"):
        db.execute("commit")
    assert rival.finds_the_turn_free()
    assert run(db, "rollback", "select n from t where id = 2") == [(0,)]


def test_a_client_that_stalls_loses_the_turn_but_not_a_draft(connect, rival):
    drafting, holding = connect(), connect()
    run(drafting, "begin concurrent", WRITE)
    run(holding, "begin concurrent", WRITE, "insert into log(note) values ('stalled')")
    connect(timeout=60).execute(WRITE)
    with refused("25P03", "idle_turn_time"):
        holding.execute("commit")
    drafting.execute("commit")
    assert (rival.numbers, rival.sql("select * from log")) == ([0, 2, 0], [])


@pytest.mark.long
def test_memory_may_run_out_anywhere_in_the_write_that_follows_a_replay(tmp_path):
    name = "n" * 20_000
    fill = f"select typeof(min({'0, ' * 16}randomblob(?), randomblob(?)))"

    def fits(*sizes):
        run(db, f"insert into {name} values ('x')", "begin", READ)
        rival.commit_elsewhere()
        try:
            db.execute(f"insert into {name} {fill}", sizes)
        except sealite.Error as error:
            refusals.add(error.sqlstate)
            return False
        finally:
            db.rollback()
        return True

    refusals = set()
    with (
        Limited(tmp_path / "instance", build="asan") as server,
        Rival(server.limit(session_memory="8MiB")) as rival,
    ):
        rival.start_afresh()
        rival.sql(f"create virtual table {name} using fts5(body)")
        db = sealite.connect(add_user(server, "writer", "read-write"), isolation_level=None)
        most = bisect.bisect(range(9 << 20), False, key=lambda size: not fits(size, 1))
        for more in range(0, 140_000, 4000):
            for less in 0, 40_000, 80_000:
                fits(most - less, more)
        db.close()
    assert refusals == {"53200"}
