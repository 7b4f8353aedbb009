"""The streams, between requests and during them.

A baton is a random key to a stream that waits, and its first use removes it. So none can be
guessed or used twice, and no two requests ever share a stream.
"""

import contextlib
import secrets
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import NamedTuple

from sealite.proxy.hrana._errors import HungUpError, RefusalError
from sealite.proxy.hrana._http import Connection
from sealite.proxy.hrana._limits import Limits
from sealite.proxy.hrana._pool import Pool
from sealite.proxy.hrana._stored import StoredSql
from sealite.proxy.hrana._stream import Stream


class _Waiting(NamedTuple):
    stream: Stream
    stored: StoredSql
    since: float


@dataclass(eq=False)
class Loan:
    """A stream in the hands of one request."""

    stream: Stream
    stored: StoredSql
    client: Connection
    next_baton: str | None = field(default_factory=lambda: secrets.token_urlsafe(32))
    """None once the client has closed the stream."""
    canceller: threading.Thread | None = None


class Streams:
    def __init__(self, pool: Pool, limits: Limits) -> None:
        self._pool = pool
        self._limits = limits
        self._lock = threading.Lock()
        self._waiting: dict[str, _Waiting] = {}  # The oldest is first.
        self._loans: set[Loan] = set()

    @contextlib.contextmanager
    def lend(self, baton: str | None, client: Connection) -> Iterator[Loan]:
        """Call `finish` before the response's last bytes. An exception ends the stream."""
        with self._lock:
            if baton is None:
                self._make_room()
                stored = StoredSql(self._limits.request_bytes)
                loan = Loan(Stream(self._pool, client.check), stored, client)
            else:
                waiting = self._claim(baton)
                waiting.stream.check_client = client.check
                loan = Loan(waiting.stream, waiting.stored, client)
            self._loans.add(loan)
        try:
            yield loan
        except BaseException:
            with self._lock:
                # Once it was finished, the client's next request may have claimed it.
                ours = loan in self._loans or loan.next_baton is None
                ours |= self._waiting.pop(loan.next_baton or "", None) is not None
                self._loans.discard(loan)
            if ours:
                loan.stream.end(reuse=False)
            raise
        if loan.next_baton is None:
            loan.stream.end(reuse=True)  # The client has its response, and does not wait for this.

    def finish(self, loan: Loan) -> None:
        """Makes the next baton valid."""
        with self._lock:
            if loan.canceller:  # Its request may yet arrive, and hit another statement.
                raise HungUpError
            self._loans.remove(loan)
            if loan.next_baton:
                self._waiting[loan.next_baton] = _Waiting(
                    loan.stream, loan.stored, time.monotonic()
                )

    def tend(self) -> None:
        """Ends abandoned streams, and cancels the statements of clients that have hung up."""
        oldest = time.monotonic() - self._limits.stream_idle_s
        with self._lock:
            for baton in [baton for baton, each in self._waiting.items() if each.since < oldest]:
                self._waiting.pop(baton).stream.end(reuse=False)
            for loan in self._loans:
                # A cancellation that overtakes its statement does nothing, so it is repeated.
                if loan.client.has_hung_up() and not (loan.canceller and loan.canceller.is_alive()):
                    loan.canceller = threading.Thread(target=loan.stream.cancel, daemon=True)
                    loan.canceller.start()

    def clear(self) -> None:
        with self._lock:
            while self._waiting:
                self._waiting.popitem()[1].stream.end(reuse=False)

    def _claim(self, baton: str) -> _Waiting:
        if waiting := self._waiting.pop(baton, None):
            return waiting
        raise RefusalError(
            HTTPStatus.BAD_REQUEST,
            "STREAM_EXPIRED",
            "nothing was run: the baton has been used before, or its stream has ended, as it does "
            f"after {self._limits.stream_idle_s:g} idle seconds, which rolls back its transaction",
        )

    def _make_room(self) -> None:
        if len(self._waiting) + len(self._loans) < self._limits.streams:
            return
        # Go's client leaves a stream open for each idle connection of its pool.
        for baton, waiting in self._waiting.items():
            if waiting.stream.is_autocommit or waiting.stream.is_lost:
                self._waiting.pop(baton).stream.end(reuse=False)
                return
        raise RefusalError(
            HTTPStatus.SERVICE_UNAVAILABLE,
            "SEALITE_TOO_MANY_STREAMS",
            f"all {self._limits.streams} streams are running or in a transaction; "
            "end some, or try later",
        )
