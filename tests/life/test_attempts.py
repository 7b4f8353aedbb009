"""An attempt at an act that fails leaves nothing behind for a later one, which still works."""

import contextlib
import tomllib

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from nacl.public import SealedBox

import sealite
from sealite import admin
from sealite.admin import Admin
from sealite.keys import load_recovery_key
from sealite_manifest.counter_setup.uri import parse_counter
from support import tpm_owner
from support.backup_format import StoredBackup
from support.builds import rebuilt_server
from support.etcd import Cluster
from support.parties import NOTES, Parties
from support.site import ROWS, Site
from support.tpm import Swtpm, code_of
from support.tpm_owner import NV_READ, NV_WRITE
from support.tpm_relay import TpmRelay

NO_APPROVALS = "approval of 2 of the owners, and has 0"


@pytest.fixture
def relay(tmp_path):
    with Swtpm(tmp_path / "tpm") as tpm, TpmRelay(tpm) as made:
        yield made


@pytest.fixture
def parties(relay, tmp_path):
    with Parties(tmp_path / "site", relay.uri) as made:
        yield made


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("etcd")) as running:
        yield running


@contextlib.contextmanager
def writes_lost(relay):
    """The index is defined, and stays empty."""
    relay.always[NV_WRITE] = lambda _: None
    yield
    relay.always.clear()


@contextlib.contextmanager
def write_unconfirmed(relay):
    """The first write lands, and the server hears nothing of the index after it."""

    def land(command):
        relay.forward(command)
        relay.always = dict.fromkeys((NV_READ, NV_WRITE), lambda _: None)

    relay.once[NV_WRITE] = land
    yield
    relay.always.clear()


def refused(cause):
    return pytest.raises(sealite.Error, match=cause)


def test_a_creation_that_overtakes_a_restore_does_not_pass_for_it(relay, tmp_path, monkeypatch):
    """It comes after the restore has noted the announced id, and so gets that very id."""
    with Site(tmp_path / "site", "alice").create() as site:
        new = site.successor(relay.uri, site.deployment.charter("alice", counter=relay.uri))
        assert new.machine.start(new.build) == "empty"
        backup, other = site.backup(), new.new_profiles(new.machine, None)["alice"]

        def overtake(*_):
            monkeypatch.undo()
            with write_unconfirmed(relay), pytest.raises(sealite.CounterError):
                admin.create(other)

        monkeypatch.setattr(Admin, "offer_archive_credentials", overtake)
        with refused("not by this restore"):
            admin.restore(new.profiles["alice"], admin.verify_backup(backup, site.database_id))
        assert new.database_id == site.database_id


def test_one_party_and_the_host_cannot_make_the_same_database_again(parties, relay):
    machine = parties.machine
    assert machine.start(parties.build) == "empty"
    with parties.admin("mallory") as mallory:
        first = mallory.challenge()
        with write_unconfirmed(relay):
            parties.together("create", status=13)
        # The host could serve a copy of these files. It then clears the way for a second creation.
        tpm_owner.undefine(relay.tpm, parties.tpm_index)
        for file in machine.stored():
            file.write_bytes(b"")
        with refused(NO_APPROVALS):
            mallory.perform("CREATE")
        assert mallory.challenge().nonce != first.nonce
    assert "created" in parties.together("create")
    assert parties.database_id != first.database_id


def test_a_creation_that_is_not_approved_spends_nothing(parties):
    assert parties.machine.start(parties.build) == "empty"
    assert "waiting" in parties.run("bob", "create")
    with parties.admin("mallory") as mallory, refused("and has 1"):
        mallory.perform("CREATE")
    assert "created" in parties.run("alice", "create")


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("fault", [writes_lost, write_unconfirmed])
@pytest.mark.parametrize("act", ["create", "restore"])
@pytest.mark.long
def test_a_retry_finds_the_index_that_a_failed_attempt_defined(
    parties, relay, act, fault, restart, tmp_path
):
    command = [act]
    if act == "restore":
        with Swtpm(tmp_path / "old") as tpm:
            old = parties.deployment.charter(old=parties.charter, threshold=2, counter=tpm.uri)
            earlier = parties.successor(tpm.uri, old).create()
            command += [earlier.backup(), "--old-counter", "lost"]
            earlier.machine.stop()
        parties.profiles = parties.new_profiles(parties.machine, earlier.database_id)
    assert parties.machine.start(parties.build) == "empty"
    for _ in range(2 if fault is writes_lost else 1):
        with fault(relay):
            parties.together(*command, status=13)
    if restart:
        parties.machine.start(parties.build)
    waited = "waiting" in parties.run("bob", *command)
    parties.run("alice", *command)
    if waited:
        parties.run("bob", *command)
    assert parties.profile("bob").database_id == parties.database_id
    assert parties.notes() == (NOTES if act == "restore" else [])


