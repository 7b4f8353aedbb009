"""Approvals that wait for the next build. Most tests poll by hand, and so choose the order."""

import contextlib
import signal
import subprocess
from dataclasses import replace

import pytest

import sealite
from sealite.admin import Admin, WaitingUpgrade
from sealite.keys import identity_in
from sealite.policy import SignerPolicy
from sealite_manifest.charter import Charter
from sealite_manifest.counter_setup.uri import parse_counter
from sealite_manifest.counters.tpm import SHA256, TpmPin
from sealite_manifest.oblivious import Oblivious
from support import SEALITE
from support.command import PATIENCE_S, environment, wait_until
from support.deployment import sealite_here
from support.etcd import Cluster
from support.modes import LINEAR
from support.parties import NOTES, STEPS, Parties
from support.site import ROWS, Site
from support.tpm import Swtpm
from support.upgrades import add_user, another_build, handed_on, measured

OWNERS = ("alice", "bob", "carol")


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path / "site", *OWNERS, threshold=2).create() as made:
        yield made


@pytest.fixture
def v2(site):
    return another_build(site, "v2")


def approve(site, build, *names):
    return [WaitingUpgrade(site.profiles[name], measured(build)) for name in names]


def upgrade_by_hand(site, build):
    assert site.machine.start(build) == "locked"
    assert "waiting" in site.run("bob", "upgrade", build)
    assert "upgraded" in site.run("carol", "upgrade", build)
    site.run("bob", "upgrade", build)


def upgrades(site, name=None):
    with site.admin(name) as admin:
        return [(act.actor, act.detail) for act in admin.audit() if act.act == "upgrade"]


def builds(site, name):
    profile = site.profile(name)
    return (*profile.policy.mrenclave, profile.next_mrenclave)


@contextlib.contextmanager
def waiting_command(site, name, build):
    """Gives the process, once it waits, and a function that returns all that it has printed."""
    log = site.directory / f"{name}.log"
    command = [SEALITE, "upgrade", build, "--wait", "--interval", "0.1"]
    env = environment({"SEALITE_PROFILE": site.profiles[name]})
    with (
        log.open("wb") as file,
        subprocess.Popen(command, env=env, stdout=file, stderr=file) as process,
    ):
        try:
            wait_until(lambda: "yet to" in log.read_text() or process.poll() is not None, "a poll")
            assert process.poll() is None, log.read_text()
            yield process, log.read_text
        finally:
            process.kill()


@pytest.mark.every_mode
def test_the_outage_is_one_restart(tmp_path, runtime, database_mode):
    """From the restart on, nobody runs a command, and Dana's program keeps its connection."""
    site = Site(tmp_path / "site", *OWNERS, threshold=2, runtime=runtime, mode=database_mode)
    with site.create(), contextlib.ExitStack() as stack:
        add_user(site, "dana")
        v2 = another_build(site, "v2")
        alice, printed = stack.enter_context(waiting_command(site, "alice", v2))
        bob, _ = stack.enter_context(waiting_command(site, "bob", measured(v2).hex()))
        for name in "carol", "dana":
            site.run(name, *handed_on(printed()))
        db = sealite.connect(site.profiles["dana"], isolation_level=None)
        stack.callback(db.close)
        db.execute("insert into t values (3, 'before')")

        def write():
            with contextlib.suppress(sealite.LockedError):
                return db.execute("insert into t values (4, 'after')")
            return None

        assert site.machine.start(v2) == "locked"
        wait_until(write, "the upgrade")
        rows = db.execute("select * from t").fetchall()
        assert rows == [*ROWS, (3, "before"), (4, "after")] == site.rows("carol")

        assert (alice.wait(PATIENCE_S), bob.wait(PATIENCE_S)) == (0, 0)
        assert "upgraded: database" in printed()
        assert handed_on(printed()) == ["accept", "--build", measured(v2).hex()]
        assert builds(site, "alice") == builds(site, "bob") == (measured(v2), None)
        assert upgrades(site) == [("alice, bob", measured(v2).hex())]

        # The old build is retired, and every profile knows it.
        assert site.machine.start(site.build) == "locked"
        for name in *OWNERS, "dana":
            assert "is not in attestation.mrenclave" in site.run(name, "attest", status=15)


def test_stopping_the_command_withdraws_the_approval(site, v2):
    with waiting_command(site, "alice", v2) as (alice, printed):
        assert builds(site, "alice") == (measured(site.build), measured(v2))
        assert site.machine.start(v2) == "locked"
        wait_until(lambda: "your share is in" in printed(), "Alice's share")
        alice.send_signal(signal.SIGTERM)
        assert alice.wait(PATIENCE_S) == 1
    assert printed().endswith("stopped, so the approval is withdrawn\n")
    assert builds(site, "alice") == (measured(site.build), None)
    assert "waiting" in site.run("bob", "upgrade", v2)
    assert site.machine.start(site.build) == "serving"


