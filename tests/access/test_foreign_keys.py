"""The owners' setting that enforces foreign keys for everybody."""

import contextlib

import pytest

import sealite
from support.audit import AuditTrail
from support.command import run_sealite
from support.raw_client import NATIVE, POSTGRES, RawClient, not_authorized
from support.site import Site
from support.users import add_user

SCHEMA = """
    create table parents(id integer primary key);
    create table children(parent references parents);
    create table wards(parent references parents deferrable initially deferred);
"""
ORPHAN = "insert into children values (7)"


@pytest.fixture(scope="module")
def writer(server):
    with contextlib.closing(server.connect()) as db:
        db.executescript(SCHEMA)
    return add_user(server, "writer", "read-write")


@pytest.fixture
def owner(server, writer):
    """An owner's session, on empty tables."""
    with RawClient(server.load_profile(), POSTGRES) as client:
        client.run("delete from children; delete from wards; delete from parents")
        yield client


@pytest.fixture
def _enforced(owner):
    owner.run("SEALITE SET foreign_keys ON")
    yield
    owner.run("SEALITE SET foreign_keys OFF")


def setting(profile):
    with RawClient(profile, POSTGRES) as client:
        return dict(client.run("SEALITE SETTINGS"))["foreign_keys"].lower()


def is_on(profile):
    with RawClient(profile, POSTGRES) as client:
        return client.run("pragma foreign_keys") == [("1",)]


def test_without_the_setting_each_session_chooses(owner, writer):
    with RawClient(writer, POSTGRES) as client:
        client.run(f"{ORPHAN}; pragma foreign_keys = on")
        assert client.ask(ORPHAN).error.sqlstate == "23503"
        client.run(f"pragma foreign_keys = off; {ORPHAN}")
    assert owner.run("select count(*) from children") == [("2",)]


def test_it_holds_for_new_sessions_and_is_audited(server, owner, writer):
    profile, trail = server.load_profile(), AuditTrail(server.profile)
    assert owner.ask("SEALITE SETTINGS").check().columns == ["name", "value"]
    assert setting(profile) == "off"
    for value in "on", "off":
        owner.run(f"SEALITE SET foreign_keys {value.upper()}")
        assert setting(profile) == value
        assert is_on(profile) == is_on(writer) == (value == "on")
        [(actor, *words)] = trail.take()
        assert actor == "owner"
        assert "foreign_keys" in " ".join(words)
        assert " ".join(words).lower().endswith(value)


@pytest.mark.usefixtures("_enforced")
@pytest.mark.parametrize("settings", [NATIVE, POSTGRES], ids=["native", "postgres"])
def test_it_binds_an_insert_only_user(server, owner, settings):
    owner.run("insert into parents values (1)")
    with RawClient(
        add_user(server, "clerk", "grants", "insert:children", "select:parents"), settings
    ) as client:
        assert client.ask(ORPHAN).error.sqlstate == "23503"
        assert client.ask("copy children from stdin", [b"7\n"]).error.sqlstate == "23503"
        client.ask("insert into children values (1)").check()
    assert owner.run("select * from children") == [("1",)]


def test_open_sessions_of_other_users_end(server, owner, writer):
    with (
        RawClient(writer, POSTGRES) as idle,
        RawClient(writer, POSTGRES) as begun,
        RawClient(server.load_profile(), POSTGRES) as other_owner,
    ):
        begun.run("begin")
        owner.run("SEALITE SET foreign_keys ON")
        for client in idle, begun:
            with pytest.raises(sealite.Error):
                client.run("select 1")
        assert other_owner.run("select 1") == [("1",)]
    owner.run("SEALITE SET foreign_keys OFF")


def test_a_client_that_reconnects_does_not_bring_its_old_choice(owner, writer, connect):
    db = connect(writer)
    db.execute("pragma foreign_keys = off")
    owner.run("SEALITE SET foreign_keys ON")
    for _ in range(2):
        with pytest.raises(sealite.Error):
            db.execute(ORPHAN)
    owner.run("SEALITE SET foreign_keys OFF")
    assert owner.run("select * from children") == []


