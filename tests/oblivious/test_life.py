"""What differs in an oblivious database's life. The other suites run in this mode as well."""

import contextlib
import os
import resource
import sqlite3
from dataclasses import replace

import pytest

import sealite
from sealite import admin
from sealite.keys import load_recovery_key
from sealite.transfer import export_file, import_file
from sealite_manifest.build import Build
from sealite_manifest.charter import Charter
from sealite_manifest.oblivious import Oblivious
from support import CHECKOUT
from support.backup_format import StoredBackup
from support.counter_services import counter_service
from support.differential import content, fill
from support.embedded import Embedded, naming_errors, refusal
from support.history import flipped
from support.limited import Limited, refused
from support.modes import LINEAR, OBLIVIOUS, ORDINARY, PATHS, is_shuffled
from support.site import ROWS, Site
from support.stored_format import BLOCK_BYTES, DIRECTORY, SLOTS, StoredDatabase
from support.transfer import contents, make_database

SHOP = (CHECKOUT / "tests" / "transfer" / "shop.sql").read_text()
PAGES = """create table pages(id integer primary key, body);
    with recursive n(i) as (values (1) union all select i + 1 from n where i < 100)
    insert into pages select i, printf('%03000d', i) from n"""
BULK = "create table bulk as select zeroblob(300000)"
PAGE = "select cast(body as integer) from pages where id = ?"

both = pytest.mark.parametrize("mode", OBLIVIOUS.values(), ids=list(OBLIVIOUS))
either_way = pytest.mark.parametrize(
    ("mode", "other"), [(LINEAR, ORDINARY), (ORDINARY, LINEAR)], ids=["oblivious", "ordinary"]
)


@pytest.fixture
def site(tmp_path, mode):
    with Site(tmp_path / "site", "alice", mode=mode).create() as made:
        with made.connect() as db:
            db.executescript(PAGES)
        yield made


def assert_pages(site):
    assert site.sql("select count(*) from pages where cast(body as integer) = id") == [(100,)]


def flip(home, address):
    """A second time puts it right."""
    with (home.data / "blocks").open("r+b") as file:
        stored = os.pread(file.fileno(), BLOCK_BYTES, address * BLOCK_BYTES)
        os.pwrite(file.fileno(), flipped(stored), address * BLOCK_BYTES)


def address_of(layout, volume, index):
    [found] = (b.address for b in layout.live_blocks if b[:3] == (volume, 0, index))
    return found


def test_export_and_import_change_the_mode_and_change_it_back(tmp_path):
    file = first = make_database(tmp_path / "first.db", f"{SHOP}; {PAGES}; {BULK}")
    for number, mode in enumerate([ORDINARY, PATHS, LINEAR, ORDINARY]):
        with Site(tmp_path / f"site-{number}", "alice", mode=mode) as site:
            site.machine.start(site.build)
            admin.create(site.profiles["alice"])
            import_file(site.profile(), file)
            file = tmp_path / f"export-{number}.db"
            export_file(site.profile(), file)
            site.machine.stop()
            assert site.layout().chain[-1].format == 1 + mode.oblivious
        assert contents(file) == contents(first)


@either_way
def test_vacuum_into_changes_the_mode_and_the_uri_does_not(tmp_path, mode, other):
    source, target = Embedded(tmp_path / "old", mode=mode), Embedded(tmp_path / "new", mode=other)
    with contextlib.closing(source.connect()) as db:
        db.executescript(PAGES)
        db.execute("vacuum into ?", [target.uri()])
        expected = content(db)
    assert "chosen at creation" in refusal(source, oblivious=int(other.oblivious)).message
    for each in (source, target):
        with contextlib.closing(each.connect(each.uri(oblivious=None))) as db:
            assert content(db) == expected
        assert StoredDatabase(each.data, each.counter).chain[-1].format == 1 + each.mode.oblivious


