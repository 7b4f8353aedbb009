"""The delayed link, between two sockets of the test's own."""

import importlib
import random
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import CHECKOUT


@pytest.fixture
def ends(monkeypatch):
    monkeypatch.syspath_prepend(CHECKOUT)
    links = importlib.import_module("benchmarks.harness.link")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        endpoint = links.Endpoint("server", {"PGPORT": str(listener.getsockname()[1])})
        with (
            links.delayed(endpoint) as link,
            socket.create_connection(("127.0.0.1", int(link.environment["PGPORT"]))) as client,
            listener.accept()[0] as server,
        ):
            yield link, client, server


def test_no_message_is_early(ends):
    link, client, server = ends
    for sender, receiver in (client, server), (server, client):
        sender.sendall(b"x")
        assert receiver.recv(1) == b"x"
        assert link.round_trip_ms() >= 2
    assert link.round_trip_ms() == 0


def test_a_sender_is_held_back_and_loses_nothing(ends):
    _, client, server = ends
    data, sent = memoryview(random.Random(1).randbytes(64 << 20)), 0
    client.settimeout(0.2)
    with pytest.raises(TimeoutError):  # noqa: PT012
        while sent < len(data):
            sent += client.send(data[sent:])
    client.settimeout(None)

    with ThreadPoolExecutor() as pool, server.makefile("rb") as stream:
        received = pool.submit(stream.read)
        client.sendall(data[sent:])
        client.shutdown(socket.SHUT_WR)
        assert received.result() == data.tobytes()

    server.sendall(b"the other way is still open")
    server.shutdown(socket.SHUT_WR)
    assert client.recv(100, socket.MSG_WAITALL) == b"the other way is still open"
