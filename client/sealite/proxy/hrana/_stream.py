"""A stream: to its client one connection to SQLite, whatever becomes of its session.

Clients send statements ahead, and some go on after an error. So:

1. A statement that may have run is never sent again.
2. An idle session is replaced silently only if it holds nothing of the stream's.
3. After any other loss the stream runs nothing more. It keeps its baton all the same, because
   JavaScript's client takes a missing one for a reason to go on in a new stream.
4. If a transaction ends by an error, or fails to begin, statements are refused until the client
   ends it too. Otherwise they would each commit alone.
"""

import contextlib
import re
from collections.abc import Callable, Iterator

from sealite._session import Session
from sealite._statement import keyword_of, rolls_back
from sealite.errors import Error, OperationalError
from sealite.proxy.hrana import _native
from sealite.proxy.hrana._errors import COMMIT_UNKNOWN, TRANSACTION_CLOSED, HranaError, from_loss
from sealite.proxy.hrana._pool import Lease, Pool, roll_back
from sealite.proxy.hrana._requests import Arguments

# A statement that starts with one of these words leaves nothing in its session but counts.
_PLAIN = frozenset(
    {"SELECT", "VALUES", "WITH", "INSERT", "REPLACE", "UPDATE", "DELETE", "CALL"}
    | {"BEGIN", "COMMIT", "END", "ROLLBACK", "SAVEPOINT", "RELEASE", "DROP", "ALTER"}
)
_MAY_SET_UP = re.compile(r"\b(temp|temporary|pragma)\b", re.IGNORECASE)
_TOTAL_CHANGES = re.compile(r"""\btotal_changes["`\]]?\s*(\(|/\*|--)""", re.IGNORECASE)
# libSQL's BEGIN TRANSACTION READONLY is to SQLite an ordinary transaction of that name.
_READ_ONLY = re.compile(r"\btransaction\s+readonly\b", re.IGNORECASE)
_SETS_KEYS = re.compile(r"\bforeign_keys\s*[=(]", re.IGNORECASE)


