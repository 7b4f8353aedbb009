"""The host's limit on descriptors never stops a connection that the server's limits allow."""

import contextlib
import resource
import socket

import pytest

import sealite
from sealite_launcher import descriptors
from support.limited import Limited, refused

SPILL = "create temp table s as select zeroblob(1500000)"


def test_the_soft_limit_is_raised(tmp_path, runtime):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if hard < 2048:
        pytest.skip("the hard limit on descriptors leaves nothing to raise")
    with Limited(tmp_path / "instance", runtime) as server:
        server.prefix = ["prlimit", "--nofile=1024:"]
        server.limit()
        assert resource.prlimit(server.server_pid, resource.RLIMIT_NOFILE) == (hard, hard)
        server.await_metric("connections_limit", descriptors.CONNECTIONS)
        assert "descriptors" not in server.log


@pytest.mark.parametrize("size", ["small", pytest.param("usual", marks=pytest.mark.long)])
def test_every_seat_works_under_a_hard_limit(tmp_path, runtime, size):
    allowed = 1024 if size == "usual" else 148 if runtime == "native" else 300
    with Limited(tmp_path / "instance", runtime) as server, contextlib.ExitStack() as strangers:
        server.prefix = ["prlimit", f"--nofile={allowed}"]
        user = server.limit(user_connections="none").add_user("user")
        server.await_metric("connections", 0)
        most = int(server.metric("connections_limit"))
        lowered = f"{allowed} file descriptors allow only connections={most}" in server.log
        assert lowered == (size == "small" or runtime != "native")
        for _ in range(most):
            server.session(user).executescript(f"pragma temp.cache_size = 1; {SPILL}")
        address = ("127.0.0.1", sealite.Profile.load(user).port)
        for _ in range(descriptors.HANDSHAKES - 1):
            strangers.enter_context(socket.create_connection(address))
        with refused("53300", "connections"):
            server.session(user)
        server.sql("create table t(x)")  # An owner still gets in.


def test_connections_that_cannot_fit_are_refused_by_name(limited):
    limited.prefix = ["prlimit", "--nofile=200"]
    assert limited.try_start("--limit=connections=100") == 2
    assert "needs 232 file descriptors, but may have 200" in limited.log
