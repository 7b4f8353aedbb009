"""The charter's archive, and how the access key of its writer reaches the enclave."""

import struct

import pytest

import sealite
from sealite.admin import ArchiveStatus
from sealite.archive import Location
from sealite_manifest.build import Build
from sealite_manifest.charter import Charter
from support.archived_site import (
    archive_of,
    await_protection,
    key_file,
    pin_archive,
    run_with,
)
from support.command import wait_until
from support.deployment import Deployment, sealite_here
from support.etcd import Cluster
from support.parties import NOTES, Parties
from support.pki import Authority
from support.site import Site


@pytest.fixture
def area(s3_area, monkeypatch):
    """The environment has the host's key, which cannot write."""
    for name, value in s3_area.environment("host").items():
        monkeypatch.setenv(name, value)
    return s3_area


@pytest.fixture
def empty(area, tmp_path):
    with pin_archive(Site(tmp_path / "site", "alice"), area) as site:
        assert site.machine.start(site.build) == "empty"
        yield site


@pytest.fixture
def site(empty, area):
    run_with(area.environment("writer"), empty, "alice", "create")
    empty.sql("create table t(x)")
    await_protection(empty)
    return empty


NO_KEY = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}


def test_a_charter_pins_the_archive_and_its_build_tells_the_host(tmp_path):
    ca = Authority(tmp_path, "store-ca").certificate
    uri = f"s3://bucket/a=b?endpoint=store.example:9000&region=mars-1&ca={ca}"
    deployment = Deployment(tmp_path / "deployment")
    plain, file = deployment.charter("alice"), tmp_path / "archived.toml"
    said = "archived to s3://bucket/a=b/ at store.example:9000, certified by 'CN=store-ca'"
    assert said in sealite_here("charter", file, "--from", plain, "--archive", uri)
    (by_hand := tmp_path / "by-hand.toml").write_text(
        f'{plain.read_text()}\n[archive]\nuri = "{uri.replace(str(ca), ca.name)}"\n'
    )
    compiled = Charter.load(by_hand).compile()
    pem = ca.read_text()
    ca.unlink()

    assert compiled == Charter.load(file).compile()
    record = compiled.removeprefix(Charter.load(plain).compile())
    names = b"store.example\0store.example:9000\0mars-1\0/bucket/a%3Db/\0"
    assert record.startswith(struct.pack("!HI", 10, len(record) - 6) + names)
    assert said in sealite_here("build", file, "--runtime=native", "--output", tmp_path / "a &b")
    told = Location.parse(Build.load(tmp_path / "a &b").archive)
    assert (str(told), told.host, told.region) == (
        "s3://bucket/a=b/",
        "store.example:9000",
        "mars-1",
    )
    assert told.ca.read_text() == pem
    sealite_here("charter", tmp_path / "none.toml", "--from", file, "--archive", "none")
    assert Charter.load(tmp_path / "none.toml") == Charter.load(plain)


@pytest.mark.parametrize(
    ("uri", "cause"),
    [
        ("s3://bucket/a?endpoint=store", "needs ca=FILE"),
        ("s3://bucket/a?endpoint=store&ca={key}", "not a certificate"),
        (f"s3://bucket/{'a' * 600}?endpoint=store&ca={{ca}}", "too long"),
        ("", "malformed"),
    ],
)
def test_a_charter_is_refused_an_archive_that_the_enclave_could_not_pin(tmp_path, uri, cause):
    deployment = Deployment(tmp_path)
    old = deployment.charter("alice")
    uri = uri.format(key=deployment.keys / "alice.key", ca=deployment.keys / "alice.crt")
    new = tmp_path / "new.toml"
    assert cause in sealite_here("charter", new, "--from", old, "--archive", uri, status=1)


def test_a_key_is_never_shown_and_a_wrong_source_is_named(empty, area, tmp_path):
    secret = area.credentials("writer").secret
    file = tmp_path / "key"
    for content, cause in (
        (secret, "must be NAME=VALUE"),
        (f"AWS_SECRET_ACCESS_KEY={secret}", "no AWS_ACCESS_KEY_ID"),
        (f"AWS_ACCESS_KEY_ID=a\nAWS_SECRET_ACCESS_KEY={secret} x", "with no space"),
        (f"AWS_ACCESS_KEY_ID=a\nAWS_SECRET_ACCESS_KEY={secret}\nAWS_SESSION_TOKEN=t", "expire"),
    ):
        file.write_text(content)
        printed = empty.run("alice", "create", "--archive-credentials", file, status=1)
        assert cause in printed
        assert secret not in printed
    assert secret not in empty.run("alice", "create", "--archive-credentials", secret, status=2)
    assert "--archive-credentials" in run_with(NO_KEY, empty, "alice", "create", status=17)

    key_id = area.credentials("writer").key_id
    file.write_text(
        f"[other]\naws_access_key_id = x\n[default]\naws_access_key_id = {key_id}\n"
        f"aws_secret_access_key = {secret}\n"
    )
    assert "created" in empty.run("alice", "create", "--archive-credentials", file)
    await_protection(empty)
    assert all(secret.encode() not in stored for stored in empty.machine.stored().values())


