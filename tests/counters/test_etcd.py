"""What is particular to the etcd counter, through `sealite dev`."""

import base64
import contextlib
import json
import socket

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

import sealite
from sealite_manifest.charter import Charter
from support.command import wait_until
from support.etcd import SERVER_NAME, USER, Cluster, EtcdError
from support.etcd_proxy import Proxy, response
from support.instance import Instance
from support.network import reserve_port
from support.pki import Authority

COUNTER_ERROR = sealite.CounterError.exit_status


@pytest.fixture(scope="module")
def etcd(tmp_path_factory):
    """One member with access control, which the tests leave running."""
    with Cluster(tmp_path_factory.mktemp("etcd"), rbac=True) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def created(etcd, tmp_path_factory):
    instance = Instance(tmp_path_factory.mktemp("created") / "instance")
    with create(instance, etcd.uri):
        return instance


@pytest.fixture
def database(created):
    """A stopped instance on `etcd`, which the tests leave able to start."""
    yield created
    created.kill()


def create(instance, uri):
    instance.start("--counter", uri).sql("create table t(x)")
    return instance


def commits(instance):
    with contextlib.closing(instance.connect(isolation_level=None)) as db:
        ((row,),) = db.execute("insert into t values (1) returning rowid").fetchall()
    return instance.sql("select x from t where rowid = ?", (row,)) == [(1,)]


def at(*addresses):
    """After creation the host gives nothing but addresses."""
    return "--counter", f"etcd://{','.join(addresses)}"


def address_of(listener):
    return f"127.0.0.1:{listener.getsockname()[1]}"


def refusal(instance, *options):
    assert instance.try_start(*options) == COUNTER_ERROR, instance.log
    return instance.log


def why_not(instance):
    with pytest.raises(sealite.CounterError) as refused:
        instance.sql("select 1")
    return str(refused.value)


def key_of(instance):
    return Charter.load(instance.directory / "charter.toml").counter.key


def test_one_member_and_no_credential_on_the_host(etcd, make_instance, runtime):
    with create(make_instance(runtime), etcd.uri) as instance:
        before, first_log = etcd.get(key_of(instance)), instance.log
        assert commits(instance)
        assert etcd.get(key_of(instance)) != before
        by_name = f"localhost:{etcd.nodes[0].address.rpartition(':')[2]}"
        assert commits(instance.restart(*at(by_name)))

    pem = etcd.client.key.read_bytes()
    scalar = serialization.load_pem_private_key(pem, None).private_numbers().private_value
    secrets = [etcd.password.encode(), scalar.to_bytes(32), pem.splitlines()[2]]
    files = [file.read_bytes() for file in instance.directory.rglob("*") if file.is_file()]
    for content in (*files, first_log.encode(), instance.log.encode()):
        assert not any(secret in content for secret in secrets)


def test_three_members_outlast_any_one(tmp_path, make_instance, runtime):
    with Cluster(tmp_path / "etcd", 3) as cluster:
        leader = cluster.leader()
        order = sorted(cluster.nodes, key=lambda node: node is not leader)
        instance = create(make_instance(runtime), cluster.uri_with([n.address for n in order]))
        for fail in (order[0].kill, order[1].pause, order[2].kill):
            cluster.start()
            fail()
            cluster.leader()
            assert commits(instance)


def test_a_member_without_a_quorum_is_not_read(tmp_path, make_instance):
    with Cluster(tmp_path / "etcd", 3) as cluster:
        instance = create(make_instance(), cluster.uri)
        for node in cluster.nodes[1:]:
            node.kill()
        wait_until(lambda: "no leader" in why_not(instance), "the member to step down")


def test_an_election_is_waited_out(etcd, database):
    refusals = [response({"message": "etcdserver: no leader"}, 503)] * 3

    def answer(path, forward):
        return [refusals.pop() if refusals else response(forward())]

    with Proxy(etcd) as proxy:
        proxy.answer = answer
        assert commits(database.start(*at(proxy.address)))


