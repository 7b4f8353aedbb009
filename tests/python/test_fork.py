"""A forked child never uses its parent's session or locks, and works on its own where it can."""

import contextlib
import fcntl
import gc
import http.client
import json
import multiprocessing
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import sealite
from sealite import _fork
from sealite.admin import Admin
from support.command import PATIENCE_S, environment
from support.forking import child, fork_from_c, in_child

INSERT = "insert into t values (?)"
SERIES = "select value from generate_series(1, 1000)"
either_fork = pytest.mark.parametrize("fork", [os.fork, fork_from_c], ids=["os.fork", "from C"])

# Python warns of every fork in a process that has threads, which is what these tests are about.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.fixture
def db(connect):
    db = connect(check_same_thread=False)
    db.execute("create table t(x)")
    return db


def stored(db):
    return sorted(x for (x,) in db.execute("select x from t"))


def write_and_read(db, numbers):
    for number in numbers:
        with db:
            db.execute(INSERT, (number,))
        assert db.execute("select x from t where x = ?", (number,)).fetchall() == [(number,)]


@either_fork
def test_workers_get_their_own_rows_and_lose_no_insert(db, fork):
    write_and_read(db, [0])
    with contextlib.ExitStack() as stack:
        workers = [
            stack.enter_context(child(lambda n=n: write_and_read(db, range(n, 46, 5)), fork))
            for n in range(1, 5)
        ]
        write_and_read(db, range(5, 46, 5))
        for result in workers:
            result()
    assert stored(db) == list(range(46))


_inherited = None


def _task(number):
    write_and_read(_inherited, [number])


def test_a_pool_whose_workers_are_replaced_by_another_thread(db, connect, monkeypatch):
    monkeypatch.setitem(globals(), "_inherited", connect())
    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
        pool.map_async(_task, range(6), chunksize=1).get(PATIENCE_S)
    assert stored(db) == list(range(6))


@either_fork
@pytest.mark.parametrize("act", ["close", "rollback", "interrupt", "close cursor", "collect"])
def test_nothing_that_a_child_does_reaches_its_parents_session(empty, db, fork, act):
    held = {"db": empty.connect()}
    held["db"].execute(INSERT, (1,))
    held["cursor"] = held["db"].execute(SERIES)

    def meddle():
        if act == "collect":
            held.clear()
            gc.collect()
        elif act == "close cursor":
            held["cursor"].close()
        else:
            getattr(held["db"], act)()

    in_child(meddle, fork)
    assert len(held["cursor"].fetchall()) == 1000
    held["db"].commit()
    held["db"].close()
    assert stored(db) == [1]


def test_nor_does_its_exit(empty, db):
    program = """if True:
        import atexit, os, sys, sealite
        db = sealite.connect(sys.argv[1])
        db.execute("insert into t values (1)")
        atexit.register(db.close)
        forgotten = sealite.connect(sys.argv[1])
        forgotten.execute("create temp table private(x)")
        if os.fork() == 0:
            sys.exit()
        os.wait()
        forgotten.execute("select * from private")
        db.commit()"""
    run = subprocess.run([sys.executable, "-c", program, empty.profile], capture_output=True)
    assert (run.returncode, run.stderr) == (0, b"")
    assert stored(db) == [1]


@either_fork
def test_an_open_transaction_is_an_error_until_the_child_rolls_back(db, fork):
    def work():
        for attempt in (lambda: db.execute(INSERT, (2,)), db.commit, lambda: stored(db)):
            with pytest.raises(sealite.OperationalError, match="forked, and with it the transac"):
                attempt()
        db.rollback()
        return stored(db)

    db.execute(INSERT, (1,))
    assert in_child(work, fork) == []
    db.commit()
    assert stored(db) == [1]


def test_a_transaction_that_has_only_begun_is_begun_again(db, connect):
    always_begun = connect(autocommit=False)

    def work():
        always_begun.execute(INSERT, (1,))
        always_begun.rollback()
        always_begun.execute(INSERT, (2,))
        always_begun.commit()

    in_child(work)
    assert stored(always_begun) == [2]
    with pytest.raises(AssertionError, match="forked, and with it the transaction"):
        in_child(work)  # It has read now, and the child could not have that snapshot.


@either_fork
def test_a_half_read_cursor_never_ends_early_in_silence(db, fork):
    def work():
        with pytest.raises(sealite.OperationalError, match=r"forked.*rest of this cursor's rows"):
            cursor.fetchall()
        return len(cursor.execute(SERIES).fetchall())

    cursor = db.execute(SERIES)
    assert cursor.fetchone() == (1,)
    assert in_child(work, fork) == 1000
    assert cursor.fetchall() == [(n,) for n in range(2, 1001)]


def test_settings_carry_over_to_a_grandchild_and_temporary_tables_do_not(db):
    def setting():
        return db.execute("pragma foreign_keys").fetchall()

    db.execute("pragma foreign_keys = on")
    assert in_child(lambda: setting() + in_child(setting) + setting()) == [(1,)] * 3
    db.execute("create temp table u(x)")
    with pytest.raises(AssertionError, match="forked, and with it its temporary tables"):
        in_child(setting)