def test_a_restore_does_not_take_an_earlier_creation_for_its_own(relay, tmp_path):
    with Site(tmp_path / "site", "alice").create() as site:
        new = site.successor(relay.uri, site.deployment.charter("alice", counter=relay.uri))
        assert new.machine.start(new.build) == "empty"
        with write_unconfirmed(relay), pytest.raises(sealite.CounterError):
            admin.create(new.new_profiles(new.machine, None)["alice"])
        assert "not empty" in new.run("alice", "restore", site.backup(), status=1)
        assert new.database_id == site.database_id


def test_a_failed_restore_spends_its_approvals_and_its_id(parties, relay):
    backup = admin.verify_backup(parties.create().backup(), parties.database_id)
    parties.machine.stop()  # Or a commit of its upkeep could move the counter under the restore.
    new = parties.successor(relay.uri)
    assert new.machine.start(new.build, "restore") == "empty"
    command = f"RESTORE {backup.digest.hex()} {backup.database_id.hex()}"
    assert "waiting" in new.run("bob", "restore", backup.path)
    with new.admin("mallory") as mallory:
        announced = mallory.challenge().database_id
        share = backup.shares.open([load_recovery_key(new.profile("mallory").identity)])
        assert mallory.approve(command, share) == 2
        with refused("cut short"):
            mallory.perform(command, [backup.path.read_bytes()[:-1]])
        with refused(NO_APPROVALS):
            mallory.perform(command, backup.pieces())
    assert "restored" in new.together("restore", backup.path)
    assert new.database_id != announced
    assert new.notes() == NOTES


def with_tpm_secret(content, recovery_key, secret):
    """A backup with a threshold of 1, whose counter's piece opens but has another secret."""
    stored = StoredBackup(content)
    cipher, (_, place) = AESGCM(stored._key([recovery_key])), stored.pieces[0]
    piece = cipher.decrypt(bytes(12), content[place], None)[: -len(secret)] + secret
    return content[: place.start] + cipher.encrypt(bytes(12), piece, None) + content[place.stop :]


def test_an_upload_has_no_effect_before_all_of_it_is_verified(relay, tmp_path):
    with Site(tmp_path / "site", "alice", counter_uri=relay.uri).create() as site:
        backup = admin.verify_backup(site.backup(), site.database_id)
        index = int(tomllib.loads(site.charter.read_text())["counter"]["index"], 16)
        site.machine.stop()
        tpm_owner.undefine(relay.tpm, index)
        new = site.successor(relay.uri)
        assert new.machine.start(new.build, "restore") == "empty"

        key, known = load_recovery_key(site.profile().identity), b"k" * 32
        command = f"RESTORE {backup.digest.hex()} {backup.database_id.hex()}"
        relay.commands.clear()
        with new.admin() as session, refused("cut short or changed"):
            session.approve(command, backup.shares.open([key]))
            session.perform(command, [with_tpm_secret(backup.path.read_bytes(), key, known)])
        effects = len(relay.commands), any(new.machine.stored().values())

        assert new.machine.start(new.build) == "empty"
        admin.create(new.new_profiles(new.machine, None)["alice"])
        new.machine.stop()
        assert code_of(relay.tpm.execute(tpm_owner.read_command(index, known))) != 0
        assert effects == (0, False)


def test_a_failed_upgrade_spends_the_shares(parties, relay, tmp_path):
    build = parties.deployment.build(
        parties.create().charter, server=rebuilt_server(tmp_path / "b")
    )
    assert parties.machine.start(build) == "locked"
    with writes_lost(relay):
        parties.together("upgrade", build, status=13)
    assert "waiting" in parties.run("mallory", "upgrade", build)
    assert "upgraded" in parties.run("alice", "upgrade", build)
    assert parties.notes() == NOTES


