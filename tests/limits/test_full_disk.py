"""A full disk is named, to clients and to the operator, and is over when there is room."""

import contextlib
import errno
import json
import os
import resource
import shutil
from unittest import mock

import pytest

import sealite
from sealite_launcher.monitoring.disk import Disk
from support.command import wait_until
from support.deployment import sealite_here
from support.limited import Limited, get, samples
from support.parties import NOTES, Parties
from support.site import ROWS, Site, full_disk
from support.small_disk import small_disk
from support.tpm import Swtpm

MIB = 1 << 20
INSERT = "insert into t values (randomblob(100000))"
COUNT = "select count(*) from t"
SORT = "select count(*) from (select randomblob(1000) r from generate_series(1, 9000) order by r)"
FULL = "the disk is full"
ORDINARY_REPORT = {"memory_bytes": 0}


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk") as mounted:
        yield mounted


@pytest.fixture
def server(disk, runtime, tmp_path):
    """`sealite dev` on the disk, not yet started. Its log is elsewhere."""
    with Limited(disk.path / "instance", runtime) as instance:
        instance.prefix, instance.log_file = disk.prefix, tmp_path / "log"
        yield instance


@contextlib.contextmanager
def no_room():
    with pytest.raises(sealite.OperationalError) as refusal:
        yield
    assert refusal.value.sqlstate == "53100", refusal.value
    assert "denied" not in str(refusal.value)


def insert_until_refused(db):
    """Returns how many rows were acknowledged."""
    with no_room():
        for acknowledged in range(1000):  # noqa: B007
            db.execute(INSERT)
    return acknowledged


def await_health(launcher, text):
    wait_until(lambda: text in get(launcher, "/health")[1], text)
    healthy = text == "healthy"
    assert get(launcher, "/health")[0] == (200 if healthy else 503)
    facts = json.loads(sealite_here("status", launcher.directory, "--json", status=1 - healthy))
    assert (facts["state"], facts["healthy"]) == ("serving", healthy)
    assert healthy or text in facts["problem"]


def test_the_database_fills_the_disk(server, disk):
    server.limit().sql("create table t(x)")
    await_health(server, "healthy")
    disk.fill(leaving=3 * MIB)
    db = server.session()
    rows = insert_until_refused(db)
    assert rows > 10
    await_health(server, FULL)
    for _ in range(3):
        failed = server.metric("failed_writes_total")
        with no_room():
            db.execute(INSERT)
        wait_until(lambda: server.metric("failed_writes_total") > failed, "a report")  # noqa: B023
    assert db.execute(COUNT).fetchall() == [(rows,)]
    assert server.metric("healthy") == 0
    assert server.metric("disk_free_bytes") < MIB

    disk.make_room()
    await_health(server, "healthy")  # With no write to show it.
    db.execute(INSERT)
    assert (server.log.count(FULL), server.log.count("can be written again")) == (1, 1)
    server.kill()
    assert server.limit().sql(COUNT) == [(rows + 1,)]


@pytest.mark.parametrize(
    "options",
    [[], pytest.param(["--oblivious"], marks=pytest.mark.long)],
    ids=["ordinary", "oblivious"],
)
def test_one_statement_that_is_too_large_is_not_a_full_disk(server, disk, options):
    db = server.limit(*options).session()
    db.execute("create table t(x)")
    disk.fill(leaving=16 * MIB)
    with no_room():
        db.execute("insert into t select randomblob(100000) from generate_series(1, 200)")
    wait_until(lambda: server.metric("failed_writes_total"), "a report")
    await_health(server, "healthy")  # A load balancer sends no commit until then.
    db.execute(INSERT)


def test_a_reader_whose_sorts_keep_failing_does_not_make_it_unhealthy(server, disk, tmp_path):
    server.limit(report_time="300ms")
    server.command("user", "add", "reader", "--role=read-only", "--output", tmp_path / "r.toml")
    reader = server.session(tmp_path / "r.toml")
    disk.fill(leaving=6 * MIB)
    counts = [server.metric("failed_writes_total")]

    def healthy_in_a_report_of_new_failures():
        with no_room():
            reader.execute(SORT).fetchall()
        now = samples(get(server, "/metrics")[1])
        counts.append(now.get("sealite_failed_writes_total"))
        return counts[-1] and counts[-1] != counts[-2] and now["sealite_healthy"]

    wait_until(healthy_in_a_report_of_new_failures, "health")
    server.sql("create table t(x)")


def test_status_names_a_disk_that_has_no_room_for_its_file(server, disk):
    """The first release removes the file when it stops."""
    server.limit().sql("create table t(x)")
    assert server.stop() == 0
    (server.directory / "status.json").unlink()
    disk.fill(leaving=1)
    server.limit()
    assert FULL in sealite_here("status", server.directory, status=1)
    disk.make_room()
    wait_until((server.directory / "status.json").read_bytes, "the file")
    await_health(server, "healthy")


def test_a_restart_serves_reads(server, disk):
    server.limit().sql("create table t as select 'kept' x")
    assert server.stop() == 0
    disk.fill()
    db = server.limit().session()
    await_health(server, FULL)
    assert db.execute("select * from t").fetchall() == [("kept",)]
    for statement in INSERT, SORT:
        with no_room():
            db.execute(statement).fetchall()
    disk.make_room()
    for statement in INSERT, SORT:
        db.execute(statement).fetchall()
    await_health(server, "healthy")
    assert server.verify().returncode == 0