def test_functions_carry_over_even_to_a_child_that_one_of_them_forks(db):
    db.create_function("twice", 1, lambda x: 2 * x)
    db.create_function("ask", 0, lambda: in_child(lambda: next(db.execute("select twice(21)"))[0]))
    assert db.execute("select ask()").fetchall() == [(42,)]


@either_fork
def test_an_admin_has_its_own_session(server, fork):
    def work():
        with admin:
            return [admin.status().state, len(admin.charter().owners)]

    with Admin(server.profile) as admin:
        assert in_child(work, fork) == work() == ["serving", 1]


@contextlib.contextmanager
def orphan_of(prepare):
    """A process prepares, forks and is killed. Its child lives until the block ends."""
    until, end = os.pipe()

    def parent():
        kept = prepare()
        parent_pid = os.getpid()
        if os.fork() == 0:
            os.close(end)
            os.kill(parent_pid, signal.SIGKILL)
            os.read(until, 1)
            os._exit(0)
        signal.pause()
        return kept

    try:
        with child(parent) as started:
            ended = os.waitid(os.P_PID, started.pid, os.WEXITED | os.WNOWAIT)
            assert ended.si_code == os.CLD_KILLED, started()
        yield
    finally:
        os.close(end)
        os.close(until)


def test_a_child_does_not_keep_a_dead_parents_transaction_open(empty, db):
    with orphan_of(lambda: empty.connect().execute(INSERT, (1,))):
        write_and_read(empty.connect(timeout=5), [2])  # The server lets a writer idle for longer.
    assert stored(db) == [2]


def test_nor_a_connection_that_another_thread_was_opening(server):
    def start_connecting():
        profile = server.load_profile(port=listener.getsockname()[1])
        threading.Thread(target=sealite.connect, args=(profile,), daemon=True).start()
        select.select([listener], [], [])

    listener = socket.create_server(("127.0.0.1", 0))
    with listener, orphan_of(start_connecting), listener.accept()[0] as peer:
        peer.settimeout(PATIENCE_S)
        assert len(peer.makefile("rb").read()) <= 8  # It reads up to the end.


@pytest.fixture
def stall_a_commit(db, monkeypatch):
    """Leaves a thread in `db.commit()`, with each of the client's locks and the position file's."""
    stalled, go_on, pwrite = threading.Event(), threading.Event(), os.pwrite
    committer = threading.Thread(target=write_and_read, args=(db, [1]))

    def stall(*arguments):
        if threading.current_thread() is committer:
            stalled.set()
            go_on.wait()
        return pwrite(*arguments)

    def start():
        stored(db)  # In a child this connects, which must not be what stalls.
        committer.start()
        assert stalled.wait(PATIENCE_S)

    monkeypatch.setattr(os, "pwrite", stall)
    monkeypatch.setattr(_fork, "_PATIENCE_S", 0)
    yield start
    go_on.set()
    if committer.ident:
        committer.join()


@either_fork
def test_a_fork_while_another_thread_commits(empty, db, stall_a_commit, fork):
    def work():
        write_and_read(db, [2])
        return empty.sql("select x from t")

    stall_a_commit()
    assert in_child(work, fork) == [(1,), (2,)]


def test_a_child_does_not_keep_a_dead_parents_lock_on_the_position(empty, stall_a_commit):
    with orphan_of(stall_a_commit), empty.load_profile().position_file.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


@pytest.mark.parametrize("forks", [10, pytest.param(500, marks=pytest.mark.long)])
@pytest.mark.timeout(900)
def test_forks_amid_threads_that_connect_commit_and_convert(empty, db, forks, monkeypatch):
    monkeypatch.setitem(sealite.adaptation.converters, "TEXTUAL", bytes)
    done = threading.Event()

    def everything():
        with contextlib.closing(empty.connect(detect_types=sealite.PARSE_COLNAMES)) as own:
            assert own.execute('select 1.5 as "x [textual]"').fetchall() == [(b"1.5",)]
        db.executescript("insert into t values (0)")

    def keep_busy():
        while not done.is_set():
            everything()

    with ThreadPoolExecutor(2) as pool:
        busy = [pool.submit(keep_busy) for _ in range(2)]
        try:
            for _ in range(forks):
                in_child(everything)
        finally:
            done.set()
    assert [thread.exception() for thread in busy] == [None, None]


def test_gunicorn_with_preload(empty, tmp_path):
    def ask(name):
        with contextlib.closing(http.client.HTTPConnection(*address, timeout=PATIENCE_S)) as web:
            web.request("GET", f"/{name}")
            return json.load(web.getresponse())

    names = [f"name-{number:03}" for number in range(100)]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        options = ["--preload", "--workers=4", "--max-requests=20", f"--timeout={PATIENCE_S}"]
        options += [f"--bind=fd://{listener.fileno()}", f"--pythonpath={Path(__file__).parent}"]
        gunicorn = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *options, "preloaded_app"],
            cwd=tmp_path,
            env=environment({"SEALITE_PROFILE": empty.profile, "HOME": tmp_path}),
            pass_fds=[listener.fileno()],
        )
    try:
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(ask, names))
    finally:
        gunicorn.terminate()
        gunicorn.wait(PATIENCE_S)
    assert [answer["found"] for answer in answers] == [[name] for name in names]
    assert len({answer["worker"] for answer in answers}) > 4
    assert empty.sql("select name from hits order by name") == [(name,) for name in names]