def test_dead_hung_and_unreachable_endpoints_are_left_behind(etcd, make_instance, runtime):
    with (
        create(make_instance(runtime), etcd.uri) as instance,
        reserve_port() as dead,
        socket.create_server(("127.0.0.1", 0)) as hung,
        # With its queue full it ignores connection attempts, as a machine that is off would.
        socket.create_server(("127.0.0.1", 0), backlog=0) as unreachable,
        socket.create_connection(unreachable.getsockname()),
    ):
        bad = map(address_of, (dead, hung, unreachable))
        instance.restart(*at(*bad, etcd.nodes[0].address))
        assert commits(instance)
        hung.setblocking(False)
        hung.accept()[0].close()
        with pytest.raises(BlockingIOError):
            hung.accept()


def test_the_search_for_a_member_goes_on_across_calls(etcd, database):
    with Proxy(etcd) as proxy, contextlib.ExitStack() as stack:
        # With the proxy, that is more silence than one call has time for.
        hung = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        database.start(*at(proxy.address, *map(address_of, hung), etcd.nodes[0].address))
        with contextlib.closing(database.connect(isolation_level=None)) as db:
            proxy.answer = lambda *_: []
            assert db.execute("insert into t values (1)").rowcount == 1


def test_an_expired_token_is_renewed(tmp_path, make_instance):
    key = Authority(tmp_path).issue("signer").key
    # Expiry is cut to a whole second, so a one-second token can die before its first use.
    flags = [f"--auth-token=jwt,priv-key={key},sign-method=ES256,ttl=3s"]
    with (
        Cluster(tmp_path / "etcd", rbac=True, flags=flags) as cluster,
        create(make_instance(), cluster.uri) as instance,
    ):
        (node,) = cluster.nodes
        later = node.call("auth/authenticate", {"name": USER, "password": cluster.password})
        request = {"key": base64.b64encode(key_of(instance).encode()).decode()}

        def expired():
            try:
                node.call("kv/range", request, later["token"])
            except EtcdError as error:
                return "invalid auth token" in str(error)

        wait_until(expired, "a token that is younger than the server's to expire")
        assert commits(instance)
        assert "warning: no etcd" not in instance.log


def test_one_connection_and_one_login_serve_many_commits(etcd, database):
    with Proxy(etcd) as proxy, database.start(*at(proxy.address)):
        before = proxy.connections, proxy.paths.count("auth/authenticate")
        assert all(commits(database) for _ in range(3))
        assert (proxy.connections, proxy.paths.count("auth/authenticate")) == before


def test_rsa_keys(etcd, make_instance):
    def issue(name, **options):
        return etcd.authority.issue(name, key=rsa.generate_private_key(65537, 2048), **options)

    client = issue("rsa-client")
    instance = create(make_instance(), etcd.uri_with(cert=client.certificate, key=client.key))
    with Proxy(etcd, issue("rsa-server", dns_name=SERVER_NAME, server=True)) as proxy:
        assert commits(instance.restart(*at(proxy.address)))


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("ca", "its certificate fails"),
        ("server_name", "Hostname mismatch"),
        ("password_file", "invalid user ID or password"),
        ("prefix", "permission denied"),
    ],
)
def test_a_mistake_is_found_before_the_charter_is_written(
    etcd, tmp_path, make_instance, change, complaint
):
    (tmp_path / "password").write_text("wrong")
    wrong = {
        "ca": Authority(tmp_path).certificate,
        "server_name": "other.test",
        "password_file": tmp_path / "password",
        "prefix": "/other/",
    }
    instance = make_instance()
    assert complaint in refusal(instance, "--counter", etcd.uri_with(**{change: wrong[change]}))
    assert not (instance.directory / "charter.toml").exists()


@pytest.mark.parametrize(
    ("certificate", "complaint"),
    [
        (None, "is not from the pinned CA"),
        ({}, "does not bear the pinned server name"),
        ({"dns_name": "other.test", "server": True}, "does not bear the pinned server name"),
        ({"common_name": SERVER_NAME, "server": True}, "does not bear the pinned server name"),
        ({"dns_name": SERVER_NAME, "server": False}, "is not one for a server"),
        ({"dns_name": SERVER_NAME, "server": None}, "is not one for a server"),
    ],
    ids=["other CA", "client", "other name", "common name", "client with the name", "no usage"],
)
def test_an_impostor_is_told_nothing(etcd, database, tmp_path, certificate, complaint):
    if certificate is None:
        identity = Authority(tmp_path).issue("impostor", dns_name=SERVER_NAME, server=True)
    else:
        identity = etcd.authority.issue("impostor", **certificate)
    with Proxy(etcd, identity) as proxy:
        assert complaint in refusal(database, *at(proxy.address))
        assert proxy.paths == []


