"""A later multi-party charter may add steps of schema, and is refused if it changes any."""

import shutil
import tarfile

import pytest

from support import CHECKOUT
from support.backup_format import StoredBackup
from support.parties import NOTES, STEPS, Parties
from support.tpm import Swtpm

FIRST, SECOND, THIRD = STEPS
ADDED = "create table later(x)"
OTHER_DATA = (FIRST, SECOND.replace("100", "200"), THIRD)
# Each has the number of the first step that differs.
OTHER_SCHEMAS = {
    "changed": (2, (FIRST, SECOND.replace("most", "most check (most > 0)"), THIRD)),
    "changed and added to": (2, (FIRST, SECOND.replace("most", "least"), THIRD, ADDED)),
    "shortened": (1, (FIRST.replace("create index by_author on notes(author);", ""), *STEPS[1:])),
    "removed and replaced": (2, (FIRST, THIRD, ADDED)),
    "reordered": (1, (SECOND, FIRST, THIRD)),
}


@pytest.fixture
def tpm(tmp_path):
    with Swtpm(tmp_path / "tpm") as running:
        yield running


@pytest.fixture(params=["ordinary", "oblivious"])
def site(request, tpm, tmp_path):
    with Parties(tmp_path / "site", tpm.uri, oblivious=request.param == "oblivious") as made:
        yield made.create()


@pytest.fixture
def released(tpm, tmp_path):
    """The site of a database that the first release made, and its backup."""
    with tarfile.open(CHECKOUT / "tests" / "format" / "parties-1.tar.xz") as archive:
        archive.extractall(old := tmp_path / "old")
    with Parties(tmp_path / "site", tpm.uri) as made:
        shutil.copytree(old / "keys", made.deployment.keys, dirs_exist_ok=True)
        made.machine.directory.mkdir(mode=0o700)
        shutil.copytree(old / "data", made.machine.data)
        tpm.restore((old / "tpm-state").read_bytes())
        made.charter = old / "charter.toml"
        database_id = StoredBackup((old / "backup").read_bytes()).database_id
        made.profiles = made.new_profiles(made.machine, database_id)
        yield made, old / "backup"


def upgrade(site, steps, status=0):
    build = site.deployment.build(site.charter_with(steps))
    assert site.machine.start(build) == "locked"
    return site.together("upgrade", build, status=status)


def restore(site, backup, steps, status=0):
    uri = site.machine.counter_uri
    new = site.successor(uri, site.charter_with(steps))
    assert new.machine.start(new.build, "restore") == "empty"
    printed = new.together("restore", backup, status=status)
    assert any(new.machine.stored().values()) == (status == 0)
    return new, printed


def refusals():
    for step, steps in (*OTHER_SCHEMAS.values(), (2, OTHER_DATA)):
        yield steps, f"step {step} of the charter's schema is not the one"
    yield STEPS[:2], "has had 3 steps of schema, but the charter has 2"
    yield (*STEPS, "create table t(x check (x)); insert into t select 0 from notes"), "step 4"


def test_an_upgrade_refuses_other_steps(site):
    for steps, cause in refusals():
        refusal = upgrade(site, steps, status=1)
        assert cause in refusal
        assert "nothing has changed" in refusal
        assert site.machine.start(site.build) == "serving"
    assert site.notes() == NOTES
    assert "upgraded" in upgrade(site, (*STEPS, ADDED))
    assert "step 4 of" in upgrade(site, (*STEPS, ADDED.replace("x", "y")), status=1)


def test_a_restore_refuses_other_steps_and_leaves_the_database_its_counter(site):
    backup = site.backup()
    for steps, cause in refusals():
        assert cause in restore(site, backup, steps, status=1)[1]
        assert site.notes() == NOTES
    assert restore(site, backup, (*STEPS, ADDED))[0].notes() == NOTES


def test_a_released_database_is_checked_by_its_schema_and_then_by_its_steps(released):
    site, _ = released
    for _, steps in OTHER_SCHEMAS.values():
        assert "up to step 3, does not make the tables" in upgrade(site, steps, status=1)
    assert "upgraded" in upgrade(site, STEPS)
    assert site.notes() == NOTES
    assert "step 2 of" in upgrade(site, OTHER_DATA, status=1)


def test_a_released_backup_is_checked_by_its_schema_and_then_by_its_steps(released):
    site, backup = released
    for _, steps in OTHER_SCHEMAS.values():
        assert "up to step 3, does not make" in restore(site, backup, steps, status=1)[1]
    new, _ = restore(site, backup, (*STEPS, ADDED))
    assert new.notes() == NOTES
    new.profiles = new.new_profiles(new.machine, new.database_id)
    assert "step 2 of" in upgrade(new, (*OTHER_DATA, ADDED), status=1)


def test_a_step_whose_limit_sqlite_swallows_leaves_the_old_build_serving(site):
    count = "iif(sqlite_version() < '3.45', 1e5, 2e6)"  # Later ones parse JSON in less memory.
    array = f"'[' || replace(hex(zeroblob({count})), '00', '1,') || '1]'"
    site.machine.limits = ["session_memory=2MiB"]
    step = f"create table later as select json_valid({array})"
    assert "limit session_memory=" in upgrade(site, (*STEPS, step), status=1)
    assert site.machine.start(site.build) == "serving"
