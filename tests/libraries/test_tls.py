"""TLS on the system's mbedTLS, and on a current one that has no locks of its own."""

import contextlib
import itertools
import re
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import sealite
from sealite import _messages
from sealite._channel import _tls_context
from sealite_manifest.libraries import shared_libraries
from support import BUILD
from support.builds import traced_server
from support.etcd import Cluster
from support.etcd_proxy import Proxy
from support.instance import Instance
from support.relay import Relay
from support.users import add_user, postgres_connection


@pytest.fixture(scope="module", params=["system", "current"])
def server(request, tmp_path_factory):
    instance = Instance(tmp_path_factory.mktemp("tls") / "instance")
    binary = BUILD / "asan/sealite-server"
    if request.param == "current":
        binary = request.getfixturevalue("current_server")
    instance.env = {"SEALITE_SERVER": binary}
    instance.has_tls13 = "libmbedtls.so.14" not in shared_libraries(binary)  # That is 2.28.
    with instance.start():
        yield instance
        assert instance.running, instance.log


def dial(server):
    return socket.create_connection(("127.0.0.1", server.load_profile().port), timeout=60)


def context_for(server, *protocols):
    context = _tls_context(server.load_profile().identity)
    if protocols:
        context.set_alpn_protocols(protocols)
    return context


def first_reply(tls):
    tls.sendall(_messages.startup({}))
    return tls.recv(1000)


def test_a_users_name_crosses_the_network_only_under_tls_12(server):
    profile = add_user(server, "annabel", "read-only")
    relay = Relay(profile.port)
    with contextlib.closing(sealite.connect(replace(profile, port=relay.port))) as db:
        assert db.execute("select caller()").fetchall() == [("annabel",)]
    assert (b"annabel" in relay.requests) == (not server.has_tls13)


def test_libpq_gets_the_best_version_too(server):
    profile = add_user(server, "benedict", "read-only")
    relay = Relay(profile.port)
    with postgres_connection(profile, port=relay.port) as db:
        assert db.execute("select caller()").fetchall() == [("benedict",)]
    assert (b"benedict" in relay.requests) == (not server.has_tls13)


def test_a_client_that_has_only_tls_12_is_served(server):
    context = context_for(server)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    with dial(server) as plain:
        plain.sendall(_messages.SSL_REQUEST)
        assert plain.recv(1) == b"S"
        with context.wrap_socket(plain) as tls:
            assert first_reply(tls).startswith(b"R")


def test_handshakes_run_together_and_wait_for_no_stalled_one(server):
    context = context_for(server, "postgresql")

    def greeted(_):
        with dial(server) as plain, context.wrap_socket(plain) as tls:
            return first_reply(tls).startswith(b"R")

    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    stalled = context.wrap_bio(incoming, outgoing)

    def finish(step):
        while True:
            with contextlib.suppress(ssl.SSLWantReadError):
                return step()
            plain.sendall(outgoing.read())
            assert incoming.write(plain.recv(1 << 16)), "the server has hung up"

    with dial(server) as plain:
        with pytest.raises(ssl.SSLWantReadError):
            stalled.do_handshake()
        plain.sendall(outgoing.read())
        assert plain.recv(1, socket.MSG_PEEK)
        with ThreadPoolExecutor(8) as pool:
            assert all(pool.map(greeted, range(24)))
        finish(stalled.do_handshake)
        stalled.write(_messages.startup({}))
        assert finish(stalled.read).startswith(b"R")


def test_direct_tls_is_served(server):
    with dial(server) as plain, context_for(server, "postgresql").wrap_socket(plain) as tls:
        assert tls.selected_alpn_protocol() == "postgresql"
        assert tls.version() == ("TLSv1.3" if server.has_tls13 else "TLSv1.2")
        assert first_reply(tls).startswith(b"R")


