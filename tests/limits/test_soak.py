"""200 connections, honest and not, against a server with 512 MiB. Run with -s for the figures."""

import collections
import contextlib
import itertools
import random
import resource
import socket
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sealite import _messages as m
from support.limited import ENDLESS_ROWS, FOREVER, get, samples
from support.memory import MIB, STACK_BYTES, memory
from support.network import message
from support.peer import Peer

CAP_BYTES = 512 * MIB
LIMITS = {
    "memory": "256MiB",
    "user_memory": "96MiB",
    "session_memory": "16MiB",
    "message_size": "1MiB",
    "value_size": "4MiB",
    "temp_space": "32MiB",
    "pinned_space": "16MiB",
    "cache_size": "16MiB",
    "idle_turn_time": "300ms",
    "report_time": "1s",
}
# The honest are under these too, and on a loaded machine they can meet them.
TIME_LIMITS = {"statement_time": "4s", "idle_transaction_time": "3s", "turn_time": "2s"}
OUT_OF_TIME = ("57014", "25P03", "25P04")


class Soak:
    """Each role's method is one connection's work, and is repeated until the end."""

    def __init__(self, server):
        self.server = server
        self.over = threading.Event()
        self.ids = itertools.count(1)
        self.acknowledged = []
        self.reads = []
        self.errors = []
        server.session().executescript("""
            create table t as select 0 x;
            create table log(id integer primary key, poison);
            create table accounts(id integer primary key, balance, filler);
            insert into accounts select value, 100, zeroblob(900) from generate_series(1, 500);
        """)
        server.define("note(id INTEGER) AS insert into log(id) values (:id)")
        self.profiles = {
            "write": server.add_user("writer"),
            "call": server.add_user("caller", "procedures"),
            "read": server.add_user("reader", "read-only"),
            "read_columns": server.add_user("clerk", "grants", "--grant=select:accounts.balance"),
            "rogue": server.add_user("rogue"),
        }

    def connect(self, role):
        return Peer(self.profiles.get(role, self.profiles["rogue"]))

    def repeat(self, role, peer, seed):
        rng = random.Random(seed)
        while True:
            with peer, contextlib.suppress(OSError):
                getattr(self, role)(peer, rng)
            self.errors += [(role, error) for error in peer.errors]
            if self.over.wait(rng.random()):
                return
            peer = self.connect(role)

    def commit(self, peer, rng, sql):
        while not self.over.wait(rng.random()):
            number = next(self.ids)
            replies = peer.query(sql.format(number, *rng.sample(range(1, 501), 2)))
            if not replies.endswith("Z"):
                return
            if "E" not in replies:
                self.acknowledged.append(number)
            else:  # The savepoint gives ROLLBACK something to end in any case.
                peer.query("savepoint s; rollback")

    def write(self, peer, rng):
        self.commit(
            peer,
            rng,
            """begin immediate; insert into log(id) values ({});
            update accounts set balance = balance - 1 where id = {};
            update accounts set balance = balance + 1 where id = {}; commit""",
        )

    def call(self, peer, rng):
        self.commit(peer, rng, "call note({})")

    def read(self, peer, rng):
        while not self.over.wait(rng.random()):
            replies = peer.query("select 1 where (select sum(balance) from accounts) = 50000")
            if not replies.endswith("Z"):
                return
            if "E" not in replies:
                self.reads.append("D" in replies)

    read_columns = read

    def abandon(self, peer, rng):
        replies = peer.query("begin immediate; insert into log values (-abs(random()), 1)")
        if "E" not in replies and rng.random() < 0.5:  # With nothing open, it would be left alone.
            peer.until()
        self.over.wait(2)

    def stall(self, peer, rng):
        if rng.random() < 0.5:
            peer.send(m.query(ENDLESS_ROWS))
            self.over.wait(5)
        else:
            peer.send(m.parse(b"", ENDLESS_ROWS), m.bind(b"p", b""), m.execute(b"p", 1), m.SYNC)
            if "s" in peer.until("Z"):
                peer.until()

    def garble(self, peer, rng):
        self.over.wait(rng.random() * 4)
        for _ in range(5):
            peer.send(message(rng.choice([*b"PBDECQdf"]).to_bytes(), rng.randbytes(40)), m.SYNC)
            peer.until("Z")
        peer.send(b"\xff" + rng.randbytes(100))
        with socket.create_connection(("127.0.0.1", self.server.load_profile().port)) as plain:
            plain.sendall(m.SSL_REQUEST * rng.randrange(2) + rng.randbytes(300))

    def overreach(self, peer, rng):
        requests = [
            f"select '{'x' * 2 * MIB}'",
            "select zeroblob(1e8)",
            "select " + ", ".join(["b"] * 50) + " from (select zeroblob(3e6) b)",
            "select zeroblob(1e5) || value v from generate_series(1, 1e6) order by random()",
        ]
        for sql in rng.sample(requests, len(requests)):
            self.over.wait(rng.random() * 3)
            peer.query(sql)

    def spin(self, peer, _):
        peer.query(FOREVER)
        self.over.wait(8)


