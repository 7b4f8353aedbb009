"""`sealite accept`, the refusals that name it, and a profile's next build."""

from dataclasses import replace

import pytest

import sealite
from sealite import _next_build
from sealite.policy import Policy, SignerPolicy
from support.deployment import sealite_here
from support.site import ROWS, Site
from support.upgrades import add_user, another_build, handed_on, measured

ONE, TWO, THREE = (bytes([number]) * 32 for number in (1, 2, 3))
DATABASE = bytes(16)


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path / "site", "alice", "bob").create() as made:
        add_user(made, "dana")
        yield made


def refusal(site, name):
    with pytest.raises(sealite.OperationalError) as raised:
        site.rows(name)
    return str(raised.value)


def test_after_an_upgrade(site):
    v2 = another_build(site, "v2")
    site.machine.start(v2)
    printed = site.run("alice", "upgrade", v2)
    assert "run `sealite accept`" in refusal(site, "dana")
    assert "run `sealite accept`" in site.run("bob", "unlock", status=15)

    site.machine.stop()  # The host has no say in it.
    shown = site.run("dana", *handed_on(printed))
    assert f"no longer accepts build {measured(site.build).hex()}" in shown
    site.run("bob", "accept", "--from", site.profiles["alice"])
    site.machine.start(v2)
    assert site.rows("dana") == site.rows("bob") == ROWS
    assert site.profile("dana").policy.mrenclave == (measured(v2),)


def test_after_a_restore_under_another_build_on_another_machine(site):
    backup, v2 = site.backup(), another_build(site, "v2")
    site.sql("insert into t values (3, 'lost')", name="dana")
    site.machine.stop()
    new = site.new_machine()
    assert new.start(v2, "restore") == "empty"

    # Each refusal names the command, until nothing is left to refuse.
    cures = {
        "`sealite accept --address`": (1, "--address", new.address),
        "`sealite accept --platform`": (15, "--platform", new.platform),
        "new build, and run `sealite accept`": (15, "--build", v2),
    }
    site.run("alice", "accept", "--next", v2)
    for advice, (status, *options) in cures.items():
        assert advice in site.run("alice", "restore", backup, status=status)
        site.run("alice", "accept", *options)
    printed = site.run("alice", "restore", backup)

    moved = ["--address", new.address, "--platform", new.platform]
    assert "no longer accepts database" in site.run("dana", *handed_on(printed), *moved)
    assert site.rows("dana") == ROWS

    site.run("bob", "accept", "--build", v2, *moved)
    assert "new id, and run `sealite accept`" in refusal(site, "bob")
    assert "`sealite accept`" in site.run("bob", "restore", backup, status=1)
    new.lose_sealing_key()
    assert new.start(v2) == "locked"
    assert "new id, and run `sealite accept`" in site.run("bob", "unlock", status=10)
    site.run("bob", "accept", "--from", site.profiles["alice"])
    assert "unlocked" in site.run("bob", "unlock")
    assert site.rows("bob") == ROWS


def test_a_profile_without_a_database(site):
    replace(site.profile("bob"), database_id=None).save(site.profiles["bob"])
    assert "`sealite accept --database-id`" in refusal(site, "bob")
    assert "`sealite accept`" in site.run("bob", "unlock", "--watch", status=1)
    assert "`sealite accept`" in site.run("bob", "backup", "--verify", site.backup(), status=1)
    assert "add --database-id" in site.run("bob", "accept", "--next", ONE.hex(), status=1)
    site.run("bob", "accept", "--database-id", site.database_id.hex())
    assert site.rows("bob") == ROWS


def test_naming_the_next_build_approves_nothing(site):
    v2 = another_build(site, "v2")
    site.run("alice", "accept", "--next", v2)
    assert site.machine.start(v2) == "locked"
    assert "must approve it with `sealite upgrade`" in site.run("alice", "unlock", status=14)

    # Nor does another database under that build pass for the upgrade.
    other = site.new_machine()
    other.start(v2)
    sealite_here("create", "--profile", site.deployment.profile(v2, "bob", other))
    site.run("alice", "accept", "--address", other.address, "--platform", other.platform)
    assert "another database" in refusal(site, "alice")
    site.run(
        "alice", "accept", "--address", site.machine.address, "--platform", site.machine.platform
    )
    assert site.machine.start(site.build) == "serving"
    assert site.rows("alice") == ROWS


