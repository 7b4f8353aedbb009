"""Restores and new credentials, on a real etcd and a real swtpm."""

import contextlib
import hashlib
import shutil
import struct
import tomllib

import pytest

import sealite
from support.counter_services import counter_service
from support.deployment import sealite_here
from support.etcd import USER, Cluster
from support.site import ROWS, Site

pytestmark = pytest.mark.every_mode()

KINDS = ["etcd", "tpm"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("etcd"), rbac=True) as running:
        yield running


@pytest.fixture
def uri_of(cluster, tmp_path):
    """Each charter gets a key or an index of its own there."""
    with contextlib.ExitStack() as stack:

        def find(kind):
            if kind == "tpm":
                return stack.enter_context(counter_service(kind, tmp_path / "tpm")).uri
            return cluster.uri if kind == "etcd" else None

        yield find


def assert_retired(site, db):
    """`db` was connected before."""
    with pytest.raises((sealite.CounterError, sealite.SupersededError, sealite.CommitUnknownError)):
        db.execute("insert into t values (9, 'too late')")
    with pytest.raises((sealite.CounterError, sealite.SupersededError)):
        site.rows()
    with pytest.raises(sealite.CounterError):
        site.machine.start(site.build)


def assert_lives(site):
    assert site.rows() == ROWS
    site.sql("update t set value = value || ''")
    assert site.machine.start(site.build) == "serving"
    assert site.rows() == ROWS


@pytest.mark.parametrize("case", [*KINDS, "etcd, deleted"])
def test_a_restore_takes_the_counter_from_the_running_database(
    uri_of, cluster, case, tmp_path, database_mode
):
    uri = uri_of(case.partition(",")[0])
    with (
        Site(tmp_path / "site", "alice", counter_uri=uri, mode=database_mode).create() as site,
        site.connect() as db,
    ):
        backup = site.backup()
        db.execute("delete from t")
        new = site.successor(uri)
        assert new.machine.start(new.build, "restore") == "empty"
        if case.endswith("deleted"):
            cluster.delete(tomllib.loads(site.charter.read_text())["counter"]["key"])
        else:
            unpinned = new.new_profiles(new.machine, None)["alice"]
            sealite_here("create", "--counter", uri, "--profile", unpinned, status=13)
            assert site.rows() == []
        assert "restored" in new.run("alice", "restore", backup)
        assert_retired(site, db)
        assert_lives(new)


@pytest.mark.parametrize(("old", "kind"), [("etcd", "tpm"), ("tpm", "etcd"), ("etcd", "file")])
def test_a_restore_onto_another_counter_retires_the_old_one(
    uri_of, old, kind, tmp_path, database_mode
):
    old_uri, uri = uri_of(old), uri_of(kind)
    with (
        Site(tmp_path / "site", "alice", counter_uri=old_uri, mode=database_mode).create() as site,
        site.connect() as db,
    ):
        restore = ["restore", site.backup(), *(["--counter", uri] if uri else [])]
        charter = site.deployment.charter("alice", counter=uri, oblivious=database_mode.oblivious)
        new = site.successor(uri, charter)
        new.machine.start(new.build, "restore")
        if old == "tpm":
            assert "--with-tpm" in new.run("alice", *restore, "--old-counter", old_uri, status=1)
            new = site.successor(uri, charter, build_options=["--with-tpm"])
            new.machine.start(new.build, "restore")
        assert "--old-counter" in new.run("alice", *restore, status=1)
        db.execute("delete from t")
        assert "restored" in new.run("alice", *restore, "--old-counter", old_uri)
        assert_retired(site, db)
        assert_lives(new)


@pytest.mark.parametrize("old", KINDS)
def test_a_lost_counter_must_be_declared_lost(cluster, old, tmp_path, database_mode):
    with (
        counter_service(old, tmp_path / "old") as service,
        Site(
            tmp_path / "site", "alice", counter_uri=service.uri, mode=database_mode
        ).create() as site,
    ):
        restore = ["restore", site.backup(), "--counter", cluster.uri, "--old-counter"]
        site.machine.stop()
        service.take_down()
        with pytest.raises(sealite.CounterError):
            site.machine.start(site.build)
        new = site.successor(
            cluster.uri,
            site.deployment.charter(
                "alice", counter=cluster.uri, oblivious=database_mode.oblivious
            ),
        )
        new.machine.start(new.build, "restore")
        cause, status = ("--with-tpm", 1) if old == "tpm" else ("could not be retired", 13)
        assert cause in new.run("alice", *restore, service.uri, status=status)
        assert "restored" in new.run("alice", *restore, "lost")
        assert_lives(new)


