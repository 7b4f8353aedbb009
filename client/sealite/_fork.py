"""What a forked child must not take over from its parent.

1. A child closes its copies of the parent's descriptors at once, and never writes to them. A copy
   would keep a session or a file's lock alive after the parent has gone.
2. A child's locks are free, since the threads that held them were not copied.
3. A fork waits for any thread that is inside a library whose locks cannot be freed in that way.

A server that forks from C, as uWSGI does, may run none of Python's hooks. Rules 1 and 2 then apply
from the child's first use of the client, which calls `notice`.
"""

import contextlib
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

_T = TypeVar("_T")

_PATIENCE_S = 2.0
_PAUSE_S = 0.001

_pid = os.getpid()
_duties: dict[int, tuple[weakref.ref[Any], Callable[[Any], object]]] = {}
# One for each process, so that no child finds its own taken. A thread holds it while it forks.
_gates: dict[int, threading.RLock] = {}
_postponing: list[int] = []  # The threads for which a fork waits.


def in_child(owner: _T, duty: Callable[[_T], object]) -> _T:
    """Has each child call `duty(owner)`, for as long as `owner` lives.

    A duty only closes or forgets. It must not wait, or use anything else of this module.
    """
    notice()
    key, duties = id(owner), _duties
    duties[key] = weakref.ref(owner, lambda _: duties.pop(key, None)), duty
    return owner


def notice() -> None:
    """Call this before anything that may be the parent's is used."""
    if _pid != os.getpid():
        _become_child()


@contextlib.contextmanager
def postponed() -> Iterator[None]:
    """A fork by another thread waits a little for this block, so keep the network out of it."""
    notice()
    thread = threading.get_ident()
    with contextlib.nullcontext() if thread in _postponing else _gate():
        _postponing.append(thread)
    try:
        yield
    finally:
        _postponing.remove(thread)


class Lock:
    """A re-entrant lock that is free in a child."""

    def __init__(self) -> None:
        self._renew()
        in_child(self, Lock._renew)

    def __enter__(self) -> None:
        notice()
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        try:  # noqa: SIM105 (Every statement passes here, and `suppress` is slower.)
            self._lock.release()
        except RuntimeError:
            pass  # This thread forked inside the block, and is now the child.

    def _renew(self) -> None:
        self._lock = threading.RLock()


def _gate() -> threading.RLock:
    return _gates.setdefault(os.getpid(), threading.RLock())


def _before_fork() -> None:
    notice()
    _gate().acquire()
    deadline = time.monotonic() + _PATIENCE_S
    while set(_postponing) - {threading.get_ident()} and time.monotonic() < deadline:
        time.sleep(_PAUSE_S)


def _after_fork_in_parent() -> None:
    _gate().release()


def _become_child() -> None:
    global _pid
    with _gate():
        if _pid == os.getpid():  # Another thread has seen to it.
            return
        _gates.pop(_pid, None)  # A descendant may be given that number again.
        _postponing[:] = [thread for thread in _postponing if thread == threading.get_ident()]
        for reference, duty in _duties.copy().values():
            if (owner := reference()) is not None:
                duty(owner)
        _pid = os.getpid()


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_become_child
)