@pytest.mark.long
def test_an_oblivious_server_refuses_reads_by_name(server, disk, tmp_path):
    db = server.limit("--oblivious").session()
    db.executescript(
        "create table t as select 'kept' x; create table u as select zeroblob(1500000)"
    )
    server.limit().kill()  # The stop gives back the free blocks, and the kill calls for a shuffle.
    disk.fill(leaving=2 * MIB)  # Enough for an ordinary server, but not for a shuffle.
    server.limit()
    await_health(server, FULL)
    with no_room():
        server.sql("select * from t")
    server.command("backup", tmp_path / "backup")
    disk.make_room()
    await_health(server, "healthy")
    assert server.sql("select * from t") == [("kept",)]


@pytest.mark.parametrize(
    "oblivious", [False, pytest.param(True, marks=pytest.mark.long)], ids=["ordinary", "oblivious"]
)
def test_parties_on_a_host_whose_log_is_on_the_disk(disk, runtime, oblivious, tmp_path):
    with (
        Swtpm(tmp_path / "tpm") as tpm,
        Parties(tmp_path / "site", tpm.uri, oblivious=oblivious, runtime=runtime) as site,
        site.deployment,
    ):
        host = site.deployment.host(disk.path / "host")
        options = [site.build, f"--counter={tpm.uri}", "--limit=report_time=100ms"]
        host.start(*options, listen=site.machine.address, prefix=disk.prefix)
        site.profiles = site.new_profiles(host, None)
        site.together("create")
        site.sql("call add('kept')")
        assert host.stop() == 0
        if oblivious:  # The next start has to shuffle.
            host.start(*options, listen=site.machine.address, prefix=disk.prefix).kill()

        def status(expected):
            return sealite_here("status", host.directory, status=expected)

        def launch():
            host.launch(*options, listen=site.machine.address, prefix=disk.prefix)

        host.log_file = disk.path / "next log"
        host.log_file.touch()
        disk.fill()
        if oblivious:  # The schema cannot be checked without a shuffle.
            host.log_file = tmp_path / "log"
            launch()
            assert host.wait() == 1
            assert FULL in host.log
            disk.make_room()
            host.start(*options, listen=site.machine.address, prefix=disk.prefix)
        else:
            launch()
            wait_until(lambda: FULL in status(1) or not host.running, "the status")
            assert (host.running, host.log) == (True, "")
            assert site.notes() == NOTES
            with no_room():
                site.sql("call add(?)", ["x" * 500_000])
            disk.make_room()
        site.sql("call add('later')", name="alice")
        assert site.notes() == [*NOTES, ("later",)]
        assert host.stop() == 0


def test_a_file_size_limit_is_a_full_disk(tmp_path, runtime):
    with Limited(tmp_path / "instance", runtime) as server:
        server.prefix = ["prlimit", f"--fsize={7 * MIB}:"]
        server.limit().sql("create table t(x)")
        db = server.session()
        rows = insert_until_refused(db)
        await_health(server, "file-size limit")
        resource.prlimit(
            server.server_pid, resource.RLIMIT_FSIZE, resource.getrlimit(resource.RLIMIT_FSIZE)
        )
        await_health(server, "healthy")
        db.execute(INSERT)
        assert db.execute(COUNT).fetchall() == [(rows + 1,)]


def test_a_refused_rekey_does_not_stop_the_writing(tmp_path, runtime):
    with Site(tmp_path / "site", "alice", runtime=runtime).create() as site:
        key = site.master_key()
        with full_disk(site), site.admin() as admin, no_room():
            admin.rekey()
        site.sql("insert into t values (3, 'later')")
        site.machine.kill()
        assert site.master_key() == key
        assert site.machine.start(site.build) == "serving"
        assert site.rows() == [*ROWS, (3, "later")]


def test_a_quota_is_found_by_trying(tmp_path):
    """The free space does not show one. Setting one up takes root, so the call is replaced."""
    for name in "root", "blocks":
        (tmp_path / name).touch()
    disk, report = Disk(tmp_path), ORDINARY_REPORT | {"failed_writes": 1}
    quota = OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))
    with mock.patch("os.posix_fallocate", side_effect=quota):
        assert disk.look({})[1] is None
        for _ in range(2):
            assert "quota exceeded" in disk.look(report)[1]
    assert disk.look(report)[1] is None
    assert disk.look(report | {"failed_writes": 2})[1] is None
    assert "has just failed" in disk.look({"failed_writes": 3})[1]  # An oblivious server's.


@pytest.mark.parametrize(
    ("report", "too_little_mib", "enough_mib"),
    [(ORDINARY_REPORT, 16, 40), ({}, 1024, 1600)],
    ids=["checkpoint", "shuffle"],
)
def test_a_large_database_needs_room_for_its_upkeep(tmp_path, report, too_little_mib, enough_mib):
    """The smallest statement may need that, and would fail again and again."""
    (tmp_path / "root").touch()
    with (tmp_path / "blocks").open("wb") as blocks:
        blocks.truncate(1024 * MIB)
    disk, usage = Disk(tmp_path), shutil.disk_usage(tmp_path)

    def problem(free_mib, failed_end):
        with mock.patch("shutil.disk_usage", return_value=usage._replace(free=free_mib * MIB)):
            return disk.look(report | {"failed_end": failed_end})[1]

    assert problem(too_little_mib, 0) is None
    assert FULL in problem(too_little_mib, 1 << 40)
    assert problem(enough_mib, 1 << 40) is None
