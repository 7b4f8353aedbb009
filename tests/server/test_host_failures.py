"""System calls that fail, by strace's fault injection, and files that go away."""

import contextlib
import shutil
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

import sealite
from support.builds import traced_server
from support.embedded import naming_errors


@pytest.fixture
def failing(make_instance, tmp_path):
    """Gives a running instance with the table `t`, in which the given calls fail."""

    def start(injection):
        instance = make_instance()
        instance.env = {"SEALITE_SERVER": traced_server(tmp_path / "server", tmp_path / "trace")}
        instance.start().sql("create table t(x)")
        instance.env["STRACE_OPTIONS"] = f"-e trace={injection.split(':')[0]} -e inject={injection}"
        return instance.restart()

    return start


def test_a_temporary_files_failure_does_not_deny_a_commit(failing):
    instance = failing("ftruncate:error=EIO")
    with contextlib.closing(instance.connect(isolation_level=None)) as db:
        db.execute("create temp table s as select zeroblob(4000) b from generate_series(1, 1000)")
        db.executescript(
            "begin; update s set b = randomblob(4000); insert into t values ('paid'); commit"
        )
    assert instance.sql("select * from t") == [("paid",)]


def test_a_failed_sync_is_logged_and_a_restart_ends_it(failing):
    instance = failing("fdatasync:error=EIO:when=21")  # counted by thread; odd ones are the data's
    with contextlib.closing(instance.connect(isolation_level=None)) as db:
        db.executemany("insert into t values (?)", [(n,) for n in range(10)])
        for _ in range(2):
            with pytest.raises(sealite.OperationalError, match=r"a sync failed.*restart"):
                db.execute("insert into t values ('refused')")
    instance.wait_for_log("a sync failed")
    assert instance.sql("select count(*) from t") == [(10,)]
    del instance.env["STRACE_OPTIONS"]
    instance.restart().sql("insert into t values (10)")
    assert instance.sql("select count(*) from t") == [(11,)]


@pytest.mark.parametrize("error", ["EDQUOT", "EACCES"])  # Gramine gives EACCES for a full disk.
def test_a_write_that_finds_no_room_is_named(failing, error, tmp_path):
    instance = failing(f"pwrite64:error={error}:when=1 -P {tmp_path}/instance-1/data/blocks")
    with contextlib.closing(instance.connect(isolation_level=None)) as db:
        with pytest.raises(sealite.OperationalError, match="free some space") as refusal:
            db.execute("insert into t values ('refused')")
        assert refusal.value.sqlstate == "53100"
        db.execute("insert into t values ('kept')")
        assert db.execute("select * from t").fetchall() == [("kept",)]


def test_no_commit_is_acknowledged_on_a_counter_file_that_was_replaced(sealed):
    with contextlib.closing(sealed.connect(isolation_level=None)) as db:
        db.execute("create table t(x)")
        shutil.copy(sealed.counter, sealed.directory / "copy").replace(sealed.counter)
        with pytest.raises(sealite.CommitUnknownError, match="replaced"), naming_errors(db):
            db.execute("insert into t values ('would be lost')")


@pytest.mark.parametrize(
    "script",
    [
        "insert into seen select x from t",
        "insert into other.seen select x from t",
        "begin immediate; insert into seen select x from t; commit",
    ],
)
def test_a_temporary_table_keeps_nothing_of_a_commit_that_is_lost(failing, script):
    instance = failing("fdatasync:error=EIO:delay_enter=1s:when=21")
    with (
        contextlib.closing(instance.connect(isolation_level=None)) as reader,
        contextlib.closing(instance.connect(isolation_level=None, check_same_thread=False)) as db,
        ThreadPoolExecutor() as pool,
    ):
        reader.executescript(
            "create temp table seen(x); attach ':memory:' as other; create table other.seen(x)"
        )
        db.executemany("insert into t values (?)", [(n,) for n in range(10)])
        lost = pool.submit(db.execute, "insert into t values ('lost')")
        wait([lost], timeout=0.3)
        with pytest.raises(sealite.OperationalError, match="a sync failed"):
            reader.executescript(script)
        assert lost.exception()
        assert reader.execute("select * from seen union select * from other.seen").fetchall() == []
