"""SIGTERM: commits are answered, everybody else is told why, and the exit status is 0."""

import contextlib
import itertools
from concurrent.futures import ThreadPoolExecutor

from sealite import _messages as m
from support.builds import traced_server
from support.command import wait_until
from support.limited import ENDLESS_ROWS, FOREVER, Limited
from support.peer import Peer


def test_everybody_is_told(tmp_path, runtime):
    with Limited(tmp_path / "instance", runtime, "tsan").limit() as server:
        server.sql("create table t as select 0 x")
        peers = [server.cleanup.enter_context(Peer(server.profile)) for _ in range(6)]
        idle, writing, busy, queued, copying, deaf = peers
        starting = server.cleanup.enter_context(Peer(server.profile, start=False))
        writing.query("begin; insert into t values ('never committed')")
        busy.send(m.query(FOREVER))
        copying.send(m.query("copy t from stdin"))
        deaf.send(m.query(ENDLESS_ROWS))
        queued.send(m.query(f"insert into t {FOREVER}"))
        server.await_metric("writers_waiting", 1)
        assert server.stop() == 0
        for peer in idle, writing, busy, queued, copying, starting:
            peer.until()
            assert {error[:5] for error in peer.errors} == {"57P01"}
        assert server.start().sql("select * from t") == [(0,)]


def test_exactly_the_answered_writes_are_kept(limited):
    limited.limit().sql("create table t(writer, n)")

    def write(writer):
        with Peer(limited.profile) as peer, contextlib.suppress(OSError):
            for n in itertools.count():
                if "C" not in peer.query(f"insert into t values ({writer}, {n})"):
                    break
                answered.add((writer, n))

    answered = set()
    with ThreadPoolExecutor(6) as pool:
        writers = [pool.submit(write, writer) for writer in range(6)]
        wait_until(lambda: len({writer for writer, _ in set(answered)}) == 6, "the writers")
        assert limited.stop() == 0
    assert [writer.exception() for writer in writers] == [None] * 6
    assert set(limited.start().sql("select * from t")) == answered


def test_a_slow_commit_is_answered(limited, tmp_path):
    limited.env = {"SEALITE_SERVER": traced_server(tmp_path / "server", tmp_path / "trace")}
    limited.limit().sql("create table t(x)")
    # Counted by thread, so this is the data's sync in a session's eleventh commit.
    limited.env["STRACE_OPTIONS"] = (
        "-e trace=fdatasync -e inject=fdatasync:delay_exit=2500ms:when=21"
    )
    limited.limit()
    with Peer(limited.profile) as peer:
        for _ in range(10):
            peer.query("insert into t values (1)")
        before = (limited.data / "blocks").read_bytes()
        peer.send(
            m.parse(b"", "insert into t values (1)"), m.bind(b"", b""), m.execute(b""), m.SYNC
        )
        wait_until(lambda: (limited.data / "blocks").read_bytes() != before, "the commit")
        assert limited.stop() == 0
        assert peer.until().replace("S", "") == "12CZE"
    del limited.env["STRACE_OPTIONS"]
    assert limited.start().sql("select count(*) from t") == [(11,)]
