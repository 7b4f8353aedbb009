"""A backup is one state of a busy database, and nothing but the whole of it restores."""

import contextlib
import itertools
import os
import pty
import subprocess
import termios

import pytest

import sealite
from sealite import admin
from sealite.keys import load_recovery_key
from support import BUILD, SEALITE
from support.accounts import ACCOUNTS, assert_balanced, transferring
from support.backup_format import StoredBackup
from support.command import environment
from support.site import ROWS, Site
from support.stored_format import DATABASE, SLOTS

pytestmark = pytest.mark.every_mode("damaged.*linear")

BALLAST = "create table ballast as select randomblob(1000) from generate_series(1, {})"


@pytest.fixture
def site(tmp_path, database_mode):
    with Site(tmp_path / "site", "alice", mode=database_mode) as made:
        yield made.create()


def damaged_copies(content):
    """By name. Each field of the header is changed, and each part of each kind of piece."""
    pieces = StoredBackup(content).pieces
    first, second = [place for volume, place in pieces if volume in (DATABASE, SLOTS)][:2]
    places = {
        "magic": 0,
        "format": 8,
        "suite": 11,
        "identity": 12,
        "time": 51,
        "size, high": 52,
        "size, low": 59,
        "size of an unused volume": 107,
        "counter's size, high": 108,
        "counter's size, low": 111,
        "threshold": 112,
        "count": 113,
        "holder": 114,
        "box": 150,
        "signature": len(content) - 1,
    }
    for number, (volume, place) in enumerate(pieces):
        if volume == SLOTS and place not in (first, second, pieces[-1][1]):
            continue
        places |= {f"piece {number}": place.start, f"tag {number}": place.stop - 1}
    for name, at in places.items():
        yield f"changed {name}", content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
    for size in (0, 5, 113, 200, first.start, first.stop - 1, first.stop, -65, -64, -1):
        yield f"cut at {size}", content[:size]
    before, after = content[: first.start], content[second.stop :]
    yield "a byte more", content + b"\0"
    yield "twice over", content + content
    yield "reordered", before + content[second] + content[first] + after
    yield "repeated", before + content[first] * 2 + after
    yield "piece left out", before + content[second] + after


def test_a_damaged_backup_is_refused_and_replaces_nothing(site, tmp_path):
    site.sql(BALLAST.format(140))
    backup = admin.verify_backup(site.backup(), site.database_id)
    site.machine.stop()
    before = site.machine.stored()
    new = site.successor(f"file:{site.machine.counter}")
    assert new.machine.start(new.build, "restore") == "empty"

    command = f"RESTORE {backup.digest.hex()} {site.database_id.hex()}"
    file = tmp_path / "damaged"
    with new.admin() as session:
        share = backup.shares.open([load_recovery_key(new.profile().identity)])
        for name, content in damaged_copies(backup.path.read_bytes()):
            print(name)
            newer = name in ("changed format", "changed suite")
            file.write_bytes(content)
            for words in (["backup", "--verify"], ["restore"]):
                assert str(file) in new.run("alice", *words, file, status=1 if newer else 10)
            reason = "has format" if newer else "cut short or changed|shares give the key"
            session.approve(command, share)
            with pytest.raises(sealite.Error, match=reason):
                session.perform(command, [content] if content else [])
            assert session.status().state == "empty"
            assert not any(file.read_bytes() for file in new.machine.data.iterdir())
            assert site.machine.counter.read_bytes() == before[site.machine.counter]

    new.machine.stop()
    assert site.machine.stored() == before
    assert site.machine.start(site.build) == "serving"
    site.sql("delete from t")
    site.machine.stop()
    assert new.machine.start(new.build, "restore") == "empty"
    assert "restored" in new.run("alice", "restore", backup.path)
    assert new.rows() == ROWS


def test_another_database_s_backup_is_refused(site):
    other = site.successor().create()
    theirs = other.backup()
    assert "--made-by" in site.run("alice", "backup", "--verify", theirs, status=10)
    assert "--made-by" in site.run("alice", "restore", theirs, status=10)


def test_a_restore_takes_only_the_counter_of_the_database_that_was_named(site):
    other = site.successor().create()
    other.machine.stop()
    before = other.machine.stored()
    new = site.successor(f"file:{other.machine.counter}")
    new.machine.start(new.build, "restore")
    assert other.database_id.hex() in new.run("alice", "restore", site.backup(), status=13)
    assert other.machine.stored() == before


def test_writers_go_on_and_the_backup_is_one_state(site, tmp_path):
    """It is larger than the sockets' buffers, so the server reads most of it after the commits."""
    with site.connect() as db:
        db.executescript(f"{BALLAST.format(16000)}; {ACCOUNTS}")
    file = tmp_path / "busy.backup"
    with transferring(site) as transfers, site.admin() as session, file.open("wb") as sink:
        began = transfers.await_more(5)
        numbers = itertools.count()
        stalled = []

        def write(piece):
            if next(numbers) % 64 == 0:
                stalled.append(transfers.count)
                transfers.await_more(10)
            sink.write(piece)

        session.backup(write)
    new = site.successor()
    new.machine.start(new.build, "restore")
    new.run("alice", "restore", file)
    assert began <= assert_balanced(new) <= stalled[0] + transfers.WRITERS < assert_balanced(site)


def test_a_backup_that_fails_leaves_the_earlier_file(site, tmp_path):
    file = tmp_path / "backups" / "monday"
    file.parent.mkdir()
    site.run("alice", "backup", file)
    earlier = file.read_bytes()
    assert "--force" in site.run("alice", "backup", file, status=1)

    trace = tmp_path / "trace"
    trace.touch()
    env = {"LD_PRELOAD": str(BUILD / "crash_points.so"), "CRASH_TRACE": str(trace)}
    site.machine.start(site.build, env=env | {"CRASH_AT": "100"})
    trace.write_text("s" * 99)
    assert "was lost" in site.run("alice", "backup", "--force", file, status=1)
    with pytest.raises(sealite.OperationalError, match="killed"):
        site.machine.stop()
    assert [(each, each.read_bytes()) for each in file.parent.iterdir()] == [(file, earlier)]


def on_a_terminal(profile, *arguments):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    command = [SEALITE, *arguments, "--profile", profile]
    env = environment({"TQDM_MININTERVAL": 0, "TQDM_MINITERS": 1})
    shown = b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=env) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # EIO, once it has ended.
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    assert process.returncode == 0, shown
    return shown.decode()


def test_a_terminal_gets_progress_bars(site, tmp_path):
    file, new = tmp_path / "monday", site.successor()
    new.machine.start(new.build, "restore")
    assert "backup: 100%|" in on_a_terminal(site.profiles["alice"], "backup", file)
    assert "rekey: 100%|" in on_a_terminal(site.profiles["alice"], "rekey")
    shown = on_a_terminal(new.profiles["alice"], "restore", file)
    assert "verify: 100%|" in shown
    assert "restore: 100%|" in shown
