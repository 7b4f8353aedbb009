"""Runs SQL on a session in native mode, in as few round trips as it can."""

import itertools
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from sealite import _messages
from sealite._replies import Reply
from sealite._session import NO_COPY, Session
from sealite._statement import Parameters, Statement, keyword_of
from sealite._values import decode_row
from sealite.errors import (
    CommitUnknownError,
    Error,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
)

_UNNAMED = b""
# A fetch starts small, for callers who want one row, and grows for those who want them all.
_FIRST_FETCH_ROWS = 64
_MAX_FETCH_ROWS = 4096
_FETCH_BYTES = 1 << 20
_PIPELINE_BYTES = 1 << 18


@dataclass
class Result:
    """One run of a statement. Rows that are still on the server wait in a named portal."""

    executor: "Executor"
    statement: Statement
    portal: bytes | None
    columns: list[str] = field(default_factory=list)
    declared_types: list[str] = field(default_factory=list)
    changes: int = 0
    last_insert_rowid: int = 0
    rows: deque[bytes] = field(default_factory=deque)
    fetch_rows: int = _FIRST_FETCH_ROWS
    error: Error | None = None
    """Met after `rows`, and raised once they have been read."""


class Executor:
    def __init__(self, session: Session, cached_statements: int) -> None:
        self._session = session
        self._lock = threading.RLock()
        self._names = (b"%x" % number for number in itertools.count())
        self._capacity = cached_statements
        # Idle statements, least recently used first. A running one is taken out, so that two
        # cursors never share one.
        self._cache: OrderedDict[str, Statement] = OrderedDict()
        # Both ride on the next request. A finalizer may add to the second at any moment.
        self._closes: list[bytes] = []
        self._abandoned: deque[Result] = deque()

    def execute(self, sql: str, parameters: Parameters, begin: str | None = None) -> Result:
        """Run one statement. `begin` is the SQL that opens a transaction if it needs one."""
        with self._lock:
            statement = self._take(sql)
            # A write is read to its end at once: until then it would not be committed.
            streams = statement.readonly and statement.has_columns
            result = Result(self, statement, next(self._names) if streams else None)
            try:
                portal = result.portal or _UNNAMED
                try:
                    values = statement.encode(parameters)
                except Exception:
                    if self._begins(statement, begin):  # As sqlite3 does, before it binds.
                        self._run(statement, b"", begin).check()
                    raise
                request = (
                    _messages.bind(portal, statement.name, values)
                    + _messages.describe_portal(portal)
                    + _messages.execute(portal, result.fetch_rows if streams else 0)
                )
                reply = self._run(statement, request, begin)
                if not (streams and reply.rows):
                    reply.check()
            except BaseException:
                self._release(result)
                raise
            result.columns, result.declared_types = reply.columns, reply.declared_types
            result.changes = self._session.state.changes
            result.last_insert_rowid = self._session.state.last_insert_rowid
            self._absorb(result, reply)
            return result

    def execute_many(self, sql: str, rows: Iterable[Parameters], begin: str | None) -> int | None:
        """Run a write for each row, and return the changes if it is DML. An error ends it."""
        with self._lock:
            statement = self._take(sql)
            committed = False
            try:
                if statement.readonly:
                    raise ProgrammingError("executemany() can only execute DML statements.")
                changes = 0
                for count, request in _pipelines(statement, rows):
                    reply = self._run(statement, request, begin).check()
                    changes += sum(reply.changes[len(reply.changes) - count :])
                    committed = not self._session.state.in_transaction
                return changes if statement.is_dml else None
            except OperationalError as error:
                if committed and not self._session.is_open and type(error) is OperationalError:
                    raise CommitUnknownError(
                        "the connection was lost during executemany(), whose earlier rows have "
                        "committed; check which before repeating it"
                    ) from error
                raise
            finally:
                self._put_back(statement)

    def execute_script(self, sql: str) -> None:
        with self._lock:
            self.flush()
            request = _messages.query(sql)
            self._session.exchange(request, may_commit=True, on_row=lambda _: None).check()

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        """The few rows of a read, in one round trip."""
        with self._lock:
            reply = self._session.exchange(_messages.query(sql)).check()
            return [decode_row(body, reply.columns) for body in reply.rows]

    def export(self, write: Callable[[bytes], object]) -> None:
        with self._lock:
            self._session.exchange(_messages.query("SEALITE EXPORT"), on_row=write).check()

    def next_row(self, result: Result) -> bytes | None:
        if not result.rows and result.portal:
            with self._lock:
                if not self._session.is_open:
                    raise OperationalError(
                        "the connection was lost, and with it the rest of this cursor's rows; "
                        "run the query again"
                    )
                request = _messages.execute(result.portal, result.fetch_rows)
                self._absorb(result, self._exchange(request))
        if result.rows:
            return result.rows.popleft()
        error, result.error = result.error, None
        if error:
            raise error
        return None

    def abandon(self, result: Result) -> None:
        """Give up the unread rows. This does no I/O and takes no lock, so a finalizer may."""
        if result.portal:
            self._abandoned.append(result)

    def flush(self) -> None:
        """End abandoned results now, since each one holds a snapshot on the server."""
        with self._lock:
            if self._abandoned:
                self._exchange(b"").check()

    def close(self) -> None:
        with self._lock:
            self._session.close()

    def _begins(self, statement: Statement, begin: str | None) -> bool:
        return bool(begin) and statement.is_dml and not self._session.state.in_transaction

    def _run(self, statement: Statement, request: bytes, begin: str | None) -> Reply:
        if begin and self._begins(statement, begin):
            # If this fails, the server skips the rest of the request.
            opening = _messages.parse(_UNNAMED, begin) + _messages.bind(_UNNAMED, _UNNAMED)
            return self._exchange(opening + _messages.execute(_UNNAMED) + request, may_begin=True)
        may_commit = statement.may_commit(self._session.state.in_transaction)
        return self._exchange(request, may_commit, statement.keyword in ("BEGIN", "SAVEPOINT"))

    def _exchange(self, request: bytes, may_commit: bool = False, may_begin: bool = False) -> Reply:
        self._collect()
        request = b"".join(self._closes) + request + _messages.SYNC
        self._closes.clear()
        return self._session.exchange(request, may_commit=may_commit, may_begin=may_begin)

    def _absorb(self, result: Result, reply: Reply) -> None:
        result.rows.extend(reply.rows)
        result.error = reply.error
        if reply.suspended and not reply.error:
            fitting = _FETCH_BYTES * len(reply.rows) // max(sum(map(len, reply.rows)), 1)
            result.fetch_rows = max(1, min(fitting, 4 * result.fetch_rows, _MAX_FETCH_ROWS))
        else:
            self._release(result)

    def _collect(self) -> None:
        while self._abandoned:
            self._release(self._abandoned.popleft())

    def _release(self, result: Result) -> None:
        if result.portal:
            self._closes.append(_messages.close_portal(result.portal))
            result.portal = None
        self._put_back(result.statement)

    def _take(self, sql: str) -> Statement:
        if "\0" in sql:
            raise ProgrammingError("the query contains a null character")
        self._collect()
        if statement := self._cache.pop(sql, None):
            return statement
        if keyword_of(sql) == "COPY":
            raise NotSupportedError(NO_COPY)
        name = next(self._names)
        reply = self._exchange(_messages.parse(name, sql) + _messages.describe_statement(name))
        return Statement.described(name, sql, reply.check())

    def _put_back(self, statement: Statement) -> None:
        if self._cache.setdefault(statement.sql, statement) is not statement:
            self._closes.append(_messages.close_statement(statement.name))
        if len(self._cache) > self._capacity:
            _, oldest = self._cache.popitem(last=False)
            self._closes.append(_messages.close_statement(oldest.name))


def _pipelines(statement: Statement, rows: Iterable[Parameters]) -> Iterator[tuple[int, bytes]]:
    """Requests of bounded size, each with the number of rows that it carries."""
    execute = _messages.execute(_UNNAMED)
    count, request = 0, bytearray()
    try:
        for row in rows:
            request += _messages.bind(_UNNAMED, statement.name, statement.encode(row)) + execute
            count += 1
            if len(request) >= _PIPELINE_BYTES:
                yield count, bytes(request)
                count, request = 0, bytearray()
    except Exception:
        yield count, bytes(request)  # As in sqlite3, the rows before a bad one take effect.
        raise
    yield count, bytes(request)