def test_the_environment_is_not_read_without_an_archive(tmp_path):
    with Site(tmp_path, "alice") as site:
        site.machine.start(site.build)
        half = {"AWS_ACCESS_KEY_ID": "unrelated", "AWS_SECRET_ACCESS_KEY": ""}
        assert "unrelated" not in run_with(half, site, "alice", "create")
        assert "archive                 none" in site.run("alice", "status")
        both = half | {"AWS_SECRET_ACCESS_KEY": "secret"}
        rekey = ("rekey", "--archive-credentials=env")
        assert "has no archive" in run_with(both, site, "alice", *rekey, status=1)


def test_status_says_that_an_archive_protects_nothing_until_a_rekey_brings_a_good_key(empty, area):
    assert "protects nothing" in empty.run("alice", "create")
    wait_until(lambda: archive_of(empty).fault, "the bucket's refusal")
    nothing = "protects nothing yet: the bucket takes no writes"
    assert nothing in empty.run("alice", "status", status=17)
    run_with(area.environment("writer"), empty, "alice", "rekey", "--archive-credentials=env")
    await_protection(empty)
    assert "archive                 protecting" in empty.run("alice", "status")


def test_an_unlock_and_a_rekey_keep_the_key_unless_they_are_given_another(site, area):
    site.machine.lose_sealing_key()
    assert site.machine.start(site.build) == "locked"
    assert "unlocked" in site.run("alice", "unlock")
    site.run("alice", "rekey")
    site.sql("insert into t values (1)")

    second = area.new_user("writer")
    area.revoke(area.credentials("writer"))
    with pytest.raises(sealite.CommitUnknownError):
        site.sql("insert into t values (2)")
    with pytest.raises(sealite.ArchiveError):
        site.sql("insert into t values (3)")
    assert "failing: writes are refused" in site.run("alice", "status", status=17)
    site.run("alice", "rekey", "--archive-credentials", key_file(site, second))
    site.sql("insert into t values (4)")

    third = area.new_user("writer")
    area.revoke(second)
    assert site.machine.start(site.build, "unlock") == "locked"
    assert "unlocked" in site.run("alice", "unlock", "--archive-credentials", key_file(site, third))
    site.sql("insert into t values (5)")
    assert site.sql("select x from t") == [(1,), (2,), (4,), (5,)]
    assert archive_of(site) == ArchiveStatus(
        "protecting", pin=Charter.load(site.charter).archive.digest()
    )


def test_a_restore_takes_a_key_since_a_backup_has_none(site, area):
    restore = ("restore", site.backup())
    new = site.successor()
    assert new.machine.start(new.build, "restore") == "empty"
    assert "--archive-credentials" in run_with(NO_KEY, new, "alice", *restore, status=17)
    assert "restored" in run_with(area.environment("writer"), new, "alice", *restore)
    await_protection(new)
    assert area.names(f"{new.database_id.hex()}/bases/")


def test_the_keeper_gives_the_key_for_parties(area, tmp_path):
    with (
        Cluster(tmp_path / "etcd") as cluster,
        pin_archive(Parties(tmp_path / "site", cluster.uri, keeper="kim"), area) as site,
    ):
        assert site.machine.start(site.build) == "empty"
        site.profiles |= site.new_profiles(site.machine, None, names=["kim"])
        writer = key_file(site, area.credentials("writer"))
        site.run("kim", "credentials", cluster.uri, "--archive-credentials", writer)
        assert "waiting" in run_with(NO_KEY, site, "bob", "create")
        assert "created" in run_with(NO_KEY, site, "alice", "create")
        await_protection(site)
        site.sql("call add('kept')")
        assert site.notes() == NOTES


def test_a_rekey_points_at_a_new_key_that_cannot_write(site, area):
    rekey = ("rekey", "--archive-credentials=env")
    said = run_with(area.environment("host"), site, "alice", *rekey, status=17)
    assert "403 AccessDenied" in said
    assert "check that the new access key may write" in said
    site.sql("insert into t values (1)")
