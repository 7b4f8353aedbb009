"""`sealite adopt`: going back, lost counters, leaked secrets, and rehearsals."""

import re
import shutil
import sqlite3
import tarfile
import tomllib
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import pytest

import sealite
from sealite.admin import create_column_key
from sealite.archive import rebuild, states
from sealite_manifest.charter import Charter
from sealite_manifest.counter_setup.uri import parse_counter
from support import CHECKOUT
from support.archived_site import await_protection, key_file, pin_archive
from support.command import run_sealite, wait_until
from support.differential import content
from support.etcd import Cluster
from support.modes import LINEAR
from support.parties import NOTES, Parties
from support.site import ROWS, Site
from support.stored_format import read_counter
from support.tpm import Swtpm
from support.upgrades import add_user, handed_on

FORMAT = CHECKOUT / "tests" / "format"
LOST = ("--old-counter", "lost")
FENCED = (sealite.CounterError, sealite.SupersededError, sealite.CommitUnknownError)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("etcd")) as running:
        yield running


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path / "site", "alice").create() as made:
        yield made


@pytest.fixture
def archived(s3_area, cluster, tmp_path, monkeypatch):
    for name, value in s3_area.environment().items():
        monkeypatch.setenv(name, value)
    with pin_archive(Site(tmp_path / "site", "alice", counter_uri=cluster.uri), s3_area) as made:
        await_protection(made.create())
        yield made


def put_out(new, data):
    """Starts the successor's server with a copy of `data` to adopt, and gives that copy."""
    source = new.machine.data / "adopt"
    if data:
        shutil.copytree(data, source)
    assert new.machine.start(new.build, "restore") == "empty"
    return source


def files_in(directory):
    return {file.name: file.read_bytes() for file in directory.iterdir() if file.is_file()}


def named_state(printed):
    return re.search(r"^state +(\S+)$", printed, re.MULTILINE)[1]


def assert_fenced(site, db):
    with pytest.raises(FENCED):
        db.execute("insert into t values (9, 'too late')")
    with pytest.raises(FENCED):
        site.rows()


def assert_lives(new, old, rows=ROWS):
    assert new.database_id != old.database_id
    assert new.rows() == rows
    new.sql("create table later(x)")
    assert new.machine.start(new.build) == "serving"
    assert new.sql("select count(*) from later") == [(0,)]
    new.run("alice", "verify")


@pytest.mark.parametrize("goal", ["time", "commit"])
def test_going_back(archived, s3_area, cluster, goal):
    site = archived
    archive = s3_area.archive()
    site.sql("insert into t values (3, 'wanted')")
    commit, time = states(site.machine.data)[-1].sequence, datetime.now(UTC)
    wait_until(lambda: (datetime.now(UTC) - time).total_seconds() > 0.002, "the next millisecond")
    with site.connect() as db:
        db.execute("delete from t")
        new = site.successor(cluster.uri)
        chosen = {"time": time} if goal == "time" else {"commit": commit}
        state = rebuild(archive, new.machine.data / "adopt", **chosen)
        put_out(new, None)
        source = (site.charter, "--time", time.isoformat())
        if goal == "commit":
            source = (s3_area.uri, "--commit", commit)
        adopt = ("adopt", *source, "--old-counter", "same")
        assert "--archive-credentials" in new.run("alice", *adopt, status=17)
        db.execute("insert into t values (4, 'the old one goes on')")

        writer = key_file(site, s3_area.credentials("writer"))
        printed = new.run("alice", *adopt, "--archive-credentials", writer)
        assert named_state(printed) == f"{state.sequence}:{state.digest.hex()}"
        assert f"time      {state.time:%Y-%m-%dT%H:%M:%S}" in printed
        assert "may never have been acknowledged" in printed
        assert_fenced(site, db)
    await_protection(new)
    assert s3_area.names(f"{new.database_id.hex()}/bases/")
    assert_lives(new, site, [*ROWS, (3, "wanted")])


