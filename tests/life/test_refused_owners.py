"""Who may create, which key slots and shares unlock, and what an approval is good for."""

import contextlib
import struct
import subprocess
from dataclasses import replace

import pytest
from nacl.signing import SigningKey

import sealite
from sealite import admin
from sealite.admin import Admin
from sealite.admin._key_slots import KeySlots
from sealite.keys import create_identity, load_recovery_key
from sealite.policy import SignerPolicy
from support import SEALITE
from support.builds import rebuilt_server
from support.command import PATIENCE_S, environment, wait_until
from support.deployment import sealite_here
from support.key_slots import unwrap
from support.site import ROWS, Site
from support.stored_format import ROOT_BYTES, digest

OWNERS = ("alice", "bob", "carol")
ENVELOPE_AT, MEASUREMENT_AT, SEED_AT, FIRST_BOX_AT = 72, 36, 148, 262


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path / "site", "alice") as made:
        yield made


@pytest.fixture
def trio(tmp_path):
    with Site(tmp_path / "trio", *OWNERS, threshold=2) as made:
        yield made


def lock(site):
    site.machine.lose_sealing_key()
    assert site.machine.start(site.build) == "locked"


def shares_of(site, name):
    with site.admin(name) as session:
        [slots] = map(KeySlots.verify, session.key_slots())
    return {slots.digest: slots.shares.open([load_recovery_key(site.profile(name).identity)])}


def release(site, name, shares):
    with site.admin(name) as session:
        return session.release(shares).state


def change_slots(machine, change):
    """In both roots, which stay whole. `change` keeps the length."""
    machine.stop()
    roots = bytearray((machine.data / "root").read_bytes())
    for start in (0, ROOT_BYTES):
        (size,) = struct.unpack_from(">H", roots, start + 14)
        place, end = slice(start + ENVELOPE_AT, start + ENVELOPE_AT + size), start + ROOT_BYTES
        roots[place] = change(bytes(roots[place]))
        roots[end - 32 : end] = digest(roots[start : end - 32])
    (machine.data / "root").write_bytes(roots)


def flipped(data, offset):
    changed = bytearray(data)
    changed[offset] ^= 1
    return bytes(changed)


def signed_by(key, slots):
    body = slots[:4] + bytes(key.verify_key) + slots[36:-64]
    return body + key.sign(body).signature


def test_only_an_owner_creates(site, tmp_path):
    assert site.machine.start(site.build) == "empty"
    stranger = tmp_path / "stranger.toml"
    replace(site.profile(), identity=create_identity(tmp_path, "stranger")).save(stranger)
    with pytest.raises(sealite.OperationalError, match="certificate"):
        admin.create(stranger)
    assert not any(site.machine.stored().values())
    assert "must create or unlock" in site.run("alice", "rekey", status=14)
    assert "created" in site.run("alice", "create")


def test_a_recovery_key_that_is_not_the_charter_s_shows_before_it_is_needed(site, tmp_path):
    wrong = create_identity(tmp_path, "other").recovery_key

    def assert_refused(site, *command):
        profile = site.profile()
        file = tmp_path / "wrong.toml"
        replace(profile, identity=replace(profile.identity, recovery_key=wrong)).save(file)
        assert f"is not {wrong}" in sealite_here(*command, "--profile", file, status=1)

    assert site.machine.start(site.build) == "empty"
    assert_refused(site, "create")
    backup = site.create().backup()
    assert_refused(site, "unlock")
    assert_refused(site, "upgrade", site.build)
    new = site.successor()
    new.machine.start(new.build, "restore")
    assert_refused(
        new, "restore", backup, "--old-recovery-key", site.profile().identity.recovery_key
    )
    assert not any(new.machine.stored().values())

    # Users have no share, and can still pin a build in this way.
    file = tmp_path / "reader.toml"
    site.run("alice", "user", "add", "reader", "--role", "read-only", "--output", file)
    user = sealite.Profile.load(file)
    replace(user, identity=replace(user.identity, recovery_key=wrong)).save(file)
    assert "serving" in sealite_here("upgrade", site.build, "--profile", file)


def test_a_database_is_never_made_anew(site):
    backup = site.create().backup()
    fresh = site.new_profiles(site.machine, None)["alice"]
    assert "already" in site.run("alice", "create", status=1)
    site.machine.lose_sealing_key()
    for awaited in (None, "unlock", "restore"):
        assert site.machine.start(site.build, awaited) == "locked"
        before = site.machine.stored()
        with pytest.raises(sealite.OperationalError, match="not empty"):
            admin.create(fresh)
        assert "not empty" in site.run("alice", "restore", backup, status=1)
        with site.admin() as session:
            for command in ("CREATE", f"RESTORE {'00' * 32} {site.database_id.hex()}"):
                session.approve(command)
                with pytest.raises(sealite.Error, match="locked, not empty"):
                    session.perform(command)
        assert site.machine.stored() == before
    site.run("alice", "unlock")
    assert site.rows() == ROWS


