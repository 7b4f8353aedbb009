"""Running part of a test in a forked child."""

import contextlib
import ctypes
import os
import pickle
import select
import signal
import traceback

from support.command import PATIENCE_S


def fork_from_c():
    """As uWSGI does: none of Python's hooks run."""
    return ctypes.PyDLL(None).fork()


@contextlib.contextmanager
def child(work, fork=os.fork):
    """Starts `work` in a child, and gives a function that waits for what it returns."""
    reading, writing = os.pipe()
    if (pid := fork()) == 0:
        try:
            try:
                outcome = work(), None
            except BaseException:
                outcome = None, traceback.format_exc()
            with os.fdopen(writing, "wb") as pipe:
                pickle.dump(outcome, pipe)
        finally:
            os._exit(0)
    os.close(writing)

    def result():
        assert select.select([pipe], [], [], PATIENCE_S)[0], "the child hangs"
        value, failure = pickle.load(pipe)
        assert not failure, failure
        return value

    result.pid = pid
    with os.fdopen(reading, "rb") as pipe:
        try:
            yield result
        finally:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def in_child(work, fork=os.fork):
    with child(work, fork) as result:
        return result()