class Stream:
    """One thread at a time uses it, except for `cancel`."""

    def __init__(self, pool: Pool, check_client: Callable[[], None]) -> None:
        self.check_client = check_client
        """Raises HungUpError once the client of the current request has gone."""
        self.counts_changes = False
        """Whether the request names total_changes(), and so needs an unused session."""
        self.commits = 0
        """How many of its statements may have committed."""
        self._pool = pool
        self._lease: Lease | None = None
        self._has_set_up = False
        self._read_only = False
        self._rolled_back = False  # Rule 4.
        self._loss: HranaError | None = None  # Rule 3.

    @property
    def is_autocommit(self) -> bool:
        """A transaction that has failed lasts until its client ends it."""
        return not (self._in_transaction or self._rolled_back or self._loss)

    @property
    def is_lost(self) -> bool:
        return self._loss is not None

    def check_usable(self) -> None:
        if self._loss:
            message = f"not run, because of this stream's earlier error: {self._loss}"
            raise HranaError(self._loss.code, message)

    def execute(self, sql: str, arguments: Arguments, rows: _native.Rows | None) -> _native.Outcome:
        if self._ends_failed_transaction(sql):
            return _native.Outcome()
        with self._session_for(sql) as session:
            statement = _native.prepare(session, sql, arguments)
            was_inside = session.state.in_transaction
            self._read_only &= was_inside
            if self._read_only and statement.writes:
                raise HranaError("SQLITE_READONLY", "the transaction is read-only")
            self.check_client()
            outcome = _native.run(session, statement, rows)
            self.commits += statement.may_commit(was_inside)
            if statement.keyword == "BEGIN":
                self._rolled_back = False
                self._read_only = bool(_READ_ONLY.search(sql))
            return outcome

    def describe(self, sql: str) -> _native.Description:
        self.check_usable()
        with self._session_for(sql, runs=False) as session:
            return _native.describe(session, sql)

    def fail_transaction(self) -> None:
        if self._lease and self._in_transaction:
            self._rolled_back = True
            try:
                roll_back(self._lease.session)
            except Error as error:
                self._lose(from_loss(error))

    def cancel(self) -> None:
        if lease := self._lease:
            with contextlib.suppress(Error):
                lease.session.cancel()

    def end(self, *, reuse: bool) -> None:
        """Any transaction is rolled back. Without `reuse` this does not wait for the server."""
        lease, self._lease = self._lease, None
        if lease and reuse and not self._has_set_up:
            self._pool.give_back(lease)
        elif lease:
            lease.session.close()

    @property
    def _in_transaction(self) -> bool:
        return self._lease is not None and self._lease.session.state.in_transaction

    def _ends_failed_transaction(self, sql: str) -> bool:
        """Whether `sql` rolls back what is gone already. Raises if it may not run."""
        if self._loss and self._loss.code != COMMIT_UNKNOWN and rolls_back(sql):
            return True
        self.check_usable()
        if not self._rolled_back or (keyword := keyword_of(sql)) == "BEGIN":
            return False
        if rolls_back(sql):
            self._rolled_back = False
            return True
        cause = "an earlier error has rolled the transaction back, or kept it from beginning"
        if keyword in ("COMMIT", "END"):
            self._rolled_back = False
            raise HranaError(TRANSACTION_CLOSED, f"{cause}; repeat all of it")
        raise HranaError(TRANSACTION_CLOSED, f"{cause}; end it with ROLLBACK")

    @contextlib.contextmanager
    def _session_for(self, sql: str, *, runs: bool = True) -> Iterator[Session]:
        keyword = keyword_of(sql)
        was_inside = self._in_transaction
        try:
            session = self._session(keyword != "CREATE" and bool(_TOTAL_CHANGES.search(sql)))
            # A pragma acts as it is compiled, even if it is only described or explained.
            if keyword in ("CREATE", "EXPLAIN"):
                self._has_set_up |= bool(_MAY_SET_UP.search(sql))
            else:
                self._has_set_up |= keyword not in _PLAIN
            yield session
        except Error as error:
            self._pool.clear()  # Their server is probably gone too, and they may not have heard.
            raise self._lose(from_loss(error)) from None
        except HranaError as error:
            if was_inside and not self._in_transaction:
                self._rolled_back = not (runs and (keyword in ("COMMIT", "END") or rolls_back(sql)))
            elif runs and not was_inside and keyword in ("BEGIN", "SAVEPOINT"):
                self.fail_transaction()  # The server may hold a failed one, which bars a new BEGIN.
                self._rolled_back = True
            if error.code == "SQLITE_AUTH" and keyword == "PRAGMA" and _SETS_KEYS.search(sql):
                # A migration goes on regardless, and its DROP TABLE would then cascade.
                self._lose(error)
            raise

    def _session(self, counts_changes: bool) -> Session:
        if self._lease and self._holds_nothing(self._lease):
            if not self._pool.stands(self._lease):
                self.end(reuse=False)
            elif (counts_changes or self.counts_changes) and self._lease.earlier_changes:
                self.end(reuse=True)
        elif self._lease and not self._in_transaction and not self._pool.stands(self._lease):
            raise OperationalError(
                "the session was lost, and with it this stream's pragmas, temporary tables and "
                "last_insert_rowid(); go on in a new stream or connection"
            )
        if not self._lease:
            unused = counts_changes or self.counts_changes
            self._lease = self._pool.take(unused=unused, check_client=self.check_client)
        if counts_changes and self._lease.earlier_changes:
            raise HranaError(
                "SQLITE_ERROR",
                "total_changes() would count other streams' changes; call it in this stream's "
                "first statement too, or use changes()",
            )
        return self._lease.session

    def _holds_nothing(self, lease: Lease) -> bool:
        state = lease.session.state
        has_counts = state.last_insert_rowid or state.total_changes != lease.earlier_changes
        return not (state.in_transaction or self._has_set_up or has_counts)

    def _lose(self, error: HranaError) -> HranaError:
        self._loss = error
        self.end(reuse=False)
        return error
