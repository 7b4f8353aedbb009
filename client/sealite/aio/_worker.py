"""The thread in which a connection's calls run, one at a time, so that the loop never waits.

1. A call that is cancelled before its turn does not run.
2. One that is running is interrupted on the server. If that does not end it in time, its session is
   cut, which counts as a lost connection.
3. The next call starts only once the caller has taken this one's outcome, or this one has been
   settled as cancelled, and no request to interrupt it is still on its way.
"""

import asyncio
import contextlib
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import sealite
from sealite import _fork
from sealite._channel import Tether
from sealite.aio._cancellation import Effect, discard_rows, has_only_read, settle

_T = TypeVar("_T")

_GRACE_S = 5.0
_PAUSE_S = 0.05


@dataclass
class _Call:
    work: Callable[[], Any]
    effect: Effect
    cursor: sealite.Cursor | None
    over: asyncio.Future[None] | None
    """What the caller waits for, if anyone does."""
    value: Any = None
    error: BaseException | None = None
    is_cancelled: bool = False
    is_running: bool = False
    ended: threading.Event = field(default_factory=threading.Event)
    interrupter: threading.Thread | None = None
    decided: threading.Event = field(default_factory=threading.Event)
    """The caller has taken the outcome, or has cancelled."""


class Worker:
    """It holds no reference to the asynchronous connection, which can therefore be collected."""

    def __init__(self) -> None:
        self.db: sealite.Connection | None = None
        self._is_stopped = False
        self._lock = _fork.Lock()  # Guards the calls' flags.
        self._forget_thread()
        _fork.in_child(self, Worker._forget_thread)

    async def run(
        self,
        work: Callable[[], _T],
        effect: Effect = Effect.NONE,
        cursor: sealite.Cursor | None = None,
    ) -> _T:
        """If this is cancelled, `cursor` loses its rows."""
        loop = asyncio.get_running_loop()
        over = loop.create_future()
        call = _Call(work, effect, cursor, over)
        self._submit(call)
        try:
            await over
        except asyncio.CancelledError:
            # Wait, so that the caller finds the connection settled. If it is cancelled again
            # meanwhile, the thread goes on alone, and later calls still come after.
            settled = loop.create_future()
            if self._cancel(call, settled):
                await asyncio.wait([settled], timeout=_GRACE_S + 1)
            raise
        except BaseException:  # The coroutine is being closed, as when its task is collected.
            if not sys.is_finalizing():  # By then no other thread runs, and none can start.
                self._cancel(call, None)
            raise
        call.decided.set()
        if error := call.error:
            try:
                raise error
            finally:  # A cycle through the traceback would keep a forgotten connection open.
                call.error = error = None
        value: _T = call.value
        return value

    def while_wanted(self, items: Iterable[_T]) -> Iterator[_T]:
        """For a call that spends its time between requests, where the server cannot end it."""
        call = self._current
        for item in items:
            if call and call.is_cancelled:
                raise sealite.OperationalError("interrupted")
            yield item

    def stop(self) -> None:
        """Close the connection after the calls so far, and end the thread. A finalizer may."""
        self._is_stopped = True
        self._calls.put(None)

    def _forget_thread(self) -> None:
        self._calls: queue.SimpleQueue[_Call | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._current: _Call | None = None

    def _submit(self, call: _Call) -> None:
        with self._lock:
            if self._is_stopped:
                raise sealite.ProgrammingError("Cannot operate on a closed database.")
            if not self._thread:
                self._tether = Tether()
                # As a daemon it does not keep the process from exiting.
                thread = threading.Thread(target=self._serve, name="sealite.aio", daemon=True)
                thread.start()
                self._thread = thread
            self._calls.put(call)

    def _cancel(self, call: _Call, settled: asyncio.Future[None] | None) -> bool:
        """Whether the call has started or still will, and so must be waited for."""
        with self._lock:
            call.is_cancelled, call.over = True, settled
            call.decided.set()
            if call.is_running and not call.interrupter:
                call.interrupter = threading.Thread(
                    target=self._interrupt, args=(call,), name="sealite.aio", daemon=True
                )
                call.interrupter.start()
            return call.is_running or call.ended.is_set() or call.effect is Effect.RELEASE

    def _serve(self) -> None:
        self._tether.tie_to_this_thread()
        while call := self._calls.get():
            self._perform(call)
            self._current = call = None
        if self.db:
            self.db._closed = True
            self.db._link.close()

    def _perform(self, call: _Call) -> None:
        with self._lock:
            if call.is_cancelled and call.effect is not Effect.RELEASE:
                return
            self._current, call.is_running = call, True
        was_in_transaction = self.db is not None and self.db._link.in_transaction
        try:
            call.value = call.work()
        except BaseException as error:
            call.error = error
        with self._lock:
            call.is_running = False
            call.ended.set()
            over = None if call.is_cancelled else call.over
        if over and not _wake(over):
            self._cancel(call, None)
        call.decided.wait()
        if call.is_cancelled:
            self._settle(call, was_in_transaction)

    def _settle(self, call: _Call, was_in_transaction: bool) -> None:
        if call.interrupter:
            call.interrupter.join()
        effect = call.effect
        if call.cursor:
            if effect is Effect.STATEMENT and has_only_read(call.cursor):
                effect = Effect.NONE
            discard_rows(call.cursor)
        if self.db and not self.db._closed:
            settle(self.db, effect, was_in_transaction, call.error)
        self._tether.is_cut = False
        if call.over:
            _wake(call.over)

    def _interrupt(self, call: _Call) -> None:
        """The server forgets a request that comes before the statement, so this repeats it."""
        deadline = time.monotonic() + _GRACE_S
        while call.is_running:
            left_s = deadline - time.monotonic()
            session = self.db._session if self.db else None
            # Without an open session the call is connecting, and there is nothing to keep.
            if left_s <= 0 or not (session and session.is_open):
                self._tether.cut()
            elif call.effect.is_interruptible:
                with contextlib.suppress(sealite.Error):
                    session.cancel(left_s)
            call.ended.wait(_PAUSE_S)


def _wake(future: asyncio.Future[None]) -> bool:
    """Whether its loop is still there to be woken."""

    def finish() -> None:
        if not future.done():
            future.set_result(None)

    try:
        future.get_loop().call_soon_threadsafe(finish)
    except RuntimeError:
        return False
    return True
