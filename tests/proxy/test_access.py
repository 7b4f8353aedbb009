"""Who gets in, and how the command starts and stops."""

import contextlib
import os
import re
import select
import signal
import socket
import urllib.request
from pathlib import Path
from unittest import mock

import psycopg
import pytest

from sealite import _messages
from sealite.proxy._greeting import greet
from sealite.proxy._lobby import PLACES
from sealite.proxy._password import Password
from support.command import PATIENCE_S
from support.deployment import sealite_here
from support.network import message
from support.proxy import Proxy

STARTUP = _messages.startup({})


def dial(proxy):
    return socket.create_connection(("127.0.0.1", proxy.port), PATIENCE_S)


def answer_to(proxy, sent):
    answer = b""
    with dial(proxy) as client, contextlib.suppress(ConnectionResetError):
        client.sendall(sent)
        while piece := client.recv(4096):
            answer += piece
    return answer


def refused_start(site, *options, password="secret", status=1):
    env = {"SEALITE_PROXY_PASSWORD": password, "SEALITE_PROFILE": site.profiles["alice"]}
    with mock.patch("signal.signal"), mock.patch("sealite_command.proxy._start_logging"):
        return sealite_here("proxy", *options, env=env, status=status)


def test_the_password_is_proved_and_never_sent(proxy):
    with proxy.connect(require_auth="scram-sha-256", user="anybody", dbname="any") as db:
        assert db.execute("select 1").fetchone() == (1,)
    for wrong in "guess", proxy.password[:-1], f"{proxy.password} ":
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            proxy.connect(password=wrong)
    with pytest.raises(psycopg.OperationalError, match="no password supplied"):
        proxy.connect(password="")
    assert proxy.password[:-1] not in proxy.log


def test_the_example_of_rfc_7677():
    nonce = b"rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
    final = b"c=biws,r=%s,p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=" % nonce
    first = b"n,,n=user,r=" + nonce[:20]
    salt = bytes.fromhex("5b6d99689d12358eeca04b141236fa81")
    with mock.patch("secrets.token_bytes", return_value=salt):
        password = Password("pencil")
    with mock.patch("secrets.token_hex", return_value=nonce[20:].decode()):
        signature = password.challenge(first, lambda _: final)
    assert signature == b"v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="
    assert password.challenge(first, lambda _: final) is None, "a replay"
    assert (password.matches("pencil"), password.matches("pencilé")) == (True, False)


@pytest.mark.parametrize(
    ("sent", "sqlstate"),
    [
        (STARTUP + b"Q", b"08P01"),
        (STARTUP + message(b"p", b"secret\0"), b"28P01"),
        (STARTUP + message(b"p", b"SCRAM-SHA-256\0\0\0\0\1n"), b"28P01"),
        (message(b"", b"\0\3\0\0user\0"), b"08P01"),
        (message(b"", b"\0\2\0\0"), b"0A000"),
    ],
)
def test_no_way_around_the_password(proxy, sent, sqlstate):
    assert re.search(rb"SFATAL\0VFATAL\0C%s\0M[^\0]+\0\0$" % sqlstate, answer_to(proxy, sent))


def test_a_newer_protocol_is_negotiated_down(proxy):
    with proxy.connect(max_protocol_version="latest") as db:
        assert db.pgconn.full_protocol_version == 30000


def test_web_pages_get_no_answer(proxy):
    for method in b"GET", b"POST", b"OPTIONS":
        assert answer_to(proxy, method + b" / HTTP/1.1\r\nHost: a\r\n\r\n" + STARTUP) == b""
    with pytest.raises(OSError, match=r"reset|EOF"):
        urllib.request.urlopen(f"https://127.0.0.1:{proxy.port}")


def test_it_listens_on_127_0_0_1_alone(proxy):
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", proxy.port))


def test_silent_peers_keep_nobody_out(proxy):
    with contextlib.ExitStack() as stack:
        oldest, *_ = [stack.enter_context(dial(proxy)) for _ in range(PLACES + 10)]
        assert proxy.sql("select 1") == [(1,)]
        assert oldest.recv(1) == b""


def test_a_private_socket(site, tmp_path_factory):
    directory = tmp_path_factory.mktemp("s") / "run"
    proxy = Proxy(site.profiles["alice"])
    proxy.password = ""
    proxy.start("--socket", directory).kill()  # It leaves its socket behind.
    with proxy.start("--socket", directory):
        (path,) = directory.iterdir()
        assert (directory.stat().st_mode & 0o777, path.stat().st_mode & 0o777) == (0o700, 0o600)
        assert "already in use" in refused_start(site, "--socket", directory)
        assert proxy.sql("select 1") == [(1,)]
    assert not path.exists()
    directory.chmod(0o755)
    assert "other users can reach" in refused_start(site, "--socket", directory)


def test_the_socket_refuses_another_user():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(STARTUP * 2)
        assert greet(ours, None).parameters[b"user"] == b"sealite"
        with (
            mock.patch("os.geteuid", return_value=os.geteuid() + 1),
            pytest.raises(Exception, match="only for the user who runs the proxy"),
        ):
            greet(ours, None)


def test_what_keeps_it_from_starting(site, proxy, tmp_path):
    for options in ["--port=0"], ["--socket", tmp_path, "--http-port=0"]:
        assert "empty or not set" in refused_start(site, *options, password="", status=2)
    assert "a space or a line end" in refused_start(site, "--port=0", password="secret\r")
    assert "invisible" in refused_start(site, "--port=0", password="\ufeffsecret")
    assert "choose another port with --port" in refused_start(site, f"--port={proxy.port}")
    assert "cannot read the profile" in refused_start(site, "--profile", tmp_path / "none")


def test_sigterm_lets_a_transaction_finish(site):
    proxy = Proxy(site.profiles["alice"])
    proxy.password = "pass wörd"
    with proxy.start(), proxy.connect() as idle, proxy.connect() as busy, dial(proxy):
        busy.execute("begin; insert into t values (3, 'last')")
        proxy.process.send_signal(signal.SIGTERM)
        assert select.select([idle.pgconn.socket], [], [], PATIENCE_S)[0]
        with pytest.raises(psycopg.errors.AdminShutdown, match="the proxy is stopping"):
            idle.execute("select 1")
        busy.execute("commit")
        seen = busy.info.parameter_status("sealite.position")
        assert proxy.wait() == 0
    assert site.profile().position_file.read_text().split()[1] == seen
    assert site.rows()[-1] == (3, "last")


def test_sigterm_stops_it_whichever_thread_takes_the_signal(site):
    """Python runs a handler only in its first thread, which no other thread's signal wakes."""
    with Proxy(site.profiles["alice"]).start() as proxy:
        proxy.sql("select 1")
        threads = sorted(
            int(task.name) for task in Path(f"/proc/{proxy.process.pid}/task").iterdir()
        )
        os.kill(threads[1], signal.SIGTERM)
        assert proxy.wait() == 0
