"""Writers that move money between accounts, so that a mixture of two states shows."""

import contextlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor

from support.command import wait_until

ACCOUNTS = """
    create table accounts(id integer primary key, balance, padding);
    insert into accounts select value, 0, randomblob(2000) from generate_series(0, 99);
    create table transfers(payer, payee);
"""


class Transfers:
    WRITERS = 2

    def __init__(self):
        self.acknowledged = []
        self.writers = []

    @property
    def count(self):
        return len(self.acknowledged)

    def await_more(self, more):
        goal = self.count + more
        wait_until(lambda: self.count >= goal or any(w.done() for w in self.writers), "commits")
        return goal


@contextlib.contextmanager
def transferring(site):
    transfers, stop = Transfers(), threading.Event()

    def write(chance):
        with site.connect() as db:
            while not stop.is_set():
                payer, payee = chance.sample(range(100), 2)
                db.executescript(
                    f"""begin immediate;
                    update accounts set balance = balance - 1 where id = {payer};
                    update accounts set balance = balance + 1 where id = {payee};
                    insert into transfers values ({payer}, {payee});
                    commit"""
                )
                transfers.acknowledged.append((payer, payee))

    with ThreadPoolExecutor() as pool:
        transfers.writers = [pool.submit(write, random.Random(n)) for n in range(Transfers.WRITERS)]
        try:
            yield transfers
        finally:
            stop.set()
    for writer in transfers.writers:
        writer.result()


def assert_balanced(site):
    """Returns the number of transfers."""
    unexplained = """select id from accounts where balance !=
        (select total(payee = id) - total(payer = id) from transfers)"""
    with site.connect() as db:
        assert db.execute("pragma integrity_check").fetchall() == [("ok",)]
        assert db.execute(unexplained).fetchall() == []
        return db.execute("select count(*) from transfers").fetchone()[0]