@pytest.mark.usefixtures("_enforced")
def test_only_owners_turn_them_off(server, writer):
    with RawClient(writer, POSTGRES) as client:
        for off in "= off", "= 0", "(no)", "= 'FALSE'":
            with not_authorized():
                client.run(f"pragma foreign_keys {off}")
        for on in "= on", "= 1", "(yes)", "= 'TRUE'":
            assert client.run(f"pragma foreign_keys {on}; pragma foreign_keys") == [("1",)]
    with RawClient(server.load_profile(), POSTGRES) as client:
        client.run(f"pragma foreign_keys = off; {ORPHAN}")
    assert is_on(server.load_profile())


@pytest.mark.usefixtures("_enforced")
@pytest.mark.parametrize("value", ["nonsense", "''", "-1", "256", "00", "0x0", "0.5", "full"])
def test_nor_by_a_value_that_sqlite_takes_for_off(writer, value):
    with RawClient(writer, POSTGRES) as client:
        for prefix in "pragma ", "explain PRAGMA main.":
            client.ask(f"{prefix}Foreign_Keys = {value}")
            assert client.ask(ORPHAN).error.sqlstate == "23503"


@pytest.mark.usefixtures("_enforced")
@pytest.mark.parametrize("table", ["children", "wards"])
@pytest.mark.parametrize("off", ["off", "nonsense", "256"])
def test_deferring_gets_no_violation_past_the_commit(owner, writer, table, off):
    """SQLite forgets the violations that it has counted when this pragma goes off."""
    with RawClient(writer, NATIVE) as client:
        for sql in (
            "begin",
            "pragma defer_foreign_keys = on",
            f"insert into {table} values (7)",
            f"pragma defer_foreign_keys = {off}",
            "commit",
        ):
            client.ask(sql)
    assert owner.run(f"select * from {table}") == []


@pytest.mark.usefixtures("_enforced")
def test_only_a_key_that_is_declared_so_can_be_deferred(owner, writer):
    with RawClient(writer, NATIVE) as client:
        for value in "on", "off":
            assert client.ask(f"pragma defer_foreign_keys = {value}").error.sqlstate == "42501"
        client.run("begin; insert into wards values (77); insert into parents values (77); commit")


@pytest.mark.parametrize("role", ["read-write", "read-only", "procedures"])
def test_only_owners_change_it(server, role):
    with RawClient(add_user(server, "eve", role), POSTGRES) as client:
        for value in "ON", "OFF":
            with not_authorized():
                client.run(f"SEALITE SET foreign_keys {value}")
    assert setting(server.load_profile()) == "off"


@pytest.mark.parametrize("words", ["foreign_keys", "foreign_keys MAYBE", "other ON", ""])
def test_a_mistaken_command_changes_nothing(server, owner, words):
    assert owner.ask(f"SEALITE SET {words}").error
    assert setting(server.load_profile()) == "off"


def test_the_command(server, writer):
    def run(*arguments):
        result = run_sealite("setting", *arguments, "--profile", server.profile)
        assert result.returncode == 0, result.stderr
        return result.stdout.lower().split()

    for value in "on", "off":
        run("foreign_keys", value)
        assert run()[-2:] == ["foreign_keys", value]
        assert is_on(writer) == (value == "on")


def test_it_survives_a_crash_and_a_restore(tmp_path):
    with Site(tmp_path / "site", "alice").create() as site:
        with RawClient(site.profile(), POSTGRES) as client:
            client.run("SEALITE SET foreign_keys ON")
        site.machine.kill()
        assert site.machine.start(site.build) == "serving"
        assert (setting(site.profile()), is_on(site.profile())) == ("on", True)
        backup, new = site.backup(), site.successor()
        new.machine.start(new.build, "restore")
        new.run("alice", "restore", backup)
        assert (setting(new.profile()), is_on(new.profile())) == ("on", True)


@pytest.mark.usefixtures("_enforced")
@pytest.mark.parametrize(
    "keyed",
    [
        "create temp table c(x references p(id) deferrable initially deferred)",
        'create table temp.c(x, foreign key (x)REFERENCES"p"(id) deferrable initially deferred)',
    ],
)
def test_no_temporary_key_cancels_a_violation(owner, writer, keyed):
    """SQLite has one count of violations for all of a connection's tables."""
    with RawClient(writer, POSTGRES) as client:
        client.run("create temp table p(id); create unique index temp.i on p(id)")
        with not_authorized():
            client.run(keyed)
        client.run("create temp table c(x, \"references\" default 'references')")
    owner.run(f"{keyed}; drop table temp.c")