def test_a_host_that_hides_the_files_gets_no_new_database_on_the_counter(site):
    site.create().machine.stop()
    kept = site.machine.stored()
    site.machine.put_back({site.machine.counter: kept[site.machine.counter]})
    assert site.machine.start(site.build, "restore") == "empty"
    assert "has no data" in site.run("alice", "unlock", status=10)
    with pytest.raises(sealite.Error, match="a database or a counter here already"):
        admin.create(site.new_profiles(site.machine, None)["alice"])
    assert site.machine.counter.read_bytes() == kept[site.machine.counter]


def test_changed_key_slots_are_refused_by_server_and_client(site):
    site.create()
    with site.admin() as session:
        [slots] = session.key_slots()
    for offset in range(4, len(slots)):
        with pytest.raises(sealite.TamperError, match="forged or changed"):
            KeySlots.verify(flipped(slots, offset))
    for size in range(len(slots)):
        with pytest.raises(sealite.TamperError, match="forged or changed"):
            KeySlots.verify(slots[:size])

    site.machine.stop()
    kept = site.machine.stored()
    for offset in (4, MEASUREMENT_AT, SEED_AT, FIRST_BOX_AT, -1):
        site.machine.put_back(kept)
        change_slots(site.machine, lambda stored, at=offset: flipped(stored, at))
        with pytest.raises(sealite.TamperError, match="key slots"):
            site.machine.start(site.build)


def test_key_slots_signed_by_another_key_are_refused_by_client_and_server(site):
    change_slots(site.create().machine, lambda slots: signed_by(SigningKey(bytes(32)), slots))
    before = site.machine.stored()
    assert site.machine.start(site.build) == "locked"
    assert "key slots are those of" in site.run("alice", "unlock", status=10)
    assert "key slots are those of" in site.run("alice", "upgrade", site.build, status=10)
    with site.admin() as session, pytest.raises(sealite.TamperError, match="another database"):
        session.unlock()
    with pytest.raises(sealite.LockedError, match="does not open"):
        release(site, "alice", shares_of(site, "alice"))
    assert site.machine.stored() == before


def test_a_share_that_does_not_decrypt_is_named(site):
    """Only a holder of the identity seed can sign such slots."""
    key = site.create().master_key()

    def spoil(slots):
        seed = unwrap(slots[SEED_AT:][:80], key, b"sealite identity seed")
        return signed_by(SigningKey(seed), flipped(slots, FIRST_BOX_AT))

    change_slots(site.machine, spoil)
    lock(site)
    assert "does not decrypt" in site.run("alice", "unlock", status=10)


def test_another_database_of_the_same_owner_and_build_is_refused(site):
    other = site.successor().create()
    lock(site.create())
    lock(other)
    [slots_digest], [foreign] = shares_of(site, "alice"), shares_of(other, "alice").values()
    with pytest.raises(sealite.LockedError, match="shares give the key"):
        release(site, "alice", {slots_digest: foreign})
    assert release(site, "alice", shares_of(other, "alice")) == "locked"

    kept = site.machine.stored()
    site.machine.stop()
    theirs = other.machine.stored()
    site.machine.put_back(
        {site.machine.directory / f.relative_to(other.machine.directory): theirs[f] for f in theirs}
    )
    assert site.machine.start(site.build) == "locked"
    assert other.database_id.hex() in site.run("alice", "unlock", status=10)

    site.machine.stop()
    site.machine.put_back(kept)
    site.machine.start(site.build)
    site.run("alice", "unlock")
    assert site.rows() == ROWS


@pytest.mark.parametrize("wrong", ["value", "index", "taken index"])
def test_one_wrong_share_does_not_stop_two_right_ones(trio, wrong):
    lock(trio.create())
    [(slots, share)] = shares_of(trio, "alice").items()
    spoiled = {
        "value": flipped(share, 1),
        "index": b"\xff" + share[1:],
        "taken index": b"\1" + share[1:],
    }
    assert release(trio, "alice", {slots: spoiled[wrong]}) == "locked"
    assert "no 2 of the owners' 2 shares" in trio.run("bob", "unlock", status=14)
    assert "unlocked" in trio.run("carol", "unlock")
    assert trio.rows() == ROWS


def test_old_files_open_neither_by_themselves_nor_with_a_share(site):
    site.create().machine.stop()
    old = site.machine.stored()
    site.machine.start(site.build)
    site.sql("delete from t")
    site.machine.stop()
    site.machine.put_back(old | {site.machine.counter: site.machine.counter.read_bytes()})
    for awaited in (None, "restore"):
        with pytest.raises(sealite.StaleDataError):
            site.machine.start(site.build, awaited)
    assert site.machine.start(site.build, "unlock") == "locked"
    site.run("alice", "unlock", status=11)


@contextlib.contextmanager
def watching(profile, log):
    command = [SEALITE, "unlock", "--watch", "--interval=0.05", "--profile", profile]
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env=environment()) as process,
    ):

        def said(text, times=1):
            wait_until(
                lambda: log.read_text().count(text) >= times or process.poll() is not None, text
            )
            assert process.poll() is None, log.read_text()

        try:
            yield said
        finally:
            process.terminate()
        assert process.wait(PATIENCE_S) == 0


