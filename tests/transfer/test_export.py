import contextlib
import signal
import stat
import subprocess
from pathlib import Path

import pytest

import sealite
from sealite.transfer import export_file
from support import SEALITE
from support.command import environment, run_sealite
from support.transfer import contents, make_database

SHOP = Path(__file__).with_name("shop.sql").read_text()


@pytest.fixture
def target(tmp_path):
    (tmp_path / "my exports").mkdir()
    return tmp_path / "my exports" / "copy #1.db"


def run_script(server, script):
    with contextlib.closing(server.connect(isolation_level=None)) as db:
        db.executescript(script)


def test_a_database_that_was_never_written(native_instance, target):
    export_file(native_instance.profile, target)
    assert target.read_bytes().startswith(b"SQLite format 3")
    assert contents(target)["schema"] == set()


def test_everything_leaves_but_what_was_deleted(server, target, tmp_path):
    script = f"""pragma secure_delete = off; {SHOP}
        create table gaps(v);
        insert into gaps values ('small secret'), ('kept'), (printf('%.9000c', 'x') || ' secret');
        delete from gaps where v != 'kept';"""
    run_script(server, script)
    raw = []
    with sealite.admin.Admin(server.profile) as admin:
        admin.export(raw.append)
    assert b"secret" in b"".join(raw)

    export_file(server.profile, target)
    assert b"secret" not in target.read_bytes()
    assert contents(target) == contents(make_database(tmp_path / "local.db", script))
    assert stat.S_IMODE(target.stat().st_mode) == 0o600
    assert list(target.parent.iterdir()) == [target]


def test_the_command_overwrites_only_by_force(server, target):
    server.sql("create table t as select 1")
    target.write_text("precious")
    refused = run_sealite("export", "--profile", server.profile, target)
    assert refused.returncode == 1
    assert "--force" in refused.stderr
    assert target.read_text() == "precious"

    forced = run_sealite("export", "--profile", server.profile, "--force", target)
    assert (forced.returncode, forced.stdout, forced.stderr) == (0, "", "")
    assert stat.S_IMODE(target.stat().st_mode) == 0o600
    piped = run_sealite("export", "--profile", server.profile, "-", input=b"")
    assert piped.stdout == target.read_bytes()
    assert contents(target)["t"] == ["(1, 1)"]


def test_a_file_that_appears_meanwhile_is_kept(server, target):
    with pytest.raises(sealite.OperationalError, match="exists"):
        export_file(server.profile, target, on_progress=lambda *_: target.write_text("precious"))
    assert target.read_text() == "precious"


def test_an_interruption_leaves_the_old_file_and_nothing_else(server, target):
    def interrupt(*_):
        raise KeyboardInterrupt

    target.write_text("precious")
    with pytest.raises(KeyboardInterrupt):
        export_file(server.profile, target, force=True, on_progress=interrupt)
    assert [file.read_text() for file in target.parent.iterdir()] == ["precious"]


def test_places_that_cannot_take_it(server, target):
    Path(f"{target}-wal").write_text("of an older file")
    for path, complaint in [
        (target, "would apply .*-wal to the export"),
        (target.parent, "not a regular file"),
        (target / "below.db", "there is no directory"),
    ]:
        with pytest.raises(sealite.OperationalError, match=complaint):
            export_file(server.profile, path, force=True)


def test_sigterm_leaves_no_plaintext_behind(server, tmp_path):
    """The export is larger than a pipe, so the command is still at work when the signal comes."""
    server.sql("create table t as select randomblob(2000000)")
    command = [SEALITE, "export", "--profile", server.profile, "-"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=environment({"TMPDIR": tmp_path})
    ) as export:
        assert export.stdout.read(6) == b"SQLite"
        assert list(tmp_path.iterdir())
        export.terminate()
        export.stdout.read()
    assert (export.returncode, list(tmp_path.iterdir())) == (128 + signal.SIGTERM, [])
