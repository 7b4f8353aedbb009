"""Adding, changing and revoking users while the server serves."""

import json
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

import sealite
import sealite_command
from sealite.admin import Admin, _users, create, upgrade
from sealite.keys import create_identity
from sealite_manifest.build import Build
from sealite_manifest.charter import Charter
from support.command import run_sealite, wait_until
from support.deployment import Deployment
from support.users import add_user, define, postgres_connection

FOREVER = "with recursive n as (select 1 union all select 1 from n) select count(*) from n"


def user(instance, *arguments, status=0):
    result = run_sealite("user", *arguments, "--profile", instance.profile)
    assert result.returncode == status, result.stderr
    return result.stdout + result.stderr


def revoke(instance, name):
    with Admin(instance.profile) as admin:
        admin.revoke_user(name)


def test_the_command(instance, tmp_path):
    instance.sql("create table t as select 1 as a, 2 as b")
    profile = tmp_path / "for dana" / "profile.toml"

    def select(column):
        return run_sealite("shell", "--profile", profile, f"select {column} from t")

    user(instance, "add", "dana", "--role", "grants", "--grant", "select:T.a", "--output", profile)
    assert stat.S_IMODE((profile.parent / "dana.key").stat().st_mode) == 0o600
    assert sealite.Profile.load(profile).identity.recovery_key is None
    assert select("a").stdout == "1\n"
    assert "prohibited" in select("b").stderr
    assert user(instance, "list").splitlines()[1].endswith("grants select:t.a")

    user(instance, "set", "dana", "--role", "read-only")
    assert select("b").stdout == "2\n"
    user(instance, "revoke", "DANA")
    assert "revoked" in select("a").stderr

    audit = run_sealite("audit", "--json", "--profile", instance.profile).stdout.splitlines()
    acts = [(act["actor"], act["act"], act["detail"].split()[-1]) for act in map(json.loads, audit)]
    assert acts[1:] == [
        ("owner", "user add", "select:t.a"),
        ("owner", "user set", "read-only"),
        ("owner", "user revoke", "DANA"),
    ]


def test_mistakes_leave_no_user_and_no_profile(server, tmp_path):
    output = ("--role", "read-only", "--output", tmp_path / "new.toml")
    own = create_identity(tmp_path, "own").certificate
    user(server, "add", "erin", "--certificate", own, *output[:3], tmp_path / "erin.toml")
    assert "already" in user(server, "add", "Erin", *output, status=1)
    assert "key of erin" in user(server, "add", "fay", "--certificate", own, *output, status=1)
    owners = server.directory / "owner.crt"
    assert "charter" in user(server, "add", "fay", "--certificate", owners, *output, status=1)
    assert "charter" in user(server, "revoke", "owner", status=1)
    assert "no user" in user(server, "revoke", "fay", status=1)
    assert not (tmp_path / "new.toml").exists()
    assert "fay" not in user(server, "list")
    sealite.connect(tmp_path / "erin.toml").close()