@pytest.mark.parametrize("policy", ["mrenclave", "signer"])
def test_watch_unlocks_each_time_and_only_the_approved_build(site, policy, tmp_path):
    profile = site.create().profile()
    if policy == "signer":  # Every simulated enclave has this one.
        signer = SignerPolicy(mrsigner=bytes(32), product_id=0, min_svn=0)
        profile = replace(profile, policy=replace(profile.policy, mrenclave=(), signer=signer))
        profile.save(site.profiles["alice"])
    other = site.deployment.build(site.charter, server=rebuilt_server(tmp_path / "rebuilt"))

    with watching(site.profiles["alice"], tmp_path / "watch.log") as said:
        for times in (1, 2):
            said("serving: ", times)
            lock(site)
            said("\nunlocked: ", times)
            assert site.rows() == ROWS
        site.machine.stop()
        before = site.machine.stored()
        assert site.machine.start(other) == "locked"
        said("MRENCLAVE" if policy == "mrenclave" else "the database's key is for build")
        assert site.machine.stored() == before

        assert "upgraded" in site.run("alice", "upgrade", other)
        site.build = other
        lock(site)
        said("\nunlocked: ", 3)
        assert site.rows() == ROWS


def test_an_approval_counts_once_for_one_command_and_one_enclave(trio, monkeypatch):
    first = admin.verify_backup(trio.create().backup(), trio.database_id)
    second = admin.verify_backup(trio.backup(), trio.database_id)
    new = trio.successor()
    assert new.machine.start(new.build, "restore") == "empty"

    def command(backup):
        return f"RESTORE {backup.digest.hex()} {backup.database_id.hex()}"

    def approve(name, backup, share_from=None):
        share = (share_from or backup).shares.open([load_recovery_key(new.profile(name).identity)])
        with new.admin(name) as session:
            return session.approve(command(backup), share)

    def refused(words, backup, reason):
        with new.admin() as session, pytest.raises(sealite.Error, match=reason):
            session.perform(words, backup.pieces())
        assert new.machine.counter.read_bytes() == b""

    refused(command(first), first, "approval of 2 of the owners, and has 0")
    assert [approve("alice", first), approve("alice", first)] == [1, 1]
    refused(command(first), first, "and has 1")
    assert approve("bob", second) == 1
    refused(command(second), second, "and has 1")
    assert approve("bob", first) == 2
    refused(command(second), second, "and has 0")
    refused(f"{command(first)} LOST", first, "and has 0")
    refused(command(first), second, "shares give the key")
    assert [approve(name, first, share_from=second) for name in OWNERS] == [1, 2, 3]
    refused(command(first), second, "cut short or changed")

    with new.admin() as session:
        challenge = session.challenge()
    assert new.machine.start(new.build, "restore") == "empty"
    refused(command(first), first, "and has 0")
    with monkeypatch.context() as patch:
        patch.setattr(Admin, "challenge", lambda _: challenge)
        with pytest.raises(sealite.Error, match="present challenge"):
            approve("alice", first)
    with monkeypatch.context() as patch:
        sign, bob = admin._commands.sign, new.profile("bob").identity
        patch.setattr(admin._commands, "sign", lambda _, terms: sign(bob, terms))
        with pytest.raises(sealite.Error, match="not this owner's signature"):
            approve("alice", first)

    assert "waiting" in new.run("bob", "restore", first.path)
    assert "restored" in new.run("alice", "restore", first.path)
    assert new.rows() == ROWS


def test_an_owner_who_waited_pins_only_the_restore_that_they_approved(tmp_path):
    with Site(tmp_path, "alice", "bob", "carol", threshold=2).create() as site:
        hers, theirs = site.backup(), site.backup()
        for others_restore in (False, True):
            new = site.successor()
            new.machine.start(new.build, "restore")
            assert "waiting" in new.run("alice", "restore", hers)
            if others_restore:
                new.run("bob", "restore", theirs)
                new.run("carol", "restore", theirs)
            else:
                admin.create(new.new_profiles(new.machine, None, names=["bob"])["bob"])
            assert "not by this restore" in new.run("alice", "restore", hers, status=1)
            assert new.database_id == site.database_id


def test_a_restored_copy_cannot_pass_for_the_database(site):
    """The most that a host gets out of a backup, even with an owner's approval."""
    backup = site.create().backup()
    site.sql("delete from t")
    new = site.successor()
    pinned = new.profile()
    new.machine.start(new.build, "restore")
    new.run("alice", "restore", backup)
    with pytest.raises(sealite.AttestationError, match="database id"):
        sealite.connect(pinned)

    new.machine.stop()
    site.machine.stop()
    for name in ("root", "blocks"):
        (new.machine.data / name).replace(site.machine.data / name)
    assert site.machine.start(site.build) == "locked"
    site.run("alice", "unlock", status=10)
