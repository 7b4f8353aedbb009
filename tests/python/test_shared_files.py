"""No client waits without bound for another that shares its files, or loses what it has seen."""

import contextlib
import fcntl
import os
import signal
import threading

import pytest

import sealite
from sealite import _files, _next_build, _position
from sealite._position import PositionMemory
from support.forking import child, in_child

DATABASE = bytes(range(16))


def position(sequence):
    return f"1:{'ab' * 16}:{sequence}"


def line(sequence):
    """All that a released client accepts in the file."""
    return f"{DATABASE.hex()} {position(sequence)}".ljust(127) + "\n"


@pytest.fixture
def memory(tmp_path):
    memory = PositionMemory(tmp_path / "profile.toml.position", DATABASE)
    memory.note(position(1))
    return memory


@contextlib.contextmanager
def locked(file, kind=fcntl.LOCK_EX):
    """As by a released client that is stopped."""
    with file.open("r+") as held:
        fcntl.flock(held, kind)
        yield held


@pytest.mark.parametrize("kind", [fcntl.LOCK_EX, fcntl.LOCK_SH], ids=["writer", "reader"])
def test_the_position_outlasts_a_process_that_found_the_file_locked(memory, kind):
    with locked(memory.file, kind):
        for sequence in (3, 10, 9, 10):
            in_child(lambda sequence=sequence: memory.note(position(sequence)))
        assert in_child(memory.recall) == position(10)
        assert len(list(memory.file.parent.glob("*.d/*"))) == 1
    memory.note(position(2))
    assert memory.file.read_text() == line(10)
    assert list(memory.file.parent.glob("*.d/*")) == []


def test_a_client_that_goes_on_after_a_stop_does_not_turn_the_position_back(memory):
    def stop_before_writing():
        pwrite = os.pwrite
        os.pwrite = lambda *arguments: (os.kill(os.getpid(), signal.SIGSTOP), pwrite(*arguments))
        memory.note(position(2))

    with child(stop_before_writing) as stopped:
        os.waitpid(stopped.pid, os.WUNTRACED)
        in_child(lambda: memory.note(position(3)))
        os.kill(stopped.pid, signal.SIGCONT)
        stopped()
    assert memory.file.read_text() == line(2)
    assert memory.recall() == position(3)


@pytest.mark.parametrize("patience_s", [0, 0.25])
def test_racing_clients_never_see_it_go_back(memory, monkeypatch, patience_s):
    def race(first):
        for sequence in range(first, 602, 4):
            memory.note(position(sequence))
            assert int(memory.recall().rpartition(":")[2]) >= sequence

    monkeypatch.setattr(_position, "_PATIENCE_S", patience_s)
    with contextlib.ExitStack() as stack:
        for result in [stack.enter_context(child(lambda n=n: race(n))) for n in range(2, 6)]:
            result()
    assert memory.recall() == position(601)


def test_another_databases_position_is_ignored(memory):
    with locked(memory.file):
        in_child(lambda: memory.note(position(5)))
    assert PositionMemory(memory.file, bytes(16)).recall() == ""


def test_a_position_that_cannot_be_left_anywhere_is_reported_and_kept(memory, caplog):
    memory.file.with_suffix(".position.d").touch()
    with locked(memory.file):
        memory.note(position(5))
    assert "only this process remembers its latest commit" in caplog.text
    memory.note(position(2))
    assert memory.file.read_text() == line(5)


def test_a_rollback_is_noticed_although_the_file_was_locked(native_instance):
    instance, file = native_instance, native_instance.load_profile().position_file
    instance.sql("create table t(x)")
    instance.stop()
    older = instance.stored()
    instance.start()
    with locked(file):
        in_child(lambda: instance.sql("insert into t values (1)"))
    instance.stop()
    instance.put_back(older)
    instance.start()
    with pytest.raises(sealite.StaleDataError, match=f"by deleting {file}"):
        instance.connect()
    file.unlink()
    assert instance.sql("select * from t") == instance.sql("select * from t") == []


def test_clients_that_note_the_next_build_at_once_all_save_it(server, tmp_path, monkeypatch):
    with contextlib.closing(server.connect()) as db:
        evidence = db._session.evidence
    profile = server.load_profile(
        next_mrenclave=evidence.report.mrenclave, position_file=tmp_path / "p.position"
    )
    drafted, sync = threading.Barrier(2), _files.sync
    monkeypatch.setattr(_files, "sync", lambda path: (path.is_dir() or drafted.wait(), sync(path)))
    monkeypatch.setattr(_next_build, "_unsaved", set())
    other = threading.Thread(target=_next_build.note_accepted, args=(profile, evidence))
    other.start()
    _next_build.note_accepted(profile, evidence)
    other.join()
    assert _next_build._unsaved == set()
    assert [file.name for file in tmp_path.iterdir()] == ["p.upgraded"]
