"""The archive's main paths in a server built with ASan and UBSan."""

import pytest

import sealite
from sealite.archive import rebuild
from support import BUILD
from support.archived import (
    TABLE,
    add_rows,
    anchored,
    await_service,
    finished_bases,
    rows_in,
    start_archived,
)
from support.command import run_sealite, wait_until


def test_writes_an_outage_a_rekey_and_its_base(make_instance, s3_area, tmp_path):
    instance = make_instance()
    instance.env["SEALITE_SERVER"] = BUILD / "asan" / "sealite-server"
    with s3_area.relayed() as far:
        start_archived(instance, far).sql(TABLE)
        add_rows(instance, 1, 5 << 20)  # More than one segment, and than one part of a base.
        far.relay.lose_answers(of="/segments/")
        add_rows(instance)

        far.relay.cut()
        with pytest.raises((sealite.CommitUnknownError, sealite.ArchiveError)):
            add_rows(instance)
        with pytest.raises(sealite.ArchiveError):
            add_rows(instance)
        far.relay.mend()
        await_service(instance)

        newest = finished_bases(far)[-1]
        key = ["--archive-credentials", "env", "--profile", instance.profile]
        done = run_sealite("rekey", *key, env=far.environment("writer"))
        assert done.returncode == 0, done.stderr
        wait_until(lambda: finished_bases(far)[-1] != newest, "a new base")
        rows = add_rows(instance)
        assert instance.stop() == 0, instance.log  # A finding, a leak too, makes this fail.

    state = rebuild(s3_area.archive(), tmp_path / "rebuilt")
    assert state.digest == anchored(instance).digest
    assert rows_in(instance, tmp_path / "rebuilt", state) == rows