@pytest.mark.parametrize(
    "how",
    [
        "connect",
        pytest.param("attest", marks=pytest.mark.long),
        pytest.param("read-only", marks=pytest.mark.long),
    ],
)
def test_the_old_build_is_refused_once_the_next_has_been_seen(site, how, monkeypatch):
    """The host keeps a copy of the old build running, with a file counter of its own."""
    v2, file = another_build(site, "v2"), site.profiles["dana"]
    site.run("dana", "accept", "--next", v2)
    written = file.read_bytes()
    site.machine.stop()
    before = site.machine.stored()
    site.machine.start(v2)
    site.run("alice", "upgrade", v2)

    if how == "read-only":  # A directory blocks the draft, since root would ignore a file's mode.
        file.with_name(f".{file.name}.upgraded.new").mkdir()
    if how == "attest":
        site.run("dana", "attest")
    else:
        assert site.rows("dana") == ROWS
    if how != "read-only":
        monkeypatch.setattr(_next_build, "_unsaved", set())  # As in another process.
    assert file.read_bytes() == written
    assert file.with_name(f"{file.name}.upgraded").exists() == (how != "read-only")

    site.machine.stop()
    site.machine.put_back(before)
    assert site.machine.start(site.build) == "serving"
    assert "is not in attestation.mrenclave" in refusal(site, "dana")
    site.run("dana", "accept", "--no-next")
    assert site.profile("dana").policy.mrenclave == (measured(v2),)


@pytest.fixture
def offline(tmp_path):
    """Saves a profile of a server that does not exist, and returns its file."""

    def save(name, policy=None, **settings):
        identity = sealite.profile.Identity(certificate=tmp_path / name, key=tmp_path / name)
        profile = sealite.Profile(
            host=f"{name}.invalid",
            port=1,
            policy=policy or Policy(mrenclave=(ONE,)),
            identity=identity,
            **{"database_id": DATABASE} | settings,
        )
        profile.save(file := tmp_path / f"{name}.toml")
        return file

    return save


@pytest.mark.parametrize(
    ("options", "present", "upcoming"),
    [
        ([], (ONE,), TWO),
        (["--next", THREE.hex()], (ONE,), THREE),
        (["--next", ONE.hex()], (ONE,), None),
        (["--no-next"], (ONE,), None),
        (["--build", f" {TWO.hex().upper()}\r\n"], (TWO,), None),
        (["--build", TWO.hex(), "--next", THREE.hex()], (TWO,), THREE),
    ],
)
def test_the_builds_that_result(offline, options, present, upcoming):
    file = offline("dana", next_mrenclave=TWO)
    printed = sealite_here("accept", *options, "--profile", file)
    profile = sealite.Profile.load(file)
    assert (profile.policy.mrenclave, profile.next_mrenclave) == (present, upcoming)
    assert ("next build" in printed) == (upcoming is not None)
    # Without a next build, the file is one that the first release reads.
    assert ("next_mrenclave" in file.read_text()) == (upcoming is not None)


def test_an_owners_file_gives_only_builds_and_the_database(offline):
    lax = Policy(mrenclave=(TWO,), tcb_statuses=("OutOfDate",), pccs="https://pccs.invalid")
    owner = offline("alice", lax, database_id=b"\1" * 16, next_mrenclave=THREE)
    file = offline("dana", fresh_reads=True)
    file.chmod(0o600)
    before = sealite.Profile.load(file)
    sealite_here("accept", "--from", owner, "--profile", file)
    assert sealite.Profile.load(file) == replace(
        before, policy=Policy(mrenclave=(TWO,)), database_id=b"\1" * 16, next_mrenclave=THREE
    )
    assert file.stat().st_mode & 0o777 == 0o600


def test_bad_input_changes_nothing(offline, tmp_path):
    signer = Policy(signer=SignerPolicy(mrsigner=ONE, product_id=0, min_svn=0))
    files = {"dana": offline("dana"), "erin": offline("erin", signer)}
    before = [file.read_bytes() for file in files.values()]
    undecided = offline("alice", Policy(mrenclave=(ONE, TWO)))
    for name, options, status, complaint in [
        ("dana", ["--build", "v9"], 2, "nor a build's directory"),
        ("dana", ["--next", ""], 2, "nor a build's directory"),
        ("dana", ["--build", tmp_path], 1, "is not a build"),
        ("dana", ["--database-id", ONE.hex()], 2, "not 32 hexadecimal digits"),
        ("dana", ["--address", "db.invalid:0"], 2, "not 0"),
        ("dana", ["--build", TWO.hex(), "--platform", tmp_path], 2, "forge the quotes"),
        ("dana", ["--from", undecided, "--no-next"], 2, "leave out their options"),
        ("dana", ["--from", undecided], 1, "does not pin one build"),
        ("dana", ["--from", files["erin"]], 1, "does not pin one build"),
        ("dana", ["--from", offline("bob", database_id=None)], 1, "has no database_id"),
        ("erin", ["--next", TWO.hex()], 1, "attestation.mrsigner"),
    ]:
        assert complaint in sealite_here(
            "accept", *options, "--profile", files[name], status=status
        )
    assert [file.read_bytes() for file in files.values()] == before

    files["erin"].write_text(f'next_mrenclave = "{TWO.hex()}"\n{files["erin"].read_text()}')
    with pytest.raises(sealite.Error, match="next_mrenclave has no effect"):
        sealite.Profile.load(files["erin"])