ROLES = {
    "write": 40,
    "call": 30,
    "read": 40,
    "read_columns": 40,
    "abandon": 4,
    "stall": 20,
    "garble": 17,
    "overreach": 8,
    "spin": 1,
}


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("seconds", [10, pytest.param(600, marks=pytest.mark.long)])
def test_soak(limited, seconds):
    soak = Soak(limited.limit())
    limited.cleanup.close()
    limited.limit(f"--port={limited.load_profile().port}", **LIMITS, **TIME_LIMITS)
    pid = limited.server_pid
    # The kernel counts each stack whole, used or not. What is resident is checked below.
    data_bytes = CAP_BYTES + sum(ROLES.values()) * STACK_BYTES
    resource.prlimit(pid, resource.RLIMIT_DATA, (data_bytes, data_bytes))

    resident, connections = [], []
    peers = [(role, soak.connect(role)) for role in collections.Counter(ROLES).elements()]
    limited.await_metric("connections", 200)
    with ThreadPoolExecutor(len(peers)) as pool:
        clients = [pool.submit(soak.repeat, *peer, seed) for seed, peer in enumerate(peers)]
        try:
            for _ in range(2 * seconds):
                time.sleep(0.5)
                resident.append(memory(pid, "VmRSS"))
                connections.append(limited.metric("connections"))
            for kind in ("message_size", "value_size", "session_memory", "idle_transaction_time"):
                limited.await_refusal(kind)
        finally:
            soak.over.set()
    for client in clients:
        client.result()

    limited.await_metric("connections", 0)
    limited.await_metric("memory_bytes", 0)
    assert limited.metric("temp_bytes") == 0
    peak = memory(pid, "VmHWM")
    third = len(resident) // 3
    middle, last = (statistics.median(resident[n * third : (n + 1) * third]) for n in (1, 2))
    counts = samples(get(limited, "/metrics")[1])
    refusals = {key.split('"')[1]: int(n) for key, n in counts.items() if "refusals" in key and n}
    blocks_bytes = (limited.data / "blocks").stat().st_size
    honest = collections.Counter(error[:5] for role, error in soak.errors if role in soak.profiles)
    print(
        f"\n{seconds} s, {len(peers)} clients, median {statistics.median(connections):.0f} at once"
        f"\n{len(soak.acknowledged)} commits acknowledged, {len(soak.reads)} reads"
        f"\nresident MiB: middle third {middle / MIB:.0f}, last {last / MIB:.0f}, "
        f"peak {peak / MIB:.0f}; data file {blocks_bytes / MIB:.0f} MiB"
        f"\nrefusals {refusals}\nhonest clients' errors {dict(honest)}"
    )

    assert limited.server_pid == pid
    assert peak < CAP_BYTES
    assert last < middle + (16 if seconds > 60 else 32) * MIB  # A short run is still warming up.
    assert blocks_bytes < 128 * MIB
    assert set(honest) <= {*OUT_OF_TIME, "72000"}
    assert soak.acknowledged
    assert soak.reads
    assert all(soak.reads)

    limited.kill()
    db = limited.start().session()
    assert set(soak.acknowledged) <= {number for (number,) in db.execute("select id from log")}
    assert db.execute("select count(poison) from log").fetchone() == (0,)
    assert db.execute("select sum(balance) from accounts").fetchone() == (50000,)
    assert db.execute("pragma integrity_check").fetchone() == ("ok",)
