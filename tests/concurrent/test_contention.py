"""Writers on threads of their own, under each runtime."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import sealite
from support.limited import Limited
from support.rival import READ, SPOIL, WRITE, conflict, run

WRITERS, ROUNDS = 4, 10


@pytest.fixture(scope="module")
def server(server, runtime, tmp_path_factory):
    if runtime == "native":
        yield server
        return
    with Limited(tmp_path_factory.mktemp("gramine") / "instance", runtime) as instance:
        yield instance.limit()


@pytest.fixture
def side_by_side(connect, connect_postgres):
    """Runs `work(client, round)` for each round on native and PostgreSQL clients at once."""

    def side_by_side(work):
        def work_through(client, writer):
            return [work(client, writer * ROUNDS + n) for n in range(ROUNDS)]

        clients = [connect(timeout=60) if n % 2 else connect_postgres() for n in range(WRITERS)]
        with ThreadPoolExecutor(WRITERS) as pool:
            return list(itertools.chain(*pool.map(work_through, clients, range(WRITERS))))

    return side_by_side


def test_a_replay_and_a_conflict(db, rival):
    draw = "insert into pairs values (1, random() || julianday()) returning v"
    drawn = run(db, "begin concurrent", READ, WRITE, draw)
    rival.sql(WRITE)
    run(db, "commit", "begin concurrent", READ, WRITE)
    rival.sql(SPOIL)
    with conflict():
        db.execute("commit")
    assert (rival.numbers, rival.sql("select v from pairs")) == ([10, 2, 0], drawn)


def test_a_hot_row_and_new_ids_abort_nobody(side_by_side, rival):
    def work(client, number):
        run(client, "begin concurrent", WRITE, "commit")
        insert = f"insert into log(note) values ({number}) returning id, note"
        (told,) = run(client, "begin concurrent", WRITE, insert)
        client.execute("commit")
        return told

    assert sorted(side_by_side(work)) == rival.sql("select * from log")
    assert rival.numbers == [0, 2 * WRITERS * ROUNDS, 0]


def test_a_bank_loses_no_transfer_and_starves_nobody(side_by_side, rival):
    def attempt(client, begin, source, target):
        balances = dict(run(client, begin, "select id, n from t"))
        assert sum(balances.values()) == 0
        for key, change in (source, -1), (target, 1):
            client.execute(f"update t set n = {balances[key] + change} where id = {key}")
        client.execute("commit")

    def transfer(client, number):
        choose = random.Random(number)
        begin, accounts = choose.choice(["begin", "begin concurrent"]), choose.sample([1, 2, 3], 2)
        for _ in range(3):
            try:
                attempt(client, begin, *accounts)
                return accounts
            except (sealite.OperationalError, psycopg.OperationalError) as error:
                if error.sqlstate != "40001":
                    raise
                client.execute("rollback")
        attempt(client, begin, *accounts)
        return accounts

    sources, targets = zip(*side_by_side(transfer), strict=True)
    assert rival.numbers == [targets.count(key) - sources.count(key) for key in (1, 2, 3)]