def last_rekey(site):
    site.run("alice", "rekey")
    with site.admin() as session:
        return [act.detail for act in session.audit() if act.act == "rekey"][-1]


@pytest.mark.parametrize("change", [None, "revoke", "demote", "revoke and add", "demote and set"])
def test_staged_credentials_last_as_long_as_their_giver_is_an_owner(cluster, change, tmp_path):
    with Site(tmp_path / "site", "alice", counter_uri=cluster.uri).create() as site:
        file = tmp_path / "eve" / "eve.toml"
        site.run("alice", "user", "add", "eve", "--role", "owner", "--output", file)
        with Admin(file) as eve:
            eve.stage_credentials(parse_counter(cluster.uri).credentials(tmp_path))
        with site.admin() as alice:
            [key] = [user.key_sha256 for user in alice.users() if user.name == "eve"]
            owner, writer = (
                admin.compile_rights(site.profile(), role, ()) for role in ("owner", "read-write")
            )
            steps = {
                "revoke": lambda: alice.revoke_user("eve"),
                "demote": lambda: alice.set_user("eve", key, writer),
                "add": lambda: alice.add_user("evelyn", key, owner),
                "set": lambda: alice.set_user("eve", key, owner),
            }
            for step in change.split(" and ") if change else ():
                steps[step]()
            alice.add_user("frank", bytes(32), owner)  # Another key's rights change nothing.
        assert last_rekey(site) == ("" if change else "with new credentials for the counter")
        assert last_rekey(site) == ""


def test_a_refused_creation_stages_no_credentials(cluster, tmp_path):
    with Site(tmp_path / "site", "alice", counter_uri=cluster.uri).create() as site:
        with site.admin() as session, refused("serving, not empty"):
            session.create(parse_counter(cluster.uri).credentials(tmp_path))
        assert last_rekey(site) == ""


def test_a_keeper_s_credentials_serve_one_attempt(cluster, tmp_path):
    with Parties(tmp_path / "site", cluster.uri, keeper="keeper") as site:
        site.profiles |= site.new_profiles(site.machine, None, names=["keeper"])
        assert site.machine.start(site.build) == "empty"
        site.run("keeper", "credentials", cluster.uri)
        cluster.kill()
        site.together("create", status=13)
        cluster.start()
        assert "not been given" in site.together("create", status=13)
        site.run("keeper", "credentials", cluster.uri)
        assert "created" in site.together("create")

        # A rekey leaves an export's approvals alone, and an export a rekey's credentials.
        site.run("bob", "create")
        site.run("bob", "export", "--approve", "alice")
        assert last_rekey(site) == ""
        site.run("keeper", "credentials", cluster.uri)
        site.run("alice", "export", tmp_path / "copy.db")
        assert last_rekey(site) == "with new credentials for the counter"


def unlock_by_old_spelling(session, profile):
    """As the first release's Admin.unlock() did."""
    database, opener = profile.database_id.hex(), SealedBox(load_recovery_key(profile.identity))
    boxes = [bytes.fromhex(box) for (box,) in session._rows(f"SHARES {database}")]
    return session.perform(
        " ".join(["UNLOCK", database, *(opener.decrypt(b).hex() for b in boxes)])
    )


@pytest.mark.parametrize(
    "unlock", [unlock_by_old_spelling, lambda session, _: session.unlock()], ids=["wire", "library"]
)
def test_no_spelling_of_an_unlock_gives_the_key_to_a_retired_build(unlock, tmp_path):
    with Site(tmp_path / "site", "alice").create() as site:
        outdated = site.profile()
        build = site.deployment.build(site.charter, server=rebuilt_server(tmp_path / "rebuilt"))
        site.machine.start(build)
        assert "upgraded" in site.run("alice", "upgrade", build)

        assert site.machine.start(site.build) == "locked"
        before = site.machine.stored()
        with Admin(outdated) as session:
            with pytest.raises(sealite.AttestationError, match="retired"):
                unlock(session, outdated)
            with pytest.raises(sealite.AttestationError, match="retired"):
                session.perform(f"UNLOCK {outdated.database_id.hex()} {bytes(32).hex()}")
        assert site.machine.stored() == before

        site.machine.lose_sealing_key()
        assert site.machine.start(build) == "locked"
        with site.admin() as session:
            assert unlock(session, site.profile()).state == "serving"
        assert site.rows() == ROWS