def test_a_refused_user_leaves_no_key_but_keeps_their_own(server, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(_users._ROLE_NUMBERS, "backup", 99)  # As if the server were older.
    own = create_identity(tmp_path, "ivy", with_recovery_key=False)
    command = ["user", "add", "jo", "--role", "backup", "--profile", str(server.profile)]
    command += ["--output", str(tmp_path / "jo.toml")]
    for options in ([], ["--certificate", str(own.certificate)]):
        monkeypatch.setattr("sys.argv", ["sealite", *command, *options])
        assert sealite_command.main() == 1
        assert "newer than the server" in capsys.readouterr().err
        assert set(tmp_path.iterdir()) == {own.certificate, own.key}


def test_a_refused_export_is_called_an_export(server):
    with Admin(add_user(server, "kim", "backup")) as admin:
        with pytest.raises(sealite.DatabaseError, match="EXPORT is for owners"):
            admin.export(bytearray().extend)
        assert admin.status().state == "serving"


def test_an_owner_cannot_revoke_themselves(server):
    with Admin(add_user(server, "second", "owner")) as admin:
        with pytest.raises(sealite.OperationalError, match="another owner"):
            admin.revoke_user("second")
        assert admin.status().state == "serving"


def test_a_name_cannot_forge_a_line_of_the_audit_record(server):
    with Admin(server.profile) as admin, pytest.raises(sealite.Error, match="malformed"):
        admin.add_user("x\nowner  export", bytes(32), b"\3")


def test_a_user_whose_name_a_later_charter_gives_an_owner_can_be_revoked(tmp_path):
    with Deployment(tmp_path) as deployment:
        old = deployment.build(deployment.charter("a"))
        new = deployment.build(charter := deployment.charter("a", "b"))
        host = deployment.host().start(old)
        database_id = create(deployment.profile(old, "a", host)).database_id
        with Admin(deployment.profile(old, "a", host, database_id)) as admin:
            admin.add_user("b", Charter.load(charter).owners[1].key_sha256, b"\3")
        host.kill()
        host.start(new)
        upgrade(deployment.profile(old, "a", host, database_id), Build.load(new).measurement)
        with Admin(deployment.profile(new, "b", host, database_id)) as admin:
            admin.revoke_user("b")
            assert [user.rights for user in admin.users()] == ["owner", "owner"]


def test_revoking_ends_sessions_whatever_they_are_doing(server, connect):
    server.sql("create table revoked(a)")
    profile, bystander = (add_user(server, name, "read-write") for name in ("gus", "hal"))
    idle, reading, writing, busy = (connect(profile) for _ in range(4))
    other = connect(bystander)
    other.execute("begin")
    idle.execute("select 1").fetchall()
    cursor = reading.execute("select value from generate_series(1, 1000000)")
    writing.executescript("begin; insert into revoked values ('never')")
    with ThreadPoolExecutor() as pool, postgres_connection(profile, autocommit=True) as postgres:
        postgres.execute("select 1", prepare=True)
        running = pool.submit(busy.execute, FOREVER)
        revoke(server, "gus")  # Although the user has the writer's turn.

        for attempt in (
            running.result,
            cursor.fetchall,
            lambda: writing.execute("commit"),
            lambda: idle.execute("select 1"),
            lambda: connect(profile),
        ):
            with pytest.raises(sealite.OperationalError):
                attempt()
        with pytest.raises(Exception, match=r"closed|SSL|lost"):
            postgres.execute("select 1", prepare=True)
    assert other.execute("select * from revoked").fetchall() == []
    assert other.in_transaction


def test_nothing_of_a_revoked_user_commits_afterwards(server):
    server.sql("create table racing(a)")
    define(server, "race() AS insert into racing values (1)")
    profile = add_user(server, "ida", "read-write")

    def count():
        return server.sql("select count(*) from racing")[0][0]

    def write_until_refused(sql):
        while True:
            try:
                db = sealite.connect(profile, isolation_level=None)
                try:
                    while True:
                        db.execute(sql)
                finally:
                    db.close()
            except sealite.Error as error:
                if error.sqlstate == "28000":
                    return

    with ThreadPoolExecutor(4) as pool:
        statements = ["insert into racing values (1)", "call race()"] * 2
        writers = [pool.submit(write_until_refused, sql) for sql in statements]
        wait_until(lambda: count() > 20, "some commits")
        revoke(server, "ida")
        at_revocation = count()
        for writer in writers:
            writer.result()
    assert count() == at_revocation


def test_no_rollback_brings_a_user_back(native_instance):
    instance = native_instance
    port = ("--port", str(instance.load_profile().port))
    add_user(instance, "jo", "read-only")
    identity = add_user(instance, "kim", "read-only").identity
    instance.stop()
    before = instance.stored()
    revoke(instance.start(*port), "kim")
    instance.kill()

    after = instance.stored()
    instance.put_back(before | {instance.counter: after[instance.counter]})
    assert instance.try_start() == 11
    instance.put_back(after)
    instance.start()
    with pytest.raises(sealite.OperationalError, match="revoked"):
        sealite.connect(instance.load_profile(identity=identity))
    with Admin(instance.profile) as admin:
        assert [user.name for user in admin.users()] == ["owner", "jo"]


def test_the_catalog_is_not_in_the_users_database(server):
    add_user(server, "canary-name", "read-only")
    define(server, "canary_procedure() AS select 1")
    exported = bytearray()
    with Admin(server.profile) as admin:
        admin.export(exported.extend)
    assert b"canary" not in exported
    assert not any(b"canary" in content for content in server.stored().values())
