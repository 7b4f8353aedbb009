"""A new measurement loses the sealing key, and the owners bring the data across."""

import shutil
from dataclasses import replace

import pytest

import sealite
from sealite.admin import Admin
from sealite.keys import create_identity
from sealite_command.development.instance import Instance as Directory
from sealite_manifest.charter import Charter, Owner
from support.builds import rebuilt_server, traced_server

ROWS = [("kept",)]


def test_the_data_outlives_a_rebuild_and_the_old_build_cannot_unseal_it(instance, tmp_path):
    instance.sql("create table t as select 'kept'")
    old = instance.load_profile()

    instance.env = {"SEALITE_SERVER": rebuilt_server(tmp_path / "rebuilt")}
    assert "unlocking" in instance.restart().log
    assert instance.sql("select * from t") == ROWS
    assert instance.load_profile().database_id == old.database_id
    with pytest.raises(sealite.AttestationError, match="MRENCLAVE"):
        sealite.connect(instance.load_profile(policy=old.policy))
    assert "unlocking" not in instance.restart().log

    instance.env = {}
    assert "unlocking" in instance.restart().log
    assert instance.sql("select * from t") == ROWS


@pytest.mark.skipif(not shutil.which("gramine-direct"), reason="gramine-direct is not on PATH")
def test_the_data_outlives_a_change_of_runtime(native_instance):
    native_instance.sql("create table t as select 'kept'")
    for native_instance.runtime in ("gramine-direct", "native"):
        assert "unlocking" in native_instance.restart().log
        assert native_instance.sql("select * from t") == ROWS


def test_the_data_outlives_its_machine(native_instance):
    native_instance.sql("create table t as select 'kept'")
    native_instance.stop()
    shutil.rmtree(native_instance.directory / "platform")
    assert "unlocking" in native_instance.start().log
    assert native_instance.sql("select * from t") == ROWS


def test_the_wrong_recovery_key_unlocks_nothing(native_instance, tmp_path):
    native_instance.stop()
    before = native_instance.stored()
    (native_instance.directory / "platform" / "secret").unlink()
    wrong = create_identity(tmp_path, "stranger").recovery_key
    shutil.copy(wrong, native_instance.directory / "owner.recovery")
    assert native_instance.try_start() == 14
    assert native_instance.stored() == before


def test_two_of_three_owners_unlock(make_instance, runtime, tmp_path):
    instance = make_instance(runtime)
    instance.directory.mkdir()
    directory = Directory(instance.directory)
    directory.claim()
    people = {name: create_identity(tmp_path, name) for name in ("bob", "carol")}
    people["owner"] = directory.owner()
    owners = tuple(Owner.of(name, identity) for name, identity in people.items())
    Charter(owners, threshold=2).save(directory.charter_file)
    instance.start().sql("create table t as select 'kept'")

    stranger = create_identity(tmp_path, "stranger")

    def unlock(identity):
        with Admin(instance.load_profile(identity=identity)) as admin:
            return admin.unlock(upgrade=True).state

    for second in ("bob", "carol"):
        assert instance.stop() == 0
        instance.env = {"SEALITE_SERVER": rebuilt_server(tmp_path / f"build-for-{second}")}
        instance.launch().wait_for_log("more owners")

        assert unlock(people["owner"]) == "locked", "one owner counted twice"
        with pytest.raises(sealite.LockedError, match="does not open"):
            unlock(replace(people[second], recovery_key=stranger.recovery_key))
        with pytest.raises(sealite.LockedError, match="shares give the key"):
            unlock(replace(people[second], recovery_key=people["owner"].recovery_key))
        with pytest.raises(sealite.LockedError):
            instance.connect()
        assert instance.verify().returncode == 14

        assert unlock(people[second]) == "serving"
        instance.wait_for_log("\nready")
        assert instance.sql("select * from t") == ROWS


def test_a_charter_that_needs_other_owners_has_to_be_approved(native_instance, tmp_path):
    """A mistyped key in it would lock the data for good."""
    native_instance.stop()
    file = native_instance.directory / "charter.toml"
    original = Charter.load(file)
    owners = (*original.owners, Owner.of("bob", create_identity(tmp_path, "bob")))
    Charter(owners, threshold=2).save(file)
    for _ in range(2):
        assert native_instance.try_start() == 1
        assert "--approve-charter" in native_instance.log
    original.save(file)
    assert "unlocking" not in native_instance.start().log
    native_instance.stop()
    Charter(owners, threshold=2).save(file)
    assert "unlocking" in native_instance.start("--approve-charter").log


def test_an_unlock_that_failed_half_way_can_be_repeated(make_instance, tmp_path):
    instance = make_instance()
    instance.directory.mkdir()
    directory = Directory(instance.directory)
    directory.claim()
    bob = create_identity(tmp_path, "bob")
    owners = (Owner.of("owner", directory.owner()), Owner.of("bob", bob))
    Charter(owners, threshold=2).save(directory.charter_file)
    instance.start().sql("create table t as select 'kept'")
    instance.stop()

    # Counted by thread. Opening takes three syncs, and so does the first root under the new key.
    instance.env = {
        "SEALITE_SERVER": traced_server(tmp_path / "server", tmp_path / "trace"),
        "STRACE_OPTIONS": "-e trace=fdatasync -e inject=fdatasync:error=EIO:when=7",
    }
    instance.launch().wait_for_log("more owners")
    with Admin(instance.load_profile(identity=bob)) as admin:
        with pytest.raises(sealite.OperationalError, match="a sync failed"):
            admin.unlock(upgrade=True)
        assert admin.unlock(upgrade=True).state == "serving"
    instance.wait_for_log("\nready")
    assert instance.sql("select * from t") == ROWS