def test_a_rehearsal_leaves_the_live_database_alone(archived, s3_area, cluster, tmp_path):
    site, scratch = archived, tmp_path / "scratch"
    scratch.mkdir()
    time = datetime.now(UTC)
    wait_until(lambda: (datetime.now(UTC) - time).total_seconds() > 0.002, "the next millisecond")
    site.sql("delete from t")
    key = tomllib.loads(site.charter.read_text())["counter"]["key"]
    before = (cluster.get(key)[:44], cluster.keys(), site.profiles["alice"].read_text())
    done = run_sealite(
        *("adopt", site.charter, "--time", time.isoformat(), "--rehearse", "--shell"),
        input="insert into t values (3, 'rehearsed'); select count(*) from t;",
        env={"SEALITE_PROFILE": site.profiles["alice"], "TMPDIR": scratch},
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith("nothing has changed\n3\n")
    assert (cluster.get(key)[:44], cluster.keys(), site.profiles["alice"].read_text()) == before
    assert s3_area.bucket().databases() == [site.database_id]
    assert not any(scratch.iterdir())
    site.sql("insert into t values (1, 'live')")
    assert site.rows() == [(1, "live")]


def test_a_lost_file_counter_with_keyed_columns_and_a_user(tmp_path, runtime):
    with Site(tmp_path / "site", "alice", runtime=runtime).create() as site:
        add_user(site, "una")
        create_column_key(key := tmp_path / "column.key")
        site.run("alice", "column", "protect", "t.value", "--key", key)
        old_id, pins = site.database_id, site.profile().pins
        site.machine.stop()
        site.machine.counter.unlink()
        with pytest.raises(sealite.CounterError):
            site.machine.start(site.build)

        site.machine.data.rename(aside := tmp_path / "aside")
        source = put_out(site, aside)
        assert "--old-counter" in site.run("alice", "adopt", source, status=2)
        printed = site.run("alice", "adopt", source, *LOST)
        assert "time      unknown" in printed
        assert files_in(source) == files_in(aside)
        assert (site.database_id != old_id, site.profile().pins) == (True, pins)
        assert site.rows() == ROWS
        assert " adopt " in site.run("alice", "audit")
        with pytest.raises(sealite.AttestationError):
            site.rows("una")
        site.run("una", *handed_on(printed))
        assert [type(value) for _, value in site.rows("una")] == [bytes, bytes]


def test_a_lost_etcd_counter(cluster, tmp_path):
    with Site(tmp_path, "alice", counter_uri=cluster.uri).create() as site:
        site.machine.stop()
        cluster.delete(tomllib.loads(site.charter.read_text())["counter"]["key"])
        new = site.successor(cluster.uri)
        adopt = ("adopt", put_out(new, site.machine.data), *LOST)
        assert "credentials" in new.run("alice", *adopt, status=13)
        new.run("alice", *adopt, "--counter", cluster.uri)
        assert_lives(new, site)


def test_a_leaked_seed_is_replaced_and_the_old_copy_fenced(cluster, tmp_path):
    with Site(tmp_path, "alice", counter_uri=cluster.uri).create() as site, site.connect() as db:
        new = site.successor(cluster.uri)
        state = named_state(new.run("alice", "adopt", put_out(new, site.machine.data), "--show"))
        new.run("alice", "adopt", state, "--old-counter", "same")
        assert_fenced(site, db)
        with pytest.raises(sealite.CounterError):
            site.machine.start(site.build)
        identities = {states(each.machine.data)[-1].envelope[4:36] for each in (site, new)}
        assert len(identities) == 2
        assert_lives(new, site)


@pytest.mark.parametrize("mistake", ["a file", "another key", "another old charter"])
def test_a_counter_that_was_not_the_databases_does_not_pass_for_it(cluster, mistake, tmp_path):
    with Site(tmp_path, "alice", counter_uri=cluster.uri).create() as site:
        uri = None if mistake == "a file" else cluster.uri
        new = site.successor(uri, site.deployment.charter("alice", counter=uri))
        old = ["same"]
        if mistake == "another old charter":
            old = [uri, "--old-charter", site.deployment.charter("alice", counter=uri)]
            old += ["--counter", uri]
        adopt = "adopt", put_out(new, site.machine.data), "--old-counter", *old
        assert "is not the one that the database had" in new.run("alice", *adopt, status=13)
        assert site.rows() == ROWS


def test_a_new_tpm_for_a_leaked_secret(tmp_path):
    with (
        Swtpm(tmp_path / "old") as old,
        Swtpm(tmp_path / "new") as tpm,
        Site(tmp_path / "site", "alice", counter_uri=old.uri).create() as site,
        site.connect() as db,
    ):
        new = site.successor(tpm.uri, site.deployment.charter("alice", counter=tpm.uri))
        adopt = ("adopt", put_out(new, site.machine.data), "--old-counter", old.uri)
        assert "--old-charter" in new.run("alice", *adopt, status=2)
        new.run("alice", *adopt, "--old-charter", site.charter)
        assert_fenced(site, db)
        assert_lives(new, site)


def test_parties_adopt_together_and_retire_their_old_etcd_key(cluster, tmp_path):
    with (
        Swtpm(tmp_path / "tpm") as tpm,
        Parties(tmp_path / "site", cluster.uri, keeper="kim") as site,
    ):
        site.machine.start(site.build)
        keeper = site.new_profiles(site.machine, None, names=["kim"])
        site.profiles |= keeper
        site.run("kim", "credentials", cluster.uri)
        site.together("create")
        site.profiles = site.new_profiles(site.machine, site.database_id)
        site.sql("call add('kept')")
        charter = tmp_path / "tpm.toml"
        old = Charter.load(site.charter)
        rules = replace(old.parties, keeper_key_sha256=None)
        replace(old, counter=parse_counter(tpm.uri).pin(), parties=rules).save(charter)

        new = site.successor(tpm.uri, charter)
        source = put_out(new, site.machine.data)
        adopt = ("adopt", source, "--old-counter", cluster.uri, "--old-charter", site.charter)
        assert "waiting" in new.run("mallory", "adopt", source, *LOST)
        assert "adopted" in new.together(*adopt)
        assert new.notes() == NOTES
        with pytest.raises(FENCED):
            site.notes()
        assert "serving" in new.run("bob", *adopt)
        assert new.profile("bob").database_id == new.database_id
        assert "not by this adoption" in new.run("mallory", "adopt", source, *LOST, status=1)
        assert new.profile("mallory").database_id == site.database_id


def test_it_takes_the_threshold_of_that_state(tmp_path):
    with Site(tmp_path, "alice", "bob", threshold=2).create() as site:
        charter = site.deployment.charter("alice", "bob", "carol", threshold=1)
        new = site.successor(charter=charter, owners=("alice", "bob", "carol"))
        source = put_out(new, site.machine.data)
        assert "takes 2 owners' shares" in new.run("bob", "adopt", source, "--rehearse", status=14)
        bobs = ("--old-recovery-key", site.deployment.keys / "bob.recovery")
        assert "rehearsed" in new.run("alice", "adopt", source, "--rehearse", *bobs)

        assert "waiting" in new.run("carol", "adopt", source, *LOST)
        assert "too few" in new.run("alice", "adopt", source, *LOST, status=14)
        assert "waiting" in new.run("bob", "adopt", source, *LOST)
        assert "adopted" in new.run("alice", "adopt", source, *LOST)
        assert_lives(new, site)


def test_half_a_commit_is_refused(site):
    before = read_counter(site.machine.counter).sequence
    site.sql("insert into t(value) values (randomblob(400000))")
    new = site.successor()
    source = put_out(new, site.machine.data)
    half = site.layout().records[before - site.layout().root.sequence]
    assert half.sequence == before + 1 < read_counter(site.machine.counter).sequence
    printed = new.run("alice", "adopt", source, "--commit", half.sequence, *LOST, status=1)
    assert f"no commit in {source} ends at {half.sequence}" in printed
    state = f"{half.sequence}:{half.digest.hex()}"
    assert "middle of a commit" in new.run("alice", "adopt", state, *LOST, status=1)
    new.run("alice", "adopt", source, "--commit", before, *LOST)
    assert_lives(new, site)


def test_a_damaged_or_foreign_source_changes_nothing(cluster, tmp_path):
    with (
        Site(tmp_path / "site", "alice", counter_uri=cluster.uri).create() as site,
        Site(tmp_path / "other", "alice").create() as other,
    ):
        site.sql("insert into t values (3, randomblob(20000))")
        site.sql("delete from t where id = 3")
        new = site.successor(cluster.uri)
        source = put_out(new, other.machine.data)
        same = ("--old-counter", "same")
        state = named_state(site.run("alice", "adopt", site.machine.data, "--show"))
        for named in (source, state):
            assert other.database_id.hex() in new.run("alice", "adopt", named, *same, status=10)
        assert "does not hold" in new.run("alice", "adopt", site.machine.data, *same, status=10)

        shutil.copytree(site.machine.data, source, dirs_exist_ok=True)
        log_bytes = 2 * 512 * 4096
        blocks = (source / "blocks").read_bytes()
        (source / "blocks").write_bytes(blocks[:log_bytes] + blocks[log_bytes:][::-1])
        assert "changed" in new.run("alice", "adopt", source, *same, status=10)
        assert "changed" in new.run("alice", "adopt", source, "--rehearse", status=10)
        assert new.database_id == site.database_id
        assert not any(files_in(new.machine.data).values())
        site.sql("update t set value = value || ''")

        (source / "blocks").write_bytes(blocks)
        new.run("alice", "adopt", source, *same)
        assert_lives(new, site)


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_source_from_either_side_of_a_rekey(site, when, tmp_path):
    shutil.copytree(site.machine.data, tmp_path / "before")
    site.run("alice", "rekey")
    shutil.copytree(site.machine.data, tmp_path / "after")
    site.sql("delete from t")
    new = site.successor()
    source = put_out(new, tmp_path / when)
    new.run("alice", "adopt", named_state(new.run("alice", "adopt", source, "--show")), *LOST)
    assert_lives(new, site)


def test_the_oblivious_mode(tmp_path):
    with Site(tmp_path, "alice", mode=LINEAR).create() as site:
        site.machine.stop()
        plain = site.successor(charter=site.deployment.charter("alice"))
        source = put_out(plain, site.machine.data)
        assert "is oblivious" in plain.run("alice", "adopt", source, *LOST, status=1)
        assert "rehearsed" in site.run("alice", "adopt", source, "--rehearse")
        new = site.successor()
        new.run("alice", "adopt", put_out(new, site.machine.data), *LOST)
        assert_lives(new, site)


def test_files_of_the_first_release(tmp_path):
    with tarfile.open(FORMAT / "instance-1.tar.xz") as archive:
        archive.extractall(old := tmp_path / "old")
    with closing(sqlite3.connect(":memory:")) as db:
        for script in ("first_part.sql", "log_tail.sql"):
            db.executescript((FORMAT / script).read_text())
        expected = content(db)
    keys = tmp_path / "site" / "keys"
    keys.mkdir(parents=True)
    shutil.copy(old / "owner.recovery", keys / "alice.recovery")
    with Site(tmp_path / "site", "alice") as site:
        source = put_out(site, old / "data")
        made_by = ("--made-by", read_counter(old / "counter").database_id.hex())
        printed = site.run("alice", "adopt", source, *LOST, *made_by)
        assert "did not mark the end of a commit" in printed
        with site.connect() as db:
            assert content(db) == expected