@pytest.mark.parametrize("mode", [PATHS], ids=["paths"])
@pytest.mark.parametrize("volume", [DIRECTORY, SLOTS], ids=["directory", "slots"])
def test_verify_names_a_damaged_block_even_after_a_start_that_could_not_shuffle(site, volume):
    assert "ok" in site.run("alice", "verify")
    site.machine.kill()
    address = address_of(site.layout(), volume, 3)
    flip(site.machine, address)
    assert site.machine.start(site.build) == "serving"
    assert f"block {address}: the oblivious tree" in site.run("alice", "verify", status=10)
    with pytest.raises(sealite.TamperError):
        site.rows()

    flip(site.machine, address)
    assert "ok" in site.run("alice", "verify")
    assert_pages(site)


@both
def test_a_damaged_block_gives_no_wrong_answer_and_the_right_one_mends_it(tmp_path, mode):
    embedded = Embedded(tmp_path / "embedded", mode=mode)
    with contextlib.closing(embedded.connect()) as db:
        db.executescript(PAGES)
        mode.outgrow_cache(db.execute)
    layout = StoredDatabase(embedded.data, embedded.counter, embedded.key)
    before = layout.tree()
    address = address_of(layout, SLOTS, before.occupants[50].slot)
    flip(embedded, address)

    def answers(db):
        with naming_errors(db):
            for number in range(1, 101):
                assert db.execute(PAGE, [number]).fetchall() == [(number,)]

    with contextlib.closing(embedded.connect()) as db:
        for _ in range(2):
            with pytest.raises(sealite.TamperError):
                answers(db)
        flip(embedded, address)
        answers(db)
        assert db.execute("pragma integrity_check").fetchall() == [("ok",)]


def charter_of(site, mode):
    """The site's own, but for the mode."""
    file = site.directory / "other-mode.toml"
    charter = Charter.load(site.charter)
    replace(charter, oblivious=Oblivious() if mode.oblivious else None).save(file)
    return file


def mismatch(what, mode):
    return f"the {what} is {'' if mode.oblivious else 'not '}oblivious, but the charter is"


@either_way
def test_an_upgrade_to_the_other_mode_is_refused(site, mode, other):
    site.machine.stop()
    before = site.layout()
    before = before.file(), before.root.envelope
    build = site.deployment.build(charter_of(site, other))
    assert site.machine.start(build) == "locked"
    with pytest.raises(sealite.Error, match=mismatch("database", mode)):
        admin.upgrade(site.profiles["alice"], Build.load(build).measurement)
    site.machine.stop()
    assert (site.layout().file(), site.layout().root.envelope) == before
    assert site.machine.start(site.build) == "serving"
    assert_pages(site)


@either_way
def test_a_start_under_a_charter_of_the_other_mode_is_refused(make_instance, mode, other):
    instance = make_instance()
    with instance.start(*mode.dev_options):
        instance.sql("create table t as select 1")
    file = instance.directory / "charter.toml"
    right = Charter.load(file)
    replace(right, oblivious=Oblivious() if other.oblivious else None).save(file)
    assert instance.try_start() == 1
    assert mismatch("database", mode) in instance.log

    right.save(file)
    with instance.start():
        assert instance.sql("select * from t") == [(1,)]
    assert "unlocked" not in instance.log


@either_way
def test_a_restore_under_a_charter_of_the_other_mode_is_refused(site, mode, other):
    backup = site.backup()
    site.machine.stop()
    before = site.machine.stored()
    new = site.successor(f"file:{site.machine.counter}", charter_of(site, other))
    assert new.machine.start(new.build, "restore") == "empty"
    assert mismatch("backup", mode) in new.run("alice", "restore", backup, status=1)
    assert site.machine.stored() == before

    new.build = site.build
    new.profiles = new.new_profiles(new.machine, site.database_id)
    assert new.machine.start(new.build, "restore") == "empty"
    assert "restored" in new.run("alice", "restore", backup)
    assert_pages(new)