@pytest.mark.parametrize("days", [(-9, -8), (8, 9)], ids=["past", "future"])
def test_the_hosts_clock_has_no_say_on_a_certificate(etcd, database, days):
    identity = etcd.authority.issue("dated", dns_name=SERVER_NAME, server=True, days=days)
    with Proxy(etcd, identity) as proxy:
        assert commits(database.start(*at(proxy.address)))


def test_a_restored_copy_of_the_cluster_is_refused(tmp_path, make_instance):
    with Cluster(tmp_path / "etcd") as cluster:
        with create(make_instance(), cluster.uri) as instance:
            pass
        snapshot = cluster.snapshot()
        cluster.restore(snapshot, same_id=True)
        assert instance.start().stop() == 0
        cluster.restore(snapshot, same_id=False)
        assert "not the pinned" in refusal(instance)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda value: value[:50] + bytes([value[50] ^ 1]) + value[51:], "forged"),
        (lambda value: value[:-1], "holds 115 bytes"),
        (lambda value: value + b"\0", "holds 117 bytes"),
        (lambda value: b"", "holds 0 bytes"),
        (lambda value: value * 1000, "too long"),
    ],
    ids=["forged", "short", "long", "empty", "huge"],
)
def test_a_changed_value_is_refused_and_left_alone(etcd, database, change, complaint):
    key = key_of(database)
    value = etcd.get(key)
    etcd.put(key, change(value))
    try:
        assert complaint in refusal(database)
        assert etcd.get(key) == change(value)
    finally:
        etcd.put(key, value)


def test_compaction_leaves_the_counter_working(etcd, database):
    assert commits(database.start())
    revision = etcd.call("kv/range", {"key": "AA=="})["header"]["revision"]
    etcd.call("kv/compaction", {"revision": revision, "physical": True})
    assert commits(database)


def test_a_swap_whose_reply_is_lost_is_never_taken_for_refused(etcd, database):
    key, meanwhile = key_of(database), []

    def answer(path, forward):
        reply = forward()
        if path != "kv/txn" or not meanwhile:
            return [response(reply)]
        meanwhile.pop()()
        return None

    def move_the_counter():
        landed.append(etcd.get(key))
        etcd.put(key, other)

    other, landed = etcd.get(key), []
    with Proxy(etcd) as proxy:
        proxy.answer = answer
        database.start(*at(proxy.address))
        meanwhile.append(lambda: None)
        assert commits(database)
        assert not meanwhile

        # The second copy of the swap fails its compare, and no read can tell about the first.
        meanwhile.append(move_the_counter)
        try:
            with pytest.raises(sealite.CommitUnknownError):
                commits(database)
        finally:
            database.kill()
            etcd.put(key, landed[0])


def test_replies_in_chunks_and_single_bytes(etcd, database):
    def answer(path, forward):
        body = json.dumps(forward()).encode()
        chunks = b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in (body[:26], body[26:]))
        whole = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n%b0\r\nA: b\r\n\r\n" % chunks
        return [bytes([byte]) for byte in whole]

    with Proxy(etcd) as proxy:
        proxy.answer = answer
        assert commits(database.start(*at(proxy.address)))


def test_bad_replies_are_errors_that_pass(etcd, database):
    header = etcd.call("kv/range", {"key": "AA=="})["header"]
    bad_replies = [
        (b"SSH-2.0-OpenSSH\r\n", "malformed HTTP"),
        (b"HTTP/1.1 200 OK\r\n\r\n", "malformed HTTP"),
        (response({"header": header}) * 2, "malformed HTTP"),
        (response({}), "not etcd's"),
        (response(b"[" * 3000), "not etcd's"),
        (response({"header": header, "kvs": [{"value": "?"}]}), "not etcd's"),
        (response({"header": header, "kvs": [{}, {}]}), "not etcd's"),
        (response({"header": header, "token": "a\r\nb"}), "not etcd's"),
        (response({"message": "no\nway"}, 403), '403, "noway"'),
    ]
    with Proxy(etcd) as proxy:
        honest = proxy.answer
        database.start(*at(proxy.address))
        for reply, complaint in bad_replies:
            proxy.answer = lambda *_, reply=reply: [reply]
            assert complaint in why_not(database)
            proxy.answer = honest
            assert commits(database)
