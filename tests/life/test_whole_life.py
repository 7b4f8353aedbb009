"""One database, from its creation to its restore on another host, by the `sealite` command."""

import contextlib
import shutil
import stat
from dataclasses import replace

import pytest

import sealite
from sealite.admin import Admin
from sealite_manifest.build import Build
from support.builds import rebuilt_server
from support.command import run_sealite
from support.deployment import Deployment

pytestmark = pytest.mark.every_mode()

OWNERS = ("alice", "bob", "carol")
LOAD = """
    create table patients(id integer primary key, name text, scan blob);
    create index by_name on patients(name);
    insert into patients select value, 'patient ' || value, randomblob(value % 3000)
    from generate_series(1, 3000);
"""


class Life:
    def __init__(self, deployment, mode):
        self.deployment = deployment
        self.limits = [f"--limit={limit}" for limit in mode.limits]
        self.profiles = {}
        self.transcript = []

    def run(self, name, *arguments, status=0):
        result = run_sealite(*arguments, "--profile", self.profiles[name])
        self.transcript += [*map(str, arguments), result.stdout, result.stderr]
        assert result.returncode == status, result.stderr
        return result.stdout + result.stderr

    def start(self, host, build, *options, state):
        """Each start is on a new port, which the profiles follow."""
        if host.running:
            assert host.stop() == 0
            self.transcript.append(host.log)
        host.start(build, *self.limits, *options)
        assert host.state == state
        for file in self.profiles.values():
            port = int(host.address.rpartition(":")[2])
            replace(sealite.Profile.load(file), port=port).save(file)

    def give_profiles(self, build, host, database_id, names=OWNERS):
        for name in names:
            self.profiles[name] = self.deployment.profile(build, name, host, database_id)

    def database_id(self, name):
        return sealite.Profile.load(self.profiles[name]).database_id

    def connect(self, name):
        return contextlib.closing(sealite.connect(self.profiles[name]))

    def rows(self, name="alice"):
        with self.connect(name) as db:
            assert db.execute("pragma integrity_check").fetchall() == [("ok",)]
            return db.execute("select * from patients order by id").fetchall()


@pytest.mark.timeout(600)  # Under Gramine, on a loaded machine
def test_a_whole_life(tmp_path, runtime, database_mode):
    with Deployment(tmp_path / "deployment", runtime) as deployment:
        life = Life(deployment, database_mode)
        charter = deployment.charter(*OWNERS, threshold=2, oblivious=database_mode.oblivious)
        first, host = deployment.build(charter), deployment.host()

        # Create, and load.
        life.start(host, first, state="empty")
        life.give_profiles(first, host, None, ["alice"])
        assert "created" in life.run("alice", "create")
        database_id = life.database_id("alice")
        life.give_profiles(first, host, database_id, ["bob", "carol"])
        with life.connect("alice") as db:
            db.executescript(LOAD)
        rows = life.rows()
        assert len(rows) == 3000

        # Lose the sealing key, and unlock with two of three.
        host.lose_sealing_key()
        life.start(host, first, state="locked")
        for _ in range(2):
            assert "waiting" in life.run("bob", "unlock")
        with pytest.raises(sealite.LockedError):
            life.rows()
        assert "unlocked" in life.run("carol", "unlock")
        assert life.rows() == rows
        life.start(host, first, state="serving")

        # Upgrade, with the old build out of reach. Carol's profile stays as it was.
        second = deployment.build(charter, server=rebuilt_server(tmp_path / "rebuilt"))
        retired = first.rename(tmp_path / "retired")
        life.start(host, second, state="locked")
        life.run("alice", "unlock", status=15)
        assert "waiting" in life.run("alice", "upgrade", second)
        assert "upgraded" in life.run("bob", "upgrade", Build.load(second).measurement.hex())
        assert "serving" in life.run("alice", "upgrade", second)
        assert life.rows() == rows

        # The retired build cannot unseal, and not even Carol gives it a share.
        life.start(host, retired, state="locked")
        life.run("alice", "unlock", status=15)
        assert "sealite upgrade" in life.run("carol", "unlock", status=15)
        life.start(host, second, state="serving")
        life.run("carol", "upgrade", second)
        assert life.rows("carol") == rows

        assert "rekeyed" in life.run("carol", "rekey")
        assert life.rows() == rows
        life.start(host, second, state="serving")
        assert life.rows() == rows

        backup = tmp_path / "monday.backup"
        life.run("bob", "backup", backup)
        assert b"patient" not in backup.read_bytes()

        # Lose the host and its counter, and restore on another platform.
        host.kill()
        life.transcript.append(host.log)
        shutil.rmtree(host.directory)
        assert "ok" in life.run("alice", "backup", "--verify", backup)
        elsewhere = deployment.host()
        life.start(elsewhere, second, "--await", "restore", state="empty")
        life.give_profiles(second, elsewhere, database_id)
        assert "waiting" in life.run("alice", "restore", backup)
        assert "restored" in life.run("carol", "restore", backup)
        assert "serving" in life.run("alice", "restore", backup)
        assert life.database_id("alice") == life.database_id("carol") != database_id
        assert life.rows() == rows
        with pytest.raises(sealite.AttestationError, match="database id"):
            life.rows("bob")
        life.start(elsewhere, second, state="serving")
        assert life.rows() == rows
        life.run("alice", "verify")

        with Admin(life.profiles["alice"]) as admin:
            assert [(act.actor, act.act) for act in admin.audit()] == [
                ("alice", "create"),
                ("bob, carol", "unlock"),
                ("alice, bob", "upgrade"),
                ("carol", "rekey"),
                ("carol", "reseal"),
                ("bob", "backup"),
                ("alice, carol", "restore"),
            ]
        assert "alice, carol  restore" in life.run("carol", "audit")

        transcript = "\n".join([*life.transcript, elsewhere.log])
        private = [deployment.keys / f"{n}.{kind}" for n in OWNERS for kind in ("key", "recovery")]
        for file in private:
            assert stat.S_IMODE(file.stat().st_mode) == 0o600
            secret = max(file.read_text().split(), key=len)
            assert secret not in transcript
