"""Every role against every operation."""

import contextlib
from dataclasses import replace

import pytest

import sealite
from sealite import _messages
from sealite._session import Session
from sealite.admin import Admin, compile_rights, create
from sealite.keys import create_identity, key_sha256
from support.command import run_sealite
from support.deployment import Deployment
from support.tpm import Swtpm
from support.users import add_user, define

SCHEMA = """
    create table staff(id integer primary key, name text, salary int, note text);
    create index by_salary on staff(salary);
    create table inbox(line text);
    create table weather(city, temp);
    create table secrets(line text);
    create table watched(line text);
    create trigger watcher after insert on watched begin insert into secrets values (1); end;
    create view names as select id, name from staff;
    create view salaries as select name, salary from staff;
    create virtual table manual using fts5(body);
    create virtual table diary using fts5(body);
    create virtual table places using rtree(id, low, high);
    insert into staff values (1, 'Ada', 900, '');
    insert into manual values ('hello');
    insert into places values (1, 0, 1);
"""
PROCEDURES = (
    "tell(line TEXT) AS insert into secrets values (:line)",
    "other() AS select count(*) from secrets",
)
GRANTS = (
    "select:staff.id,name,note",
    "update:staff.note",
    "insert:inbox",
    "insert:watched",
    "select:names",
    "select:salaries",
    "select:manual",
    "select:places",
    "call:tell",
)

# A letter for each kind of user.
EVERYONE = "CODWRGPMB"
CHARTER_OWNER, OWNER, MIGRATOR, WRITER, READER, GRANTEE, CALLER, PARTY, BACKUP_USER = EVERYONE
OWNERS, BUILDERS, WRITERS, READERS, WITH_SQL = "CO", "COD", "CODW", "CODWR", "CODWRG"

STATEMENTS = {
    "select 1": WITH_SQL,
    "select name from staff": WITH_SQL,
    "select count(*) from staff": WITH_SQL,
    "select salary from staff": READERS,
    "select * from staff": READERS,
    "select name from staff where salary > 0": READERS,
    "select name from staff order by salary": READERS,
    "select count(*) from secrets": READERS,
    "select * from names": WITH_SQL,
    "select * from salaries": READERS,
    "select * from manual('hello')": WITH_SQL,
    "select * from diary": READERS,
    "select * from diary_content": READERS,
    "select * from places where low < 5": WITH_SQL,
    "select * from json_each('[1]'), generate_series(1, 2)": WITH_SQL,
    "select count(*) from dbstat": READERS,
    "select * from sqlite_schema": WITH_SQL,
    "select * from pragma_table_info('secrets')": WITH_SQL,
    "select * from pragma_integrity_check": READERS,
    "explain select salary from staff": READERS,
    "insert into inbox values ('x')": WRITERS + GRANTEE,
    "insert into secrets values ('x')": WRITERS,
    "insert into watched values ('x')": WRITERS,
    "insert into manual values ('x')": WRITERS,
    "update staff set note = 'x' where id = 1": WRITERS + GRANTEE,
    "update staff set salary = 900": WRITERS,
    "delete from inbox": WRITERS,
    "create table made(a); drop table made": BUILDERS,
    "create index made on inbox(line); drop index made": BUILDERS,
    "create view made as select 1; drop view made": BUILDERS,
    "create trigger made after insert on inbox begin select 1; end; drop trigger made": BUILDERS,
    "create virtual table made using fts5(a); drop table made": BUILDERS,
    "alter table inbox add made; alter table inbox drop made": BUILDERS,
    "alter table weather drop temp; alter table weather add temp": BUILDERS,
    "create temp table made(a); insert into made values (1); drop table made": READERS,
    "create temp table made(a); create index i on made(a); drop index i": READERS,
    "create temp table made(a); create unique index i on made(a); update made set a = 1": READERS,
    "create temp view made as select 1; select * from made; drop view made": READERS,
    "create temp trigger made after insert on inbox begin select 1; end": OWNERS,
    "create virtual table temp.made using dbstat": OWNERS,
    "analyze inbox; drop table sqlite_stat1": BUILDERS,
    "reindex by_salary": BUILDERS,
    "vacuum": OWNERS,
    "attach ':memory:' as made": OWNERS,
    "attach 'file' as made": "",
    "pragma table_info(staff)": WITH_SQL,
    "pragma foreign_keys = on": WITH_SQL,
    "pragma user_version": WITH_SQL,
    "pragma user_version = 7": BUILDERS,
    "pragma integrity_check": READERS,
    "pragma page_count": READERS,
    "pragma writable_schema = on": WITH_SQL,  # Only an owner's has any effect.
    "pragma ignore_check_constraints = on": OWNERS,
    "pragma max_page_count = 1000000": OWNERS,
    "pragma temp.user_version = 7": BUILDERS,
    "pragma application_id = 7": BUILDERS,
    "pragma legacy_alter_table = on": BUILDERS,
    "pragma optimize": BUILDERS,
    "pragma temp.schema_version = 7": OWNERS,
    "pragma trusted_schema = on": OWNERS,
    "pragma secure_delete = off": OWNERS,
    "pragma locking_mode = normal": OWNERS,
    "pragma hard_heap_limit = 1": "",
    "begin; savepoint s; release s; commit": WITH_SQL + CALLER + PARTY,
    "copy staff(name) to stdout": WITH_SQL,
    "copy staff to stdout": READERS,
    "copy (select * from secrets) to stdout": READERS,
    "copy inbox from stdin": WRITERS + GRANTEE,
    "copy secrets from stdin": WRITERS,
    "call tell('x')": WRITERS + GRANTEE + CALLER + PARTY,
    "call other()": WRITERS + CALLER + PARTY,
}