def test_the_old_counter_is_kept_if_the_new_one_cannot_be_written(cluster, tmp_path, database_mode):
    with Site(
        tmp_path / "site", "alice", counter_uri=cluster.uri, mode=database_mode
    ).create() as site:
        new = site.successor(
            cluster.uri,
            site.deployment.charter(
                "alice", counter=cluster.uri, oblivious=database_mode.oblivious
            ),
        )
        new.machine.start(new.build, "restore")
        restore = ["restore", site.backup(), "--old-counter", cluster.uri]
        assert "credentials" in new.run("alice", *restore, status=13)
        stranger = login(cluster, "nobody", tmp_path, known=False)
        new.run("alice", *restore, "--counter", stranger, status=13)
        assert_lives(site)


def login(cluster, name, directory, known=True):
    """The URI for a new user of etcd."""
    password = directory / f"{name}.password"
    password.write_text(f"secret of {name}\n")
    if known:
        cluster.call(
            "auth/user/add", {"name": name, "password": f"secret of {name}", "options": {}}
        )
        cluster.call("auth/user/grant", {"user": name, "role": USER})
    return cluster.uri_with(user=name, password_file=password)


def test_an_upgrade_to_a_charter_with_another_counter_can_be_given_up(
    cluster, tmp_path, database_mode
):
    with Site(tmp_path, "alice", counter_uri=cluster.uri, mode=database_mode).create() as site:
        policy = site.profile().policy
        build = site.deployment.build(
            site.deployment.charter("alice", counter=cluster.uri, oblivious=database_mode.oblivious)
        )
        site.machine.start(build)
        assert "--from" in site.run("alice", "upgrade", build, status=13)
        assert site.machine.start(site.build) == "serving"
        site.run("alice", "upgrade", site.build)
        assert site.profile().policy == policy
        assert site.rows() == ROWS


def test_an_upgrade_cannot_move_to_a_file_that_the_host_has_filled(
    cluster, tmp_path, database_mode
):
    with Site(tmp_path, "alice", counter_uri=cluster.uri, mode=database_mode).create() as site:
        site.machine.stop()
        machine = site.new_machine(None)
        shutil.copytree(site.machine.directory / "data", machine.directory / "data")
        shutil.copytree(site.machine.platform, machine.platform)
        value = cluster.get(tomllib.loads(site.charter.read_text())["counter"]["key"])[4:-32]
        slot = b"SLCOUNTR" + struct.pack(">HHQ", 1, 1, 1) + value
        slot += hashlib.blake2b(slot, digest_size=32).digest()
        machine.counter.write_bytes(slot.ljust(4096, b"\0") + slot)
        charter = site.deployment.charter("alice", oblivious=database_mode.oblivious)
        build = site.deployment.build(charter)
        assert machine.start(build) == "locked"
        site.profiles = site.new_profiles(machine, site.database_id)
        assert "cannot change the counter" in site.run("alice", "upgrade", build, status=13)


def test_etcd_s_credentials_are_replaced(cluster, tmp_path, database_mode):
    first, second, third = (login(cluster, name, tmp_path) for name in ("one", "two", "three"))
    wrong = login(cluster, "nobody", tmp_path, known=False)
    with Site(tmp_path / "site", "alice", counter_uri=first, mode=database_mode).create() as site:
        backup = site.backup()
        site.run("alice", "rekey", "--counter", wrong, status=13)
        site.run("alice", "rekey")
        assert_lives(site)

        site.run("alice", "rekey", "--counter", second)
        cluster.call("auth/user/delete", {"name": "one"})
        assert_lives(site)

        cluster.call("auth/user/delete", {"name": "two"})
        with pytest.raises(sealite.CounterError):
            site.machine.start(site.build)
        assert site.machine.start(site.build, "unlock") == "locked"
        site.run("alice", "unlock", status=13)
        site.run("alice", "unlock", "--counter", wrong, status=13)
        assert "unlocked" in site.run("alice", "unlock", "--counter", third)
        assert_lives(site)

        new = site.successor(first)
        new.machine.start(new.build, "restore")
        new.run("alice", "restore", backup, status=13)
        assert "restored" in new.run("alice", "restore", backup, "--counter", third)
        assert_lives(new)


def test_credentials_that_cannot_write_do_not_replace_good_ones(cluster, tmp_path, database_mode):
    reader = login(cluster, "reader", tmp_path)
    cluster.call("auth/user/revoke", {"name": "reader", "role": USER})
    cluster.call("auth/role/add", {"name": "reader"})
    everything = {"permType": "READ", "key": "AA==", "range_end": "AA=="}
    cluster.call("auth/role/grant", {"name": "reader", "perm": everything})
    cluster.call("auth/user/grant", {"user": "reader", "role": "reader"})
    with Site(
        tmp_path / "site", "alice", counter_uri=cluster.uri, mode=database_mode
    ).create() as site:
        site.run("alice", "rekey", "--counter", reader, status=13)
        assert_lives(site)
