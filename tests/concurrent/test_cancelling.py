"""A commit is cut short while it waits for the turn, or while it replays."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import sealite
from sealite._messages import query
from sealite.admin import Admin
from support.command import wait_until
from support.limited import FOREVER
from support.raw_client import NATIVE
from support.rival import READ, SLOW_DOWN, SLOWS_DOWN, WRITE, conflict, fails, rows, run
from support.users import add_user


@pytest.fixture
def pool(opened):
    return opened(ThreadPoolExecutor(1))


def cancel(client):
    (client.interrupt if isinstance(client, sealite.Connection) else client.cancel)()


def test_while_it_waits(server, client, rival, pool):
    run(client, "begin concurrent", WRITE)
    rival.script(f"{WRITE}; begin immediate")
    commit = pool.submit(client.execute, "commit")
    server.await_metric("writers_waiting", 1)
    cancel(client)
    with fails("57014"):
        commit.result()
    rival.sql("commit")
    client.rollback()
    assert rows(client, "select n from t") == [(0,), (1,), (0,)]
    server.await_metric("writers_waiting", 0)


def test_while_it_replays(client, rival, pool):
    run(client, "begin concurrent", WRITE, SLOWS_DOWN, WRITE)
    rival.sql(SLOW_DOWN)
    commit = pool.submit(client.execute, "commit")
    wait_until(lambda: not rival.finds_the_turn_free(), "the replay")
    cancel(client)
    with fails("57014"):
        commit.result()
    assert rival.finds_the_turn_free()
    if isinstance(client, sealite.Connection):
        with fails("25P02"):
            client.execute(WRITE)
    client.rollback()
    assert rows(client, "select n from t where id = 2") == [(0,)]


@pytest.mark.parametrize("end", ["hang up", "revoke"])
def test_a_session_that_ends_in_its_replay_gives_up_the_turn(server, connect_raw, rival, end):
    client = connect_raw(NATIVE, add_user(server, "user", "read-write"))
    client.ask(f"begin concurrent; {WRITE}; {SLOWS_DOWN}").check()
    rival.sql(SLOW_DOWN)
    client._channel.send(query("commit"), bytes)
    wait_until(lambda: not rival.finds_the_turn_free(), "the replay")
    if end == "revoke":
        with Admin(server.profile) as admin:
            admin.revoke_user("user")
    client.abandon()
    wait_until(rival.finds_the_turn_free, "the turn")
    assert rival.numbers[1] == 0


def test_a_cancelled_read_is_not_replayed(db, rival, pool):
    run(db, "begin", READ)
    running = pool.submit(db.execute, FOREVER)
    wait_until(lambda: db.interrupt() or running.done(), "the cancellation")
    with fails("57014"):
        running.result()
    rival.commit_elsewhere()
    with conflict():
        db.execute(WRITE)


@pytest.mark.parametrize("begin", ["begin", "begin concurrent"])
def test_a_full_text_table_does_not_keep_it_interrupted(client, rival, pool, begin):
    """In SQLite 3.40 it leaves a blob open after a write, which counts as a running statement."""
    rival.script("create virtual table notes using fts5(body); insert into notes values ('a')")
    run(client, "select * from notes")
    rival.sql("insert into notes values ('b')")
    run(client, begin, "insert into notes values ('c')")
    endless = pool.submit(run, client, FOREVER)
    wait_until(lambda: cancel(client) or endless.done(), "the cancellation")
    with fails("57014"):
        endless.result()
    client.execute("rollback")
    rival.sql("drop table notes")


def test_a_cancelled_commit_ends_the_transaction_despite_a_blob(server, postgres, rival, pool):
    rival.script("create virtual table boxes using rtree(id, a, b)")
    run(postgres, "begin concurrent", "insert into boxes(a, b) values (1, 2)")
    rival.sql("begin immediate")
    commit = pool.submit(postgres.execute, "commit")
    server.await_metric("writers_waiting", 1)
    postgres.cancel()
    with fails("57014"):
        commit.result()
    assert postgres.info.transaction_status.name == "IDLE"
    run(rival.db, "drop table boxes", "commit")
    server.await_metric("writers_waiting", 0)


def test_one_between_requests_is_forgotten_despite_a_blob(postgres, rival):
    rival.script("create virtual table boxes using rtree(id, a, b)")
    run(postgres, "begin", "insert into boxes(a, b) values (1, 2)")
    postgres.cancel()
    run(postgres, WRITE, "commit", "drop table boxes")
    assert rival.numbers == [0, 1, 0]
