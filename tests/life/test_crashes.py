"""The server is killed before each write, truncation and sync of each of the owners' acts.

By default a crash stands for those that leave the same bytes: one before a sync leaves what one
after it does. Of a run of blanking writes only the ends are tried. `-m long` tries every call, and
does so on etcd and a TPM as well. tests/simulator cuts the power instead.

An oblivious database is also killed in its daily work. Every call is tried on a file counter only.
"""

import contextlib
import itertools
import re
import struct
from functools import partial

import pytest
from cryptography.exceptions import InvalidTag

import sealite
from sealite import admin
from sealite_manifest.build import Build
from sealite_manifest.counter_setup.uri import parse_counter
from support import BUILD
from support.builds import rebuilt_server
from support.counter_services import counter_service
from support.modes import is_shuffled
from support.site import ROWS, Site
from support.stored_format import FormatError

pytestmark = [pytest.mark.every_mode(), pytest.mark.timeout(900)]

ALICE = "alice"


class Crashes:
    """Each crash starts from the files, the counters and the profiles as they are now."""

    def __init__(self, site, service, every_call):
        self.site = site
        self.service = service
        self.every_call = every_call
        self.trace = site.directory / "trace"
        self.env = {"LD_PRELOAD": str(BUILD / "crash_points.so"), "CRASH_TRACE": str(self.trace)}
        self.credentials = b""
        if service and service.uri.startswith("etcd"):
            self.credentials = parse_counter(service.uri).credentials(site.directory)

    def __call__(self, machine, build, act, awaited=None):
        """Yields after each crash of `act`."""
        trace, env = self.trace, self.env
        self.site.machine.stop()
        reset = self._save(machine)

        trace.write_text("")
        machine.start(build, awaited, env)
        first = len(trace.read_text())
        act()
        calls = trace.read_text()
        assert {"w", "s"} <= set(calls[first:])

        for index in self._chosen(calls, first):
            machine.stop()
            reset()
            trace.write_text("")
            machine.start(build, awaited, env | {"CRASH_AT": str(index + 1)})
            with pytest.raises(sealite.OperationalError, match="was lost"):
                act()
            with pytest.raises(sealite.OperationalError, match="killed by signal 9"):
                machine.stop()
            print(f"killed at {calls[first:index]}[{calls[index]}]{calls[index + 1 :]}")
            yield

    def _chosen(self, calls, first):
        if self.every_call:
            return range(first, len(calls))
        # The last sync stays, since nothing comes after it.
        alike = {match.start() for match in re.finditer(r"s(?=.)|(?<=00)0", calls)}
        return [index for index in range(first, len(calls)) if index not in alike]

    def _save(self, machine):
        machines = {self.site.machine, machine}
        stored = {each: each.stored() for each in machines if each.directory.exists()}
        patterns = ("*.toml", "*.position", "*.approved", "*/platform/secret")

        def notes():
            return [file for pattern in patterns for file in self.site.directory.glob(pattern)]

        noted = {file: file.read_bytes() for file in notes()}
        reset_service = self._save_service()

        def reset():
            for each in machines:
                each.stop()
                each.counter.unlink(missing_ok=True)
                each.put_back(stored.get(each, {}))
            for file in notes():
                file.unlink()
            for file, content in noted.items():
                file.write_bytes(content)
            reset_service()

        return reset

    def _save_service(self):
        if cluster := getattr(self.service, "cluster", None):
            values = {key: cluster.get(key) for key in cluster.keys()}  # noqa: SIM118

            def reset():
                for key in cluster.keys():  # noqa: SIM118
                    cluster.delete(key)
                for key, value in values.items():
                    cluster.put(key, value)

            return reset
        if tpm := getattr(self.service, "tpm", None):
            state = tpm.save()
            return lambda: tpm.restore(state)
        return lambda: None