@pytest.mark.parametrize("share_is_in", [pytest.param(False, marks=pytest.mark.long), True])
def test_taking_the_build_out_of_the_profile_withdraws_it(site, v2, share_is_in):
    alice, bob = approve(site, v2, "alice", "bob")
    site.machine.start(v2)
    if share_is_in:
        assert alice.poll() is None
    site.run("alice", "accept", "--no-next")
    with pytest.raises(sealite.OperationalError, match=r"so the approval is withdrawn$"):
        alice.poll()
    with pytest.raises(sealite.OperationalError, match="has ended"):
        alice.poll()
    assert bob.poll() is None
    assert "waits for the other owners'" in bob.state


def test_a_withdrawal_that_comes_too_late_says_so(site, v2):
    alice, bob = approve(site, v2, "alice", "bob")
    site.machine.start(v2)
    assert alice.poll() is None
    assert bob.poll().database_id == site.database_id
    with pytest.raises(sealite.OperationalError, match="could not be taken back"):
        alice.withdraw()


def test_it_outlasts_all_but_the_new_build(site, v2):
    """Restarts, a rekey, an unlock, and a build that nobody has approved."""
    approvals = approve(site, v2, "alice", "bob")

    def still_waiting(state):
        for approval in approvals:
            assert approval.poll() is None
            assert state in approval.state

    site.run("carol", "rekey")
    still_waiting("the host has yet to start")
    site.machine.stop()
    still_waiting("cannot connect")
    assert site.machine.start(another_build(site, "other")) == "locked"
    still_waiting("is not in attestation.mrenclave")
    site.machine.lose_sealing_key()
    assert site.machine.start(site.build) == "locked"
    still_waiting("the old build is locked")
    site.run("alice", "unlock")
    assert "unlocked" in site.run("bob", "unlock")
    still_waiting("the host has yet to start")

    site.machine.start(v2)
    assert approvals[0].poll() is None
    assert approvals[1].poll().database_id == site.database_id
    assert site.rows() == ROWS


@pytest.mark.parametrize("seen", [False, True])
def test_it_does_not_revive_a_build_that_was_retired_meanwhile(site, v2, seen, monkeypatch):
    """The other owners move to that build and back again, which the host can hide from Alice."""
    (alice,) = approve(site, v2, "alice")
    upgrade_by_hand(site, v2)
    upgrade_by_hand(site, site.build)
    monkeypatch.setattr(Admin, "release", lambda *_: pytest.fail("a share was given"))
    if seen:
        with pytest.raises(sealite.OperationalError, match=r"spent: .* another upgrade"):
            alice.poll()
    else:
        assert site.machine.start(v2) == "locked"
        assert alice.poll() is None
        assert "was not seen to serve" in alice.state


@pytest.mark.parametrize("restarted", [pytest.param("old", marks=pytest.mark.long), "new"])
def test_a_restart_spends_a_share_that_was_given(site, v2, restarted):
    alice, bob = approve(site, v2, "alice", "bob")
    site.machine.start(v2)
    assert alice.poll() is None
    site.machine.start(site.build if restarted == "old" else v2)
    with pytest.raises(sealite.OperationalError, match=r"approval is spent.*may still hold"):
        alice.poll()
    if restarted == "old":
        site.machine.start(v2)
    assert bob.poll() is None

    (again,) = approve(site, v2, "alice")
    assert again.poll().database_id == site.database_id


@pytest.mark.parametrize(("late", "command"), [("alice", "challenge"), ("carol", "release")])
def test_the_others_may_finish_during_a_poll(site, v2, late, command, monkeypatch):
    approvals = dict(zip(OWNERS, approve(site, v2, *OWNERS), strict=True))
    site.machine.start(v2)
    assert approvals["alice"].poll() is None

    def after_bob(*arguments):
        monkeypatch.undo()
        assert approvals["bob"].poll().acted
        return getattr(Admin, command)(*arguments)

    monkeypatch.setattr(Admin, command, after_bob)
    assert approvals[late].poll().database_id == site.database_id
    assert builds(site, late) == (measured(v2), None)


@pytest.mark.long
def test_an_owner_whose_keys_the_new_charter_replaces(site):
    keys, new_keys = site.deployment.keys, site.directory / "new-keys"
    sealite_here("keygen", "alice", "--directory", new_keys)
    (keys / "alice.owner").write_bytes((new_keys / "alice.owner").read_bytes())
    v2 = site.deployment.build(site.deployment.charter(*OWNERS, threshold=2))
    assert "has no owner with" in site.run("alice", "upgrade", v2, "--wait", status=1)

    replace(site.profile(), identity=identity_in(new_keys, "alice")).save(site.profiles["alice"])
    assert "add --old-identity" in site.run("alice", "upgrade", v2, "--wait", status=1)
    alice = WaitingUpgrade(
        site.profiles["alice"], measured(v2), old_identity=identity_in(keys, "alice")
    )
    (bob,) = approve(site, v2, "bob")
    site.machine.start(v2)
    assert bob.poll() is None
    assert alice.poll().database_id == site.database_id
    assert site.rows("alice") == ROWS