def test_a_multi_party_charter(tmp_path):
    parties = ("seller", "alice", "bob")
    with (
        counter_service("tpm", tmp_path / "tpm") as service,
        Site(tmp_path / "site", *parties, counter_uri=service.uri) as site,
    ):
        rules = CHECKOUT / "examples" / "auction" / "rules.toml"
        charter = site.deployment.charter(
            *parties, threshold=2, counter=service.uri, parties=rules, oblivious=True
        )
        site.build = site.deployment.build(charter)
        site.profiles = site.new_profiles(site.machine, None)
        assert site.machine.start(site.build) == "empty"
        for name in ("alice", "seller"):
            site.run(name, "create")
        site.profiles = site.new_profiles(site.machine, site.database_id)

        site.sql("call bid(700)", name="alice")
        site.sql("call bid(100)", name="bob")
        with pytest.raises(sealite.Error, match="only CALL"):
            site.sql("select amount from bids", name="bob")
        site.machine.kill()
        assert site.machine.start(site.build) == "serving"
        assert site.sql("call my_bid()", name="bob") == [(100,)]
        site.sql("call close()")
        assert site.sql("call result()") == [("alice", 700)]
        assert StoredBackup(site.backup().read_bytes()).format == 2


def test_a_read_with_a_budget_during_a_counter_outage_gives_no_row_and_loses_none(tmp_path):
    with (
        counter_service("tpm", tmp_path / "tpm") as service,
        Site(tmp_path / "site", "alice", counter_uri=service.uri, mode=PATHS).create() as site,
        site.connect() as db,
    ):
        assert db.execute("select * from t").fetchall() == ROWS
        db.execute("pragma sealite_budget = 8")
        service.take_down()
        for _ in range(2):
            with pytest.raises(sealite.CounterError):
                db.execute("select * from t")
        service.bring_up()
        db.execute("pragma sealite_budget = 0")
        assert db.execute("select * from t").fetchall() == ROWS
        assert db.execute("pragma integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize("mode", [PATHS], ids=["paths"])
def test_a_read_on_a_full_disk_fails_by_name_and_is_followed_by_a_shuffle(site):
    site.machine.start(site.build)
    before, pid = site.layout().tree(), site.machine.server_pid
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    with site.connect() as db:
        db.execute("pragma sealite_budget = 8")  # So that each read commits.
        log_bytes = site.layout().log_blocks * BLOCK_BYTES
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (log_bytes, limits[1]))
        for _ in range(2):
            with pytest.raises(sqlite3.OperationalError) as failed:
                db.execute(PAGE, [1])
            assert failed.value.sqlite_errorcode == sqlite3.SQLITE_FULL
        assert StoredBackup(site.backup().read_bytes()).format == 2
        resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
        assert db.execute(PAGE, [1]).fetchall() == [(1,)]
    site.machine.stop()
    assert is_shuffled(before, site.layout().tree())


@both
def test_a_restore_and_a_rekey_shuffle_and_a_restart_does_not(site):
    def tree_at_rest(site):
        site.machine.stop()
        tree = site.layout().tree()
        assert site.machine.start(site.build) == "serving"
        return tree

    first = tree_at_rest(site)
    assert tree_at_rest(site).occupants == first.occupants

    # This backup holds the mark of a clean close.
    backup = site.backup()
    keys = [load_recovery_key(site.profile().identity)]
    copied = StoredBackup(backup.read_bytes()).tree(keys)
    assert (copied.occupants, copied.clean_id) == (first.occupants, site.database_id)
    new = site.successor()
    new.machine.start(new.build, "restore")
    new.run("alice", "restore", backup)
    assert is_shuffled(first, tree_at_rest(new))

    site.run("alice", "rekey")
    assert is_shuffled(first, tree_at_rest(site))
    assert_pages(site)
    assert_pages(new)


def test_a_transaction_over_the_memory_limit_fails_by_name_and_loses_nothing(tmp_path):
    with Limited(tmp_path / "instance", build="asan") as instance:
        db = instance.limit(*PATHS.dev_options, session_memory="4MiB").session()
        db.executescript(f"create table t(x); {fill(600)}")
        before = content(db)
        for work in (fill(9000), f"begin; delete from t; {'; '.join([fill(500)] * 20)}; commit"):
            with refused("53200", "session_memory"):
                db.executescript(work)
            db.rollback()
            assert content(db) == before
        db.execute(fill(1))
        instance.cleanup.close()
        assert instance.restart().sql("select count(*) from t") == [(601,)]