class ObliviousCrashes(Crashes):
    """No two runs make the same writes, so a crash is placed by the syncs before it.

    By default it comes after the first write that follows each sync, and after the last.
    """

    def __init__(self, site, service, every_call):
        super().__init__(site, service, every_call and not service)
        self.plan = site.directory / "plan"
        self.env["CRASH_PLAN"] = str(self.plan)

    def __call__(self, machine, build, act, awaited=None):
        """Without an `act`, it is the start that crashes."""

        def start():
            machine.start(build, awaited, self.env)

        self.site.machine.stop()
        reset = self._save(machine)
        for syncs in itertools.count():
            for call in itertools.count(1) if self.every_call else (2, 1 << 30):
                self.trace.write_text("")
                if act:
                    start()
                if not self._is_killed(machine, act or start, syncs, call):
                    assert syncs > 0
                    return
                calls = self.trace.read_text()
                print(f"killed at the last of {calls}")
                yield
                reset()
                if calls.endswith("s"):
                    break

    def _is_killed(self, machine, act, syncs, call):
        self.plan.write_bytes(struct.pack("ll", syncs, call))
        errors = []
        for step in (act, self.plan.unlink, machine.stop):
            try:
                step()
            except sealite.OperationalError as error:
                errors.append(str(error))
        assert not errors or "killed by signal 9" in errors[-1]
        return bool(errors)


LONG = [pytest.mark.long, pytest.mark.timeout(900)]


@pytest.fixture(
    params=[
        pytest.param(None, id="sampled"),
        *(pytest.param(kind, marks=LONG) for kind in ("file", "etcd", "tpm")),
    ]
)
def crashes(request, tmp_path, database_mode):
    with contextlib.ExitStack() as stack:
        service = None
        if request.param in ("etcd", "tpm"):
            service = stack.enter_context(counter_service(request.param, tmp_path / "service"))
        site = Site(
            tmp_path / "site", ALICE, counter_uri=service and service.uri, mode=database_mode
        )
        kind = ObliviousCrashes if database_mode.oblivious else Crashes
        yield kind(stack.enter_context(site), service, every_call=bool(request.param))


@pytest.fixture
def site(crashes):
    return crashes.site


def assert_whole(site, rows=ROWS):
    with site.connect() as db:
        assert db.execute("select * from t").fetchall() == rows
        db.execute("create table afterwards(x)")
    with site.admin() as session:
        session.verify(lambda *_: None, pytest.fail)
        assert len(session.key_slots()) == 1


def test_create(site, crashes):
    def create():
        return admin.create(site.profiles[ALICE], crashes.credentials)

    seen = set()
    for _ in crashes(site.machine, site.build, create):
        state = site.machine.start(site.build)
        assert create().acted == (state == "empty")
        site.sql("create table t(x)")
        assert_whole(site, [])
        seen.add(state)
    assert seen == {"empty", "serving"}


def test_unlock(site, crashes):
    def unlock():
        return admin.unlock(site.profiles[ALICE])

    site.create().machine.lose_sealing_key()
    seen = set()
    for _ in crashes(site.machine, site.build, unlock):
        state = site.machine.start(site.build)
        assert unlock().acted == (state == "locked")
        assert_whole(site)
        seen.add(state)
    assert seen == {"locked", "serving"}


@pytest.mark.parametrize("first", ["new", "old"])
def test_upgrade(site, crashes, first, tmp_path):
    """Whichever build the host starts next."""
    old = site.create().build
    new = site.deployment.build(site.charter, server=rebuilt_server(tmp_path / "rebuilt"))
    outdated = site.new_profiles(site.machine, site.database_id)[ALICE]
    measurement = Build.load(new).measurement

    def upgrade():
        return admin.upgrade(site.profiles[ALICE], measurement)

    seen = set()
    for _ in crashes(site.machine, new, upgrade):
        if first == "old":
            state = site.machine.start(old)
            seen.add(state)
            if state == "serving":
                assert_whole(site)
                continue
            with pytest.raises(sealite.OperationalError, match="`sealite upgrade`"):
                admin.unlock(outdated)
        state = site.machine.start(new)
        seen.add(state)
        assert upgrade().acted == (state == "locked")
        assert_whole(site)
        assert site.machine.start(old) == "locked"
        with pytest.raises(sealite.AttestationError, match="the database's key is for build"):
            admin.unlock(outdated)
    assert seen == {"locked", "serving"}


def test_rekey(site, crashes):
    def rekey():
        with site.admin() as session:
            session.rekey()

    for _ in crashes(site.create().machine, site.build, rekey):
        assert site.machine.start(site.build) == "serving"
        assert site.rows() == ROWS
        rekey()
        assert_whole(site)