def test_mistakes_show_before_the_outage(site, v2):
    add_user(site, "dana")
    assert "recovery_key" in site.run("dana", "upgrade", v2, "--wait", status=1)
    assert "need --wait" in site.run("alice", "upgrade", v2, "--interval", "1", status=2)
    with pytest.raises(sealite.Error, match="only etcd takes credentials"):
        WaitingUpgrade(site.profiles["alice"], measured(v2), credentials=b"any")

    carol = site.profile("carol")
    signer = SignerPolicy(mrsigner=bytes(32), product_id=0, min_svn=0)
    policy = replace(carol.policy, mrenclave=(), signer=signer)
    replace(carol, policy=policy).save(site.profiles["carol"])
    assert "attestation.mrsigner" in site.run("carol", "upgrade", v2, "--wait", status=1)

    site.machine.lose_sealing_key()
    assert site.machine.start(site.build) == "locked"
    assert "`sealite unlock` first" in site.run("alice", "upgrade", v2, "--wait", status=14)
    assert builds(site, "alice") == (measured(site.build), None)


def build_with(site, **changes):
    file = site.directory / "changed.toml"
    replace(Charter.load(site.charter), **changes).save(file)
    return site.deployment.build(file)


def refusal_to_wait(site, build, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(WaitingUpgrade, "poll", lambda _: pytest.fail("it waits"))
        printed = site.run("alice", "upgrade", build, "--wait", status=1)
    assert builds(site, "alice") == (measured(site.build), None)
    return printed


def test_a_build_that_could_never_take_over_is_refused(site, monkeypatch):
    tpm = TpmPin(0x0100_0000, 0x8100_0000, SHA256 + bytes(32))
    alone = Charter.load(site.charter).owners[:1]
    for changes, cause in (
        ({"oblivious": Oblivious()}, "is oblivious, but the database is not"),
        ({"counter": tpm}, "of the kind tpm, but the database's is of the kind file"),
        ({"owners": alone, "threshold": 1}, "fewer owners than the 2 whose shares"),
    ):
        assert cause in refusal_to_wait(site, build_with(site, **changes), monkeypatch)


def test_an_oblivious_database_may_change_its_budgets_but_not_its_mode(tmp_path, monkeypatch):
    with Site(tmp_path / "site", "alice", mode=LINEAR).create() as site:
        printed = refusal_to_wait(site, build_with(site, oblivious=None), monkeypatch)
        assert "is not oblivious, but the database is" in printed

        v2 = build_with(site, oblivious=Oblivious(reply_budget=4096))
        with waiting_command(site, "alice", v2):
            pass
        assert site.machine.start(v2) == "locked"  # A locked server does not show its mode.
        assert "upgraded" in site.run("alice", "upgrade", v2, "--wait")


def test_among_parties_a_failed_attempt_spends_every_approval(tmp_path):
    with Swtpm(tmp_path / "tpm") as tpm, Parties(tmp_path / "site", tpm.uri).create() as site:
        on_the_data = "create table n(x check (x != 'kept')); insert into n select note from notes"
        failing = site.deployment.build(site.charter_with([*STEPS, on_the_data]))
        alice, bob = approve(site, failing, "alice", "bob")
        site.machine.start(failing)
        assert alice.poll() is None
        with pytest.raises(sealite.Error, match="step 4"):
            bob.poll()
        with pytest.raises(sealite.OperationalError, match="spent: the attempt has failed"):
            alice.poll()
        assert site.machine.start(site.build) == "serving"

        sound = site.deployment.build(site.charter_with([*STEPS, "create table more(x)"]))
        alice, bob = approve(site, sound, "alice", "bob")
        site.machine.start(sound)
        assert [alice.poll(), alice.poll()] == [None, None]
        assert bob.poll().database_id == alice.poll().database_id == site.database_id
        assert site.notes() == NOTES
        assert upgrades(site) == [("alice, bob", measured(sound).hex())]


@pytest.mark.long
def test_it_brings_the_counters_credentials(tmp_path):
    with (
        Cluster(tmp_path / "etcd") as cluster,
        Site(tmp_path / "site", "alice", counter_uri=cluster.uri).create() as site,
    ):
        v2 = another_build(site, "v2")
        file, good = site.profiles["alice"], parse_counter(cluster.uri).credentials(tmp_path)
        wrong = WaitingUpgrade(file, measured(v2), credentials=good[:10])
        site.machine.start(v2)
        with pytest.raises(sealite.Error, match="credentials"):
            wrong.poll()
        assert WaitingUpgrade(file, measured(v2), credentials=good).poll().acted
        assert site.rows() == ROWS
