"""Runs SQL on a session in native mode, in as few round trips as it can."""

import itertools
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from sealite import _fork, _messages
from sealite._functions import Calls, Function, Functions, check_offered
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
_EXECUTE = _messages.execute(_UNNAMED)


@dataclass
class Result:
    """One run of a statement. Rows that are still on the server wait in a named portal."""

    executor: "Executor"
    statement: Statement
    portal: bytes | None
    calls: Calls
    columns: list[str] = field(default_factory=list)
    declared_types: list[str] = field(default_factory=list)
    changes: int = 0
    last_insert_rowid: int = 0
    rows: deque[bytes] = field(default_factory=deque)
    fetch_rows: int = _FIRST_FETCH_ROWS
    error: Error | None = None
    """Met after `rows`, and raised once they have been read."""


@dataclass
class _Batch:
    """An executemany() that is under way, and the rows that it has drawn but not yet sent."""

    statement: Statement
    begin: str | None
    thread: int = field(default_factory=threading.get_ident)
    request: bytearray = field(default_factory=bytearray)
    count: int = 0
    changes: int = 0
    committed: bool = False
    error: Exception | None = None


class Executor:
    def __init__(self, session: Session, cached_statements: int, functions: Functions) -> None:
        self._session = session
        self._functions = functions
        self._lock = _fork.Lock()
        self._names = (b"%x" % number for number in itertools.count())
        self._capacity = cached_statements
        # Idle statements, least recently used first. A running one is taken out, so that two
        # cursors never share one.
        self._cache: OrderedDict[str, Statement] = OrderedDict()
        # Both ride on the next request. A finalizer may add to the second at any moment.
        self._closes: list[bytes] = []
        self._abandoned: deque[Result] = deque()
        self._open_portals: dict[bytes, Result] = {}
        # Whether BEGIN is known to have opened the transaction, which RELEASE then cannot commit.
        self._opened_by_begin = False
        self._batch: _Batch | None = None
        _fork.in_child(self, lambda executor: setattr(executor, "_batch", None))
        # The functions as the server is known to have them. Changes ride on the next request too.
        self._defined: dict[int, Function] = {}
        self._defined_version = 0

    def execute(self, sql: str, parameters: Parameters, begin: str | None = None) -> Result:
        """Run one statement. `begin` is the SQL that opens a transaction if it needs one."""
        with self._lock:
            statement = self._take(sql)
            # A write is read to its end at once: until then it would not be committed.
            streams = statement.readonly and statement.has_columns
            name = next(self._names) if streams else None
            result = Result(self, statement, name, Calls(self._functions))
            if name:
                self._open_portals[name] = result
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
                reply = self._run(statement, request, begin, result.calls)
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
            batch = _Batch(statement, begin)
            outer, self._batch = self._batch, batch
            try:
                if statement.readonly:
                    raise ProgrammingError("executemany() can only execute DML statements.")
                self._draw(batch, rows)
                return batch.changes if statement.is_dml else None
            except OperationalError as error:
                lost = not self._session.is_open and type(error) is OperationalError
                if batch.committed and lost:
                    raise CommitUnknownError(
                        "the connection was lost during executemany(), whose earlier rows have "
                        "committed; check which before repeating it"
                    ) from error
                raise
            finally:
                self._batch = outer
                self._put_back(statement)

    def catch_up(self) -> None:
        """If executemany()'s own iterator uses the connection, the rows so far must come first."""
        batch = self._batch
        if batch and batch.thread == threading.get_ident() and not batch.error:
            self._send(batch)

    def execute_script(self, sql: str) -> None:
        with self._lock:
            self._opened_by_begin = False
            self._query(sql, may_commit=True, on_row=lambda _: None)

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        """The few rows of a read."""
        with self._lock:
            reply = self._query(sql)
            return [decode_row(body, reply.columns) for body in reply.rows]

    def define(self, function: Function) -> None:
        """SQLite refuses to replace a function while a cursor is open, so only then is it asked."""
        with self._lock:
            check_offered(function, self._session.state.reserved_functions)
            previous = self._functions.put(function)
            self._collect()
            if self._open_portals and self._session.is_open:
                try:
                    self._exchange(b"").check()
                except BaseException:
                    self._functions.put(previous)
                    raise

    def export(self, write: Callable[[bytes], object]) -> None:
        with self._lock:
            self._session.exchange(_messages.query("SEALITE EXPORT"), on_row=write).check()

    def next_row(self, result: Result) -> bytes | None:
        if not result.rows and result.portal:
            with self._lock:
                if not self._session.is_open:
                    raise OperationalError(
                        f"{self._session.loss}, and with it the rest of this cursor's rows; "
                        "run the query again"
                    )
                request = _messages.execute(result.portal, result.fetch_rows)
                self._absorb(result, self._exchange(request, result.calls))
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

    def unfinished(self) -> list[Result]:
        """The results that still have rows on the server."""
        with self._lock:
            self._collect()
            return list(self._open_portals.values())

    def cut_short(self, result: Result, error: Error) -> None:
        """Give up the rows that are on the server. Whoever reads on gets `error` in their place."""
        with self._lock:
            result.error = error
            self._release(result)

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

    def _draw(self, batch: _Batch, rows: Iterable[Parameters]) -> None:
        statement = batch.statement
        try:
            for row in rows:
                values = statement.encode(row)
                batch.request += _messages.bind(_UNNAMED, statement.name, values) + _EXECUTE
                batch.count += 1
                if len(batch.request) >= _PIPELINE_BYTES:
                    self._send(batch)
        except Exception:
            self._send(batch)  # As in sqlite3, the rows before a bad one take effect.
            raise
        self._send(batch)

    def _send(self, batch: _Batch) -> None:
        if batch.error:  # Its iterator may have caught it.
            raise batch.error
        request, count, begin = bytes(batch.request), batch.count, batch.begin
        batch.request, batch.count, batch.begin = bytearray(), 0, None
        if not (request or self._begins(batch.statement, begin)):
            return
        try:
            reply = self._run(batch.statement, request, begin).check()
        except Exception as error:
            batch.error = error
            raise
        batch.changes += sum(reply.changes[len(reply.changes) - count :])
        batch.committed |= not self._session.state.in_transaction

    def _run(
        self, statement: Statement, request: bytes, begin: str | None, calls: Calls | None = None
    ) -> Reply:
        in_transaction = self._session.state.in_transaction
        if not in_transaction:
            self._opened_by_begin = statement.keyword != "SAVEPOINT"
        if begin and self._begins(statement, begin):
            # If this fails, the server skips the rest of the request.
            opening = _messages.parse(_UNNAMED, begin) + _messages.bind(_UNNAMED, _UNNAMED)
            return self._exchange(opening + _EXECUTE + request, calls, may_begin=True)
        may_commit = statement.may_commit(in_transaction, self._opened_by_begin)
        may_begin = statement.keyword in ("BEGIN", "SAVEPOINT")
        return self._exchange(request, calls, may_commit=may_commit, may_begin=may_begin)

    def _query(self, sql: str, **options: Any) -> Reply:
        """Nothing can ride on a Query: after an error the server would skip it, and not say so."""
        if self._abandoned or self._defined_version != self._functions.version:
            self._exchange(b"").check()
        return self._converse(_messages.query(sql), None, **options).check()

    def _exchange(self, request: bytes, calls: Calls | None = None, **options: Any) -> Reply:
        self._collect()
        version, changed = self._functions.version, {}
        if version != self._defined_version:
            changed = self._functions.changes_since(self._defined)
            request = self._definitions(changed) + request
        request = b"".join(self._closes) + request + _messages.SYNC
        self._closes.clear()
        reply = self._converse(request, calls, **options)
        if not reply.error:  # Else they may have been skipped, and are sent again.
            self._defined |= changed
            self._defined_version = version
        return reply

    def _definitions(self, functions: dict[int, Function]) -> bytes:
        messages = []
        for number, each in functions.items():
            check_offered(each, self._session.state.reserved_functions)
            messages.append(
                _messages.define_function(
                    each.name, each.arity, each.kind, each.deterministic, number
                )
            )
        return b"".join(messages)

    def _converse(self, request: bytes, calls: Calls | None, **options: Any) -> Reply:
        calls = calls or Calls(self._functions)
        reply = self._session.exchange(request, on_call=calls.answer, **options)
        if reply.error:
            reply.error = calls.explain(reply.error)
        return reply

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
            result = self._abandoned.popleft()
            if result.portal:
                self._release(result)

    def _release(self, result: Result) -> None:
        if result.portal:
            self._closes.append(_messages.close_portal(result.portal))
            del self._open_portals[result.portal]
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
