"""Acts that fail, or that wait for the writer's turn, beside other owners' commands."""

import contextlib
import io
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import sealite
from sealite import _messages, admin
from sealite.admin._key_slots import KeySlots
from sealite.keys import load_recovery_key
from support.builds import rebuilt_server
from support.etcd import USER, Cluster
from support.parties import STEPS, Parties
from support.site import ROWS, Site, full_disk
from support.tpm import Swtpm


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("etcd"), rbac=True) as running:
        yield running


def login(cluster, name, directory, role=USER):
    """The URI for a new user of etcd."""
    (password := directory / f"{name}.password").write_text("secret\n")
    cluster.call("auth/user/add", {"name": name, "password": "secret", "options": {}})
    cluster.call("auth/user/grant", {"user": name, "role": role})
    return cluster.uri_with(user=name, password_file=password)


@pytest.mark.parametrize("expired", ["before", "after"])
def test_a_repeated_unlock_uses_its_new_credentials(cluster, expired, tmp_path):
    old, new = (login(cluster, f"{name}-{expired}", tmp_path) for name in ("old", "new"))
    with Site(tmp_path / "site", "alice", counter_uri=old).create() as site:
        assert site.machine.start(site.build, "unlock") == "locked"
        if expired == "before":
            cluster.call("auth/user/delete", {"name": "old-before"})
        with full_disk(site):
            site.run("alice", "unlock", "--counter", new, status=1)
        assert "unlocked" in site.run("alice", "unlock", "--counter", new)
        if expired == "after":
            cluster.call("auth/user/delete", {"name": "old-after"})
        assert site.machine.start(site.build) == "serving"
        assert site.rows() == ROWS


def test_a_repeated_creation_uses_its_new_credentials(cluster, tmp_path):
    cluster.call("auth/role/add", {"name": "reader"})
    everything = {"permType": "READ", "key": "AA==", "range_end": "AA=="}
    cluster.call("auth/role/grant", {"name": "reader", "perm": everything})
    reader = login(cluster, "reader", tmp_path, role="reader")
    with Site(tmp_path / "site", "alice", counter_uri=cluster.uri) as site:
        assert site.machine.start(site.build) == "empty"
        site.run("alice", "create", "--counter", reader, status=13)
        cluster.call("auth/user/delete", {"name": "reader"})
        assert "created" in site.run("alice", "create", "--counter", cluster.uri)


def test_a_failed_rekey_forgets_its_credentials(cluster, tmp_path):
    other = login(cluster, "other", tmp_path)
    with Site(tmp_path / "site", "alice", counter_uri=cluster.uri).create() as site:
        with full_disk(site):
            site.run("alice", "rekey", "--counter", other, status=1)
        assert site.rows() == ROWS
        cluster.call("auth/user/delete", {"name": "other"})
        assert site.rows() == ROWS


def test_a_creation_whose_schema_fails_leaves_the_counter_free(tmp_path):
    with Swtpm(tmp_path / "tpm") as tpm, Parties(tmp_path / "site", tpm.uri) as site:
        # `sealite charter` tries this outside a transaction, and the enclave inside one.
        wrong = site.successor(tpm.uri, site.charter_with(("pragma synchronous = full", *STEPS)))
        wrong.profiles = wrong.new_profiles(wrong.machine, None)
        assert wrong.machine.start(wrong.build) == "empty"
        assert "step 1" in wrong.together("create", status=1)
        wrong.machine.stop()
        site.create()


def test_a_waiting_rekey_does_not_hold_up_the_writer_that_it_waits_for(tmp_path):
    with (
        Site(tmp_path / "site", "alice").create() as site,
        ThreadPoolExecutor() as pool,
        site.admin() as writer,
        site.admin() as other,
    ):
        writer._session.exchange(_messages.query("begin immediate")).check()
        rekey = pool.submit(other.rekey)
        time.sleep(1)
        with pytest.raises(sealite.OperationalError, match="inside a transaction"):
            writer.challenge()
        writer._session.exchange(_messages.query("rollback"))
        rekey.result()


def test_a_postponed_entry_does_not_delay_a_revocation(tmp_path):
    with Site(tmp_path / "site", "alice").create() as site:
        file = tmp_path / "eve" / "eve.toml"
        site.run("alice", "user", "add", "eve", "--role", "read-write", "--output", file)
        with contextlib.closing(sealite.connect(file, isolation_level=None)) as eve:
            with full_disk(site), site.admin() as alice:
                with pytest.warns(admin.UnrecordedWarning):
                    alice.export(io.BytesIO().write)
                eve.execute("begin immediate")
            with site.admin() as alice, ThreadPoolExecutor() as pool:
                revocation = pool.submit(alice.revoke_user, "eve")
                time.sleep(2)
                with contextlib.suppress(sealite.Error):
                    eve.execute("delete from t")
                    eve.execute("commit")
                revocation.result()
        assert site.rows() == ROWS


def test_a_failed_upgrade_spends_the_shares_whatever_the_other_root_holds(tmp_path):
    with Swtpm(tmp_path / "tpm") as tpm, Parties(tmp_path / "site", tpm.uri).create() as site:
        root = site.machine.data / "root"
        earlier = root.read_bytes()
        site.run("alice", "rekey")
        site.machine.stop()
        half = len(earlier) // 2
        current = root.read_bytes()
        build = site.deployment.build(site.charter, server=rebuilt_server(tmp_path / "b"))
        # The host puts a root from before the rekey in the slot that is not anchored.
        root.write_bytes(current[:half] + earlier[half:])
        assert site.machine.start(build) == "locked"
        site.profiles = site.new_profiles(site.machine, site.database_id, build)
        assert "waiting" in site.run("bob", "upgrade", build)
        with site.admin("mallory") as mallory:
            now, old = map(KeySlots.verify, mallory.key_slots())
            share = now.shares.open([load_recovery_key(site.profile("mallory").identity)])
            wrong = share[:1] + bytes(32)
            with full_disk(site), pytest.raises(sealite.Error):
                mallory.release({now.digest: share, old.digest: wrong})
            assert mallory.release({now.digest: share}).state == "locked"