ANY_RIGHTS = bytes([3])
ACTS = {
    "status": (Admin.status, EVERYONE),
    "charter": (Admin.charter, OWNERS + PARTY),
    "challenge": (Admin.challenge, CHARTER_OWNER + PARTY),
    "approve": (lambda admin: admin.approve("NOTHING"), CHARTER_OWNER + PARTY),
    "key slots": (Admin.key_slots, CHARTER_OWNER + PARTY),
    "credentials": (lambda admin: admin.stage_credentials(b""), OWNERS),
    "verify": (lambda admin: admin.verify(print, print), OWNERS + PARTY),
    "backup": (lambda admin: admin.backup(len), OWNERS + PARTY + BACKUP_USER),
    "export": (lambda admin: admin.export(len), OWNERS),
    "rekey": (Admin.rekey, OWNERS + PARTY),
    "audit": (Admin.audit, OWNERS + PARTY),
    "list users": (Admin.users, OWNERS + PARTY),
    "list procedures": (Admin.procedures, OWNERS + PARTY),
    "list settings": (Admin.settings, OWNERS + PARTY),
    "set": (lambda admin: admin.set_setting("foreign_keys", "off"), OWNERS),
    "add and revoke": (
        lambda admin: (admin.add_user("x", bytes(32), ANY_RIGHTS), admin.revoke_user("x")),
        OWNERS,
    ),
    "define and drop": (
        lambda admin: (admin.define_procedure("x() AS select 1"), admin.drop_procedure("x")),
        OWNERS,
    ),
}

# A serving instance refuses these to all, but tells only those who may use them why.
FOR_OTHER_STATES = (
    "CREATE",
    f"SHARES {bytes(16).hex()}",
    f"UNLOCK {bytes(16).hex()} {bytes(32).hex()}",
    f"RELEASE {bytes(32).hex()} {bytes(33).hex()}",
    f"RESTORE {bytes(32).hex()} {bytes(16).hex()}",
)


@pytest.fixture(scope="module")
def party(tmp_path_factory):
    directory = tmp_path_factory.mktemp("parties")
    rules = directory / "rules.toml"
    rules.write_text(f'schema = ["""{SCHEMA}"""]\nprocedures = {list(PROCEDURES)}')
    with Swtpm(directory / "tpm") as tpm, Deployment(directory / "deployment") as deployment:
        charter = deployment.charter("a", "b", threshold=2, counter=tpm.uri, parties=rules)
        build = deployment.build(charter)
        host = deployment.host().start(build, "--counter", tpm.uri)
        for name in "ab":
            profile = deployment.profile(build, name, host)
            create(profile)
        yield sealite.Profile.load(profile)


@pytest.fixture(scope="module")
def profiles(server, party):
    with contextlib.closing(server.connect()) as db:
        db.executescript(SCHEMA)
    define(server, *PROCEDURES)
    return {
        CHARTER_OWNER: server.load_profile(),
        OWNER: add_user(server, "second", "owner"),
        MIGRATOR: add_user(server, "deploy", "migrate"),
        BACKUP_USER: add_user(server, "nightly", "backup"),
        WRITER: add_user(server, "writer", "read-write"),
        READER: add_user(server, "reader", "read-only"),
        GRANTEE: add_user(server, "grantee", "grants", *GRANTS),
        CALLER: add_user(server, "caller", "procedures"),
        PARTY: party,
    }


def is_permitted(attempt):
    try:
        attempt()
    except sealite.Error as error:
        if error.sqlstate != "42501":
            raise
        return False
    return True


def query(profile, sql, **settings):
    session = Session(profile, settings)
    try:
        upload = [b"x\n"] if sql.endswith("stdin") else None
        session.exchange(_messages.query(sql), upload=upload).check()
    finally:
        session.close()


@pytest.mark.parametrize("native", [1, 0], ids=["native", "postgres"])
@pytest.mark.parametrize("sql", STATEMENTS)
def test_sql(profiles, sql, native):
    permitted = {
        user
        for user, profile in profiles.items()
        if is_permitted(lambda p=profile: query(p, sql, **{"sealite.native": native}))
    }
    assert permitted == set(STATEMENTS[sql])


@pytest.mark.parametrize("name", ACTS)
def test_administration(profiles, name):
    act, expected = ACTS[name]
    permitted = set()
    for user, profile in profiles.items():
        with Admin(profile) as admin:
            if is_permitted(lambda: act(admin)):
                permitted.add(user)
    assert permitted == set(expected)


