"""Attested sessions, kept between streams, since clients open a stream for each statement.

A stream must not be able to tell that its session has been used:

    A transaction                       is rolled back.
    Pragmas, temporary objects, ATTACH  end the session with their stream.
    changes(), last_insert_rowid()      are set back to 0, or the session ends.
    total_changes()                     cannot be set back, so a stream can ask for an unused one.
"""

import contextlib
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from sealite import _messages
from sealite._session import Session, application_session
from sealite.errors import Error
from sealite.profile import Profile
from sealite.proxy._upstream import Upstream
from sealite.proxy.hrana._errors import NOT_AUTHORIZED_SQLSTATE
from sealite.proxy.hrana._limits import Limits

# A batch may go on after an error. Without the guard, the host could choose which steps commit.
_SETTINGS = {"sealite.native": 1, "sealite.guard_transactions": 1}
# libSQL is built with foreign keys on, and its programs count on their cascades.
_SET_UP = _messages.query("PRAGMA foreign_keys = ON")
_ROLL_BACK = _messages.query("ROLLBACK")
_ZERO_COUNTS = _messages.query(
    "CREATE TEMP TABLE sealite_reset(x); INSERT INTO temp.sealite_reset(rowid) VALUES (0);"
    "DELETE FROM temp.sealite_reset WHERE 0; DROP TABLE temp.sealite_reset"
)


@dataclass
class Lease:
    session: Session
    profile: Profile
    earlier_changes: int = 0
    """What earlier streams have added to total_changes()."""
    spare_since: float = 0


class Pool:
    def __init__(self, upstream: Upstream, limits: Limits) -> None:
        self._upstream = upstream
        self._limits = limits
        self._lock = threading.Lock()
        self._spares: list[Lease] = []  # The oldest is first.
        self._certificate = b""  # Of the server that was attested last.

    def take(self, *, unused: bool, check_client: Callable[[], None]) -> Lease:
        """`unused` asks for a session whose total_changes() is 0."""
        while lease := self._take_spare(unused):
            if self.stands(lease):
                return lease
            lease.session.close()

        def attempt(profile: Profile) -> Lease:
            check_client()
            return Lease(_open(profile), profile)

        lease = self._upstream.patiently(attempt)
        self._certificate = lease.session.certificate
        return lease

    def stands(self, lease: Lease) -> bool:
        """Whether an idle session is as good as a new one.

        It is not if another server has been met since: the host could be keeping an old copy
        alive, which lacks what the new one has committed.
        """
        with contextlib.suppress(Error):
            lease.session.poll()
        return (
            lease.session.is_open
            and lease.session.certificate == self._certificate
            and self._upstream.stands(lease.profile)
        )

    def give_back(self, lease: Lease) -> None:
        """For a session in which nothing has been set up."""
        try:
            _reset(lease.session)
        except Error:
            lease.session.close()
            return
        lease.earlier_changes = lease.session.state.total_changes
        with self._lock:
            lease.spare_since = time.monotonic()
            self._spares.append(lease)
            if len(self._spares) > self._limits.spare_sessions:
                self._spares.pop(0).session.close()

    def expire(self) -> None:
        oldest = time.monotonic() - self._limits.spare_session_s
        with self._lock:
            while self._spares and self._spares[0].spare_since < oldest:
                self._spares.pop(0).session.close()

    def clear(self) -> None:
        with self._lock:
            while self._spares:
                self._spares.pop().session.close()

    def _take_spare(self, unused: bool) -> Lease | None:
        with self._lock:
            for index in reversed(range(len(self._spares))):
                if not (unused and self._spares[index].earlier_changes):
                    return self._spares.pop(index)
        return None


def roll_back(session: Session) -> None:
    if session.state.in_transaction:
        session.exchange(_ROLL_BACK).check()


def _open(profile: Profile) -> Session:
    session = application_session(profile, _SETTINGS)
    error = session.exchange(_SET_UP).error
    if error and error.sqlstate != NOT_AUTHORIZED_SQLSTATE:  # Some users have only procedures.
        session.close()
        raise error
    return session


def _reset(session: Session) -> None:
    session.check_open()
    roll_back(session)
    state = session.state
    # The host of an oblivious database must not learn from this request whether the stream wrote.
    # A user who is told no position has no SQL, and so no counts.
    if state.changes or state.last_insert_rowid or (state.padded and state.position):
        session.exchange(_ZERO_COUNTS).check()
