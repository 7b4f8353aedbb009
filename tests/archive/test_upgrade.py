"""A database gains, changes and drops its archive by upgrades."""

import re

import pytest

from sealite.admin import WaitingUpgrade
from sealite.archive import rebuild
from sealite_manifest.build import Build
from support import SEALITE
from support.archived_site import (
    archive_of,
    await_protection,
    charter_with_archive,
    key_file,
    pin_archive,
    run_with,
)
from support.instance import Launcher
from support.modes import PATHS
from support.parties import NOTES, Parties
from support.s3_relay import holding
from support.site import ROWS, Site
from support.stored_format import read_counter
from support.tpm import Swtpm

NO_KEY = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}


@pytest.fixture(autouse=True)
def _the_host_reads_everywhere(s3_area, monkeypatch):
    for name, value in s3_area.environment().items():
        monkeypatch.setenv(name, value)


def build_for(site, uri):
    return site.deployment.build(charter_with_archive(site, uri))


def assert_archived(site, area, directory):
    await_protection(site)
    site.sql("create table if not exists later(x)")
    site.sql("insert into later values (1)")
    anchored = read_counter(site.machine.counter)  # The server's own commits may follow.
    assert rebuild(area.archive(), directory, commit=anchored.sequence).digest == anchored.digest


def test_an_archive_is_gained_moved_and_dropped(s3_area, s3_store, tmp_path):
    first, second = s3_area, s3_store.area()
    with Site(tmp_path / "site", "alice").create() as site:
        build = build_for(site, first.uri)
        assert site.machine.start(build) == "locked"
        printed = run_with(NO_KEY, site, "alice", "upgrade", build, status=17)
        assert "--archive-credentials" in printed
        printed = run_with(first.environment("writer"), site, "alice", "upgrade", build)
        assert f"archived to {first.location}" in printed
        assert_archived(site, first, tmp_path / "first")

        build = build_for(site, second.uri)
        assert site.machine.start(build) == "locked"
        left = first.names()
        assert "--archive-credentials" in site.run("alice", "upgrade", build, status=17)
        writer = key_file(site, second.credentials("writer"))
        site.run("alice", "upgrade", build, "--archive-credentials", writer)
        assert_archived(site, second, tmp_path / "second")
        assert first.names() == left

        build = build_for(site, "none")
        assert site.machine.start(build) == "locked"
        left = second.names()
        site.run("alice", "upgrade", build)
        site.sql("delete from later")
        assert archive_of(site).state == "none"
        assert second.names() == left
        assert site.machine.start(build) == "serving"
        assert site.rows() == ROWS


def test_a_planned_upgrade_brings_an_archive_to_a_database_that_serves(s3_area, tmp_path):
    with (
        Site(tmp_path / "site", "alice").create() as site,
        site.connect() as db,
        Launcher(tmp_path / "approval") as approval,
    ):
        build = build_for(site, s3_area.uri)
        printed = run_with(NO_KEY, site, "alice", "upgrade", build, "--wait", status=1)
        assert "--archive-credentials" in printed

        approval.env = s3_area.environment("writer")
        wait = ["--wait", "--interval=0.05", "--profile", site.profiles["alice"]]
        approval.spawn([SEALITE, "upgrade", build, *wait])
        approval.wait_for_log("the host has yet to start")
        db.execute("insert into t values (3, 'meanwhile')")
        site.machine.start(build)
        assert approval.wait() == 0, approval.log
        assert_archived(site, s3_area, tmp_path / "rebuilt")
        assert site.rows() == [*ROWS, (3, "meanwhile")]


def test_one_party_s_key_is_enough(s3_area, tmp_path):
    with Swtpm(tmp_path / "tpm") as tpm, Parties(tmp_path / "site", tpm.uri).create() as site:
        build = build_for(site, s3_area.uri)
        assert site.machine.start(build) == "locked"
        assert "waiting" in run_with(s3_area.environment("writer"), site, "bob", "upgrade", build)
        assert "upgraded" in run_with(NO_KEY, site, "alice", "upgrade", build)
        await_protection(site)
        assert site.notes() == NOTES


def test_a_sole_owner_cannot_plan_another_archive_without_its_key(s3_area, s3_store, tmp_path):
    with pin_archive(Site(tmp_path / "site", "alice"), s3_area).create() as site:
        build = build_for(site, s3_store.area().uri)
        profile = site.profiles["alice"].read_text()
        printed = site.run("alice", "upgrade", build, "--wait", status=1)
        assert re.search("changes the archive.*--archive-credentials", printed)
        assert site.profiles["alice"].read_text() == profile


def test_no_approval_is_spent_for_want_of_another_archive_s_key(s3_area, s3_store, tmp_path):
    second = s3_store.area()
    with pin_archive(
        Site(tmp_path / "site", "alice", "bob", threshold=2), s3_area
    ).create() as site:
        build = build_for(site, second.uri)
        measurement = Build.load(build).measurement
        alice, bob = (WaitingUpgrade(site.profiles[name], measurement) for name in site.owners)
        assert site.machine.start(build) == "locked"
        for approval in alice, bob:
            assert approval.poll() is None
            assert re.search("kept back.*--archive-credentials", approval.state)
        writer = key_file(site, second.credentials("writer"))
        assert "waiting" in site.run("bob", "upgrade", build, "--archive-credentials", writer)
        assert alice.poll().acted
        assert_archived(site, second, tmp_path / "rebuilt")


def test_a_planned_upgrade_that_keeps_the_archive_needs_no_key(s3_area, tmp_path):
    with pin_archive(Site(tmp_path / "site", "alice"), s3_area).create() as site:
        charter = site.deployment.charter("alice", "bob")
        build = site.deployment.build(charter_with_archive(site, s3_area.uri, charter))
        with Launcher(tmp_path / "approval") as approval:
            approval.env = NO_KEY
            wait = ["--wait", "--interval=0.05", "--profile", site.profiles["alice"]]
            approval.spawn([SEALITE, "upgrade", build, *wait])
            approval.wait_for_log("the host has yet to start")
            site.machine.start(build)
            assert approval.wait() == 0, approval.log
            assert "--archive-credentials" not in approval.log
        assert site.rows() == ROWS


def test_a_failed_upgrade_of_an_oblivious_database_ends_its_protection(s3_area, s3_store, tmp_path):
    """The other build commits before it fails, and the old archive lacks those commits."""
    with (
        s3_area.relayed() as far,
        pin_archive(Site(tmp_path / "site", "alice", mode=PATHS), far).create() as site,
    ):
        await_protection(site)
        second = s3_store.area()
        build = build_for(site, second.uri)
        assert site.machine.start(build) == "locked"
        before = read_counter(site.machine.counter).sequence
        reader = key_file(site, second.credentials("host"))
        site.run("alice", "upgrade", build, "--archive-credentials", reader, status=17)
        site.machine.stop()
        assert read_counter(site.machine.counter).sequence > before

        with holding(far.relay, "bases"):
            assert site.machine.start(site.build) == "serving"
            assert archive_of(site).state == "starting"
        assert_archived(site, s3_area, tmp_path / "rebuilt")