@pytest.mark.parametrize("command", FOR_OTHER_STATES, ids=lambda command: command.split()[0])
def test_the_keys_are_for_the_charters_owners(profiles, command):
    for user, profile in profiles.items():
        with pytest.raises(sealite.Error) as refusal:
            query(profile, f"SEALITE {command}")
        assert refusal.value.sqlstate == ("55000" if user in CHARTER_OWNER + PARTY else "42501")


@pytest.mark.parametrize("role", ["migrate", "backup"])
def test_parties_can_add_nobody(party, role):
    with Admin(party) as admin, pytest.raises(sealite.Error, match="ruled out by a multi-party"):
        admin.add_user("job", bytes(32), compile_rights(party, role))


def test_a_stranger_does_not_get_in(profiles, tmp_path):
    identity = create_identity(tmp_path, "stranger")
    for user in CHARTER_OWNER, PARTY:
        with pytest.raises(sealite.OperationalError) as refusal:
            sealite.connect(replace(profiles[user], identity=identity))
        assert refusal.value.sqlstate == "28000"


@pytest.mark.parametrize("user", [READER, CALLER])
def test_whoever_cannot_write_cannot_take_the_writers_turn(profiles, connect, user):
    connect(profiles[user]).execute("begin exclusive")
    connect(profiles[WRITER], timeout=0).execute("insert into inbox values ('not kept waiting')")


def test_nor_can_whoever_may_only_read_a_virtual_table(profiles, server, connect):
    db = connect(add_user(server, "browser", "grants", "select:manual", "select:places"))
    assert db.execute("select count(*) from manual('hello'), places").fetchall() == [(1,)]
    db.execute("begin exclusive")
    connect(profiles[WRITER], timeout=0).execute("insert into inbox values ('not kept waiting')")


def test_a_virtual_table_is_written_only_by_a_grant_to_write_it(profiles, server, connect):
    server.sql("create virtual table old using fts4(body)")
    for word in "ab":
        server.sql(f"insert into old values ('{word}')")
    db = connect(add_user(server, "browser", "grants", "select:old", "select,insert:diary"))
    db.execute("insert into diary values ('x')")
    with pytest.raises(sealite.DatabaseError):
        db.execute("select optimize(old) from old limit 1").fetchall()
    assert server.sql("select count(*) from old_segdir") == [(2,)]


def test_a_reader_can_dump(profiles, tmp_path):
    profiles[READER].save(profile := tmp_path / "reader.toml")
    script = (".dump staff", "pragma writable_schema = on", "pragma writable_schema")
    result = run_sealite("shell", "--profile", profile, *script)
    assert (result.returncode, result.stderr) == (0, "")
    assert "'Ada',900" in result.stdout
    assert result.stdout.endswith("COMMIT;\n0\n")


def test_grants_add_to_a_reader(profiles, server, connect):
    db = connect(add_user(server, "clerk", "read-only", "insert:inbox", "call:other"))
    db.execute("insert into inbox select * from secrets")
    db.execute("call other()")
    assert db.execute("select count(*) from manual('hello'), places").fetchall() == [(1,)]
    for sql in "delete from inbox", "replace into inbox values (1)", "call tell('x')":
        assert not is_permitted(lambda sql=sql: db.execute(sql))


@pytest.mark.parametrize(
    ("role", "grants", "cause"),
    [
        ("grants", [], "at least one"),
        ("grants", ["staff"], "is not PRIVILEGE"),
        ("grants", ["read:staff"], "is not PRIVILEGE"),
        ("grants", ["select:stuff"], "no table"),
        ("grants", ["select:staff.wage"], "no column 'wage'"),
        ("grants", ["select:staff."], "no column"),
        ("grants", ["insert:staff.name"], "whole table"),
        ("grants", ["select:manual.body"], "whole table"),
        ("procedures", ["select:staff"], "only grants of call"),
        ("read-write", ["select:staff"], "every grant already"),
        ("migrate", ["select:staff"], "every grant already"),
        ("backup", ["call:tell"], "takes no grants"),
    ],
)
def test_a_mistaken_grant_is_named(profiles, role, grants, cause):
    with pytest.raises(sealite.ProgrammingError, match=cause):
        compile_rights(profiles[OWNER], role, grants)


@pytest.mark.parametrize(
    "rights",
    [
        b"",
        b"\0",
        b"\6",
        b"\4\1",
        b"\4\1\0\0",
        b"\4\7t\0\0",
        b"\4\2t\0c\0",
        b"\5\1t\0\0",
        b"\7",
        b"\12",
        b"\10\1t\0\0",
        b"\11\5\0\0",
    ],
    ids=bytes.hex,
)
def test_the_server_checks_rights_too(profiles, rights):
    with Admin(profiles[OWNER]) as admin, pytest.raises(sealite.Error, match="malformed"):
        admin.add_user("odd", key_sha256(profiles[PARTY].identity), rights)