def test_direct_tls_for_no_protocol_or_another_gets_an_error(server):
    with dial(server) as plain, context_for(server).wrap_socket(plain) as tls:
        assert b'must ask for "postgresql" by ALPN' in tls.recv(1000)
    with dial(server) as plain, pytest.raises(ssl.SSLError, match="no application protocol"):
        context_for(server, "h2").wrap_socket(plain)


def test_libpq_negotiates_directly(server):
    """psycopg brings a libpq of its own, which is 17 or later."""
    profile = server.load_profile()
    relay = Relay(profile.port)
    with postgres_connection(profile, port=relay.port, sslnegotiation="direct") as db:
        assert db.execute("select 'direct'").fetchall() == [("direct",)]
    assert relay.requests.startswith(b"\x16\x03")


def test_exec_passes_the_choice_on_to_psql(server):
    if int(subprocess.check_output(["psql", "--version"]).split()[2].split(b".")[0]) < 17:
        pytest.skip("psql is older than 17")
    script = "\\getenv how PGSSLNEGOTIATION\nselect :'how';"
    done = server.exec("psql", "-XAt", input=script, env={"PGSSLNEGOTIATION": "direct"})
    assert done.stdout == "direct\n", done.stderr


def test_etcd_is_reached_by_tls_13_while_clients_shake_hands(
    make_instance, current_server, tmp_path
):
    instance = make_instance()
    instance.env = {"SEALITE_SERVER": current_server}
    with Cluster(tmp_path / "etcd") as etcd, Proxy(etcd) as proxy:
        proxy.tls.minimum_version = ssl.TLSVersion.TLSv1_3
        with instance.start("--counter", etcd.uri_with([proxy.address])):
            instance.sql("create table t(x)")
            before, answer, turns = proxy.connections, proxy.answer, itertools.count()
            proxy.answer = lambda *call: answer(*call) if next(turns) % 4 else None
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(instance.sql, ["insert into t values (1)"] * 8))
            assert instance.sql("select count(*) from t") == [(8,)]
            assert proxy.connections > before + 1

        # Under TLS 1.3 a refusal arrives while the client is still sending.
        proxy.tls.verify_mode = ssl.CERT_REQUIRED
        assert instance.try_start("--counter", f"etcd://{proxy.address}") == 13
        assert "it refused TLS" in instance.log


def test_the_records_of_a_reply_leave_in_one_call(make_instance, tmp_path):
    """Each call would leave the enclave."""
    instance, trace = make_instance(), tmp_path / "trace"
    instance.env = {
        "SEALITE_SERVER": traced_server(tmp_path / "server", trace),
        "STRACE_OPTIONS": "-e trace=sendto",
    }
    with instance.start():
        instance.sql("select zeroblob(20000)")
    assert max(map(int, re.findall(r"= (\d+)$", trace.read_text(), re.MULTILINE))) > 20000


@pytest.mark.parametrize("spoilt_byte", [None, 12, -1], ids=["sound", "text", "tag"])
def test_a_record_that_was_changed_on_the_way_is_refused(server, spoilt_byte):
    """The server opens records with a function of its own, in the place of mbedTLS's."""
    received, to_send = ssl.MemoryBIO(), ssl.MemoryBIO()
    context = context_for(server, "postgresql")
    context.maximum_version = ssl.TLSVersion.TLSv1_2  # In 1.3 the client's cipher is chosen.
    tls = context.wrap_bio(received, to_send)

    def finish(step):
        while True:
            try:
                return step()
            except ssl.SSLWantReadError:
                plain.sendall(to_send.read())
                answer = plain.recv(16384)
                assert answer
                received.write(answer)

    with dial(server) as plain:
        finish(tls.do_handshake)
        plain.sendall(to_send.read())
        assert "CHACHA20" in tls.cipher()[0]
        tls.write(_messages.startup({}))
        record = bytearray(to_send.read())
        if spoilt_byte is None:
            plain.sendall(record)
            assert finish(tls.read).startswith(b"R")
        else:
            record[spoilt_byte] ^= 1
            plain.sendall(record)
            with pytest.raises(ssl.SSLError, match="BAD_RECORD_MAC"):
                finish(tls.read)