def test_backup(site, crashes, tmp_path):
    file = tmp_path / "backups" / "backup"
    file.parent.mkdir()

    def backup():
        with site.admin() as session, file.open("wb") as sink:
            session.backup(sink.write)

    for _ in crashes(site.create().machine, site.build, backup):
        assert site.machine.start(site.build) == "serving"
        backup()
        admin.verify_backup(file, site.database_id)
        assert_whole(site)


def test_restore_over_the_old_counter(site, crashes):
    """The counter names the old database or the new one, which then opens by itself."""
    backup = admin.verify_backup(site.create().backup(), site.database_id)
    site.sql("insert into t values (3, 'later')")
    new = site.successor(site.machine.counter_uri or f"file:{site.machine.counter}")

    def restore():
        return admin.restore(new.profiles[ALICE], backup)

    seen = set()
    for _ in crashes(new.machine, new.build, restore, "restore"):
        try:
            assert site.machine.start(site.build) == "serving"
        except (sealite.TamperError, sealite.CounterError):
            expected = "serving"
        else:
            assert site.rows() == [*ROWS, (3, "later")]
            site.machine.stop()
            expected = "empty"
        assert new.machine.start(new.build, "restore") == expected
        assert restore().acted == (expected == "empty")
        assert new.database_id != site.database_id
        assert_whole(new)
        seen.add(expected)
    assert seen == {"empty", "serving"}


def add_ballast(site):
    """Returns the tree."""
    if site.machine.counter_uri:
        pytest.skip("reading the tree takes a file counter")
    site.create().sql("create table ballast as select randomblob(300000) as x")
    site.machine.stop()
    return site.layout().tree()


def running_tree(site):
    """A server that is idle compacts its files, and may move a block while they are being read."""
    for _ in range(3):
        with contextlib.suppress(InvalidTag, FormatError):
            return site.layout().tree()
    return site.layout().tree()


def assert_shuffled_and_whole(site, before):
    assert site.machine.start(site.build) == "serving"
    assert is_shuffled(before, running_tree(site))
    assert site.sql("pragma integrity_check") == [("ok",)]
    assert_whole(site)


@pytest.mark.every_mode("sampled-paths", ordinary=False)
@pytest.mark.parametrize("size", [10, 1_100_000], ids=["small", "growing"])
def test_commit(site, crashes, size):
    def insert():
        site.sql("insert into ballast values (zeroblob(?))", [size])

    before = add_ballast(site)
    seen = set()
    for _ in crashes(site.machine, site.build, insert):
        assert_shuffled_and_whole(site, before)
        added = site.sql("select length(x) from ballast where rowid > 1")
        grown = running_tree(site).capacity > before.capacity
        assert grown == (added == [(1_100_000,)])
        seen.add(tuple(added))
    assert seen == {(), ((size,),)}


def read_and_commit(site):
    with site.connect() as db:
        db.execute("pragma sealite_budget = 8")
        db.execute("select * from t").fetchall()


@pytest.mark.every_mode("sampled-linear", ordinary=False)
def test_read(site, crashes):
    before = add_ballast(site)
    for _ in crashes(site.machine, site.build, partial(read_and_commit, site)):
        assert_shuffled_and_whole(site, before)


@pytest.mark.every_mode("sampled-paths", ordinary=False)
def test_shuffle_after_a_crash(site, crashes):
    before = add_ballast(site)
    next(crashes(site.machine, site.build, partial(read_and_commit, site)))
    for _ in crashes(site.machine, site.build, None):
        assert_shuffled_and_whole(site, before)


@pytest.mark.every_mode("sampled-linear", ordinary=False)
def test_clean_close(site, crashes):
    before = add_ballast(site)
    seen = set()
    for _ in crashes(site.machine, site.build, site.machine.stop):
        anchored = site.layout().tree().clean_epoch == site.layout().counter.epoch + 1
        assert site.machine.start(site.build) == "serving"
        assert is_shuffled(before, running_tree(site)) != anchored
        assert_whole(site)
        seen.add(anchored)
    assert seen == {False, True}
