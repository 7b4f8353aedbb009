"""Nobody can take every connection."""

import contextlib
import socket
import struct
from pathlib import Path

import pytest

import sealite
from sealite._messages import SSL_REQUEST
from support.command import PATIENCE_S, wait_until
from support.limited import Limited, names, refused
from support.peer import Peer


def test_connections_in_all_and_for_each_user(limited):
    limited.limit(connections=5, user_connections=3)
    ann, bob = limited.add_user("ann"), limited.add_user("bob")
    limited.await_metric("connections", 0)
    for _ in range(3):
        limited.session(ann)
    with refused("53300", "user_connections=3"):
        limited.session(ann)
    for _ in range(2):
        limited.session(bob)
    with refused("53300", "connections=5"):
        limited.session(bob)

    limited.command("user", "revoke", "ann")
    limited.await_metric("connections", 2)
    assert limited.session(bob).execute("select 1").fetchall() == [(1,)]


def test_by_default_an_owner_can_have_256(limited):
    limited.limit().await_metric("connections", 0)
    peers = [limited.cleanup.enter_context(Peer(limited.profile)) for _ in range(256)]
    assert all(peer.query("select 1") == "TDCZ" for peer in peers)
    with Peer(limited.profile) as last:
        assert names(last.errors[0], "53300", "connections")


def test_a_crowd_that_comes_again_starts_and_ends_no_thread(tmp_path, runtime):
    def threads():
        return sorted(path.name for path in Path(f"/proc/{server.server_pid}/task").iterdir())

    with Limited(tmp_path / "instance", runtime) as server:
        server.limit()
        seen = []
        for _ in range(2):
            server.await_metric("connections", 0)
            with server.cleanup:
                for _ in range(10):
                    server.session()
                seen.append(threads())
        server.await_metric("connections", 0)
        assert seen == [threads()] * 2


def test_a_seat_keeps_nothing_of_its_last_session(limited):
    limited.limit(session_memory="4MiB", connections=1)
    ann = limited.add_user("ann", "read-only")
    limited.await_metric("connections", 0)
    with Peer(limited.profile) as owner:
        owner.query("create temp table mine(x); select zeroblob(3e6) || zeroblob(3e6)")
        assert names(owner.errors[0], "53200", "session_memory")
    limited.await_metric("connections", 0)
    limited.await_metric("memory_bytes", 0)
    db = limited.session(ann)
    assert db.execute("select count(*) from temp.sqlite_schema").fetchall() == [(0,)]
    with pytest.raises(sealite.Error, match=r"permission denied|not authorized"):
        db.execute("create table t(x)")


def test_silent_peers_make_way(limited):
    limited.limit(connections=20, handshakes=10, handshake_time="none")
    address = ("127.0.0.1", limited.load_profile().port)
    silent = [
        limited.cleanup.enter_context(socket.create_connection(address, PATIENCE_S))
        for _ in range(40)
    ]
    assert limited.sql("select 1") == [(1,)]
    assert b"(limit handshakes=10)" in silent[0].recv(500)


def test_handshake_time_is_for_the_whole_handshake(deployment):
    build = deployment.build(deployment.charter("alice"))
    host = deployment.host().start(build, "--limit=handshake_time=300ms")
    address = ("127.0.0.1", int(host.address.split(":")[1]))
    with socket.create_connection(address, PATIENCE_S) as silent:
        assert b"(limit handshake_time=300ms)" in silent.recv(500)

    def is_cut_off():
        with contextlib.suppress(OSError):
            return not trickler.send(b"\0")
        return True

    with socket.create_connection(address, PATIENCE_S) as trickler:
        trickler.sendall(SSL_REQUEST + struct.pack(">BHH", 22, 0x303, 16000))
        wait_until(is_cut_off, "the end of a handshake that never pauses")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("conections=5", "there is no limit 'conections'"),
        ("memory=5MB", "give a value from 4MiB to none"),
        ("statement_time=5", "give a value from 100ms to none"),
        ("message_size=none", "give a value from 64KiB to 1GiB"),
        ("temp_space=99999999999999999999GiB", "is not valid"),
        ("connections=300", "there are 340 threads"),
    ],
)
def test_a_bad_setting_stops_the_start(limited, setting, message):
    assert limited.try_start("--limit", setting) == 2
    assert message in limited.log
