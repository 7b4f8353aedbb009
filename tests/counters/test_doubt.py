"""What may happen while etcd answers reads, but confirms no commit."""

import contextlib
import itertools
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

import sealite
from sealite.admin import Admin
from support.etcd import Cluster
from support.etcd_proxy import Proxy, response
from support.raw_client import NATIVE, RawClient
from support.users import add_user, define


@pytest.fixture(scope="module")
def etcd(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("etcd")) as cluster:
        yield cluster


@pytest.fixture
def proxy(etcd):
    with Proxy(etcd) as made:
        yield made


def behind(proxy, etcd, instance, *options):
    instance.start("--counter", etcd.uri, *options)
    return instance.restart("--counter", f"etcd://{proxy.address}", *options)


REFUSAL = [response({"message": "etcdserver: permission denied"}, 400)]


@contextlib.contextmanager
def answering(proxy, answer):
    usual, proxy.answer = proxy.answer, answer
    yield
    proxy.answer = usual


def confirming_one_commit(proxy):
    swaps = itertools.count()
    return answering(
        proxy,
        lambda path, forward: (
            REFUSAL if path == "kv/txn" and next(swaps) else [response(forward())]
        ),
    )


def test_nobody_slips_in_while_their_revocation_is_in_doubt(etcd, proxy, make_instance):
    """Eve comes during the last try at the swap, and her own check of the counter is slow."""
    instance = behind(proxy, etcd, make_instance())
    eve = add_user(instance, "eve", "read-write")
    swaps, logins, pauses = itertools.count(1), [], []

    def answer(path, forward):
        if path == "kv/txn" and next(swaps) == 6:  # Three tries, each sent twice.
            logins.append(pool.submit(RawClient, eve))
            pauses.extend([0.3, 0.3, 0.3, 1])
        time.sleep(pauses.pop() if pauses else 0)
        return REFUSAL if path == "kv/txn" else [response(forward())]

    def has_no_session():
        with contextlib.suppress(sealite.Error), logins[0].result() as client:
            client.run("select 1")
            return False
        return True

    with ThreadPoolExecutor() as pool, RawClient(instance.load_profile()) as owner:
        with answering(proxy, answer):
            reply = owner.ask(f"SEALITE USER REVOKE {b'eve'.hex()}")
            assert isinstance(reply.error, sealite.CommitUnknownError)
            wait(logins)
        with Admin(instance.profile) as admin:
            assert len(admin.users()) == 1
        assert has_no_session()


def test_under_a_budget_a_trace_in_doubt_hides_how_the_call_went(etcd, proxy, make_instance):
    instance = behind(proxy, etcd, make_instance(), "--oblivious")
    define(
        instance, "guess(n INTEGER) AUDIT FAILURES AS select refuse('no') where :n <> 7; select 1"
    )
    errors = set()
    with RawClient(instance.load_profile(), NATIVE) as client:
        client.ask("pragma sealite_budget = 8").check()
        for guess in 1, 7:
            client.ask("call guess(7)").check()
            with confirming_one_commit(proxy):
                reply = client.ask(f"call guess({guess})")
            assert (type(reply.error), reply.rows) == (sealite.CommitUnknownError, [])
            errors.add(str(reply.error))
    assert len(errors) == 1
