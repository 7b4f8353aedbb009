"""One statement on one session.

An error of the statement's is a HranaError. A `sealite.Error` means that the session has ended.
Statements are unnamed, so a session keeps none for the next stream to find.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from sealite import _messages
from sealite._replies import Reply, RowHandler
from sealite._session import Session
from sealite._statement import keyword_of
from sealite.proxy.hrana._errors import ARGS_INVALID, HranaError, from_statement
from sealite.proxy.hrana._requests import Arguments
from sealite.proxy.hrana._values import row_as_json

_UNNAMED = b""
_NAMELESS = "?"
_RUN = _messages.describe_portal(_UNNAMED) + _messages.execute(_UNNAMED)
_READ_SCHEMA = _messages.query("SELECT 1 FROM main.sqlite_schema LIMIT 0")

_INSERTS = frozenset({"INSERT", "REPLACE", "WITH"})
_CHANGES = _INSERTS | {"UPDATE", "DELETE"}
_ENDS = frozenset({"COMMIT", "END", "RELEASE"})
# Whether a statement writes, where its first word tells. Asking the server costs a round trip.
_WRITES = {
    **dict.fromkeys(("SELECT", "VALUES", "EXPLAIN", "BEGIN", "SAVEPOINT", "ROLLBACK"), False),
    **dict.fromkeys(_ENDS, False),
    **dict.fromkeys(("INSERT", "REPLACE", "UPDATE", "DELETE"), True),
    **dict.fromkeys(("CREATE", "DROP", "ALTER", "CALL"), True),
}


class Column(NamedTuple):
    name: str
    decltype: str | None


class Rows(Protocol):
    """Takes a result as it arrives."""

    def begin(self, columns: Sequence[Column]) -> None: ...

    def add(self, row: bytes) -> None: ...


class Description(NamedTuple):
    parameters: Sequence[str | None]
    columns: Sequence[Column]
    is_explain: bool
    is_readonly: bool


@dataclass(frozen=True)
class Outcome:
    columns: Sequence[Column] = ()
    changes: int = 0
    last_insert_rowid: int | None = None


@dataclass(frozen=True)
class Prepared:
    sql: str
    keyword: str
    writes: bool
    values: Sequence[bytes | None]

    def may_commit(self, in_transaction: bool) -> bool:
        # For most roles a CALL commits by itself, even inside a transaction.
        return (self.keyword in _ENDS or self.keyword == "CALL") if in_transaction else self.writes


def describe(session: Session, sql: str) -> Description:
    """By the schema as it is now."""
    _read_schema(session)
    return _describe(session, sql)


def prepare(session: Session, sql: str, arguments: Arguments) -> Prepared:
    keyword = keyword_of(sql)
    if keyword == "COPY":
        raise HranaError("SQLITE_ERROR", "COPY is for PostgreSQL's clients; use a batch")
    if keyword == "EXPLAIN":  # It never runs, which is when SQLite would notice a new schema.
        _read_schema(session)
    if keyword in _WRITES and not arguments.by_name:
        return Prepared(sql, keyword, _WRITES[keyword], arguments.by_position)
    description = _describe(session, sql)
    writes = _WRITES.get(keyword, not description.is_readonly)
    return Prepared(sql, keyword, writes, _in_order(arguments, description.parameters))


def run(session: Session, statement: Prepared, rows: Rows | None) -> Outcome:
    """`rows` is begun only if there is a row."""
    failure: HranaError | None = None

    def handler_for(reply: Reply) -> RowHandler:
        begun = False

        def take(body: bytes) -> None:
            nonlocal begun, failure
            if rows is None or failure:
                return
            try:
                row = row_as_json(body, reply.columns)
            except HranaError as error:
                failure = error  # The rest of the reply must still be read.
                return
            if not begun:
                begun = True
                rows.begin(_columns(reply))
            rows.add(row)

        return take

    state = session.state
    request = _messages.bind(_UNNAMED, _UNNAMED, statement.values) + _RUN
    may_commit = statement.may_commit(state.in_transaction)
    reply = _exchange(session, statement.sql, request, may_commit, handler_for)
    if failure:
        raise failure
    if not (statement.writes and statement.keyword in _CHANGES):
        return Outcome(_columns(reply))
    rowid = state.last_insert_rowid if statement.keyword in _INSERTS else None
    return Outcome(_columns(reply), state.changes, rowid)


def _describe(session: Session, sql: str) -> Description:
    reply = _exchange(session, sql, _messages.describe_statement(_UNNAMED))
    readonly, explain, *names = reply.statement_facts
    parameters = [None if name == _NAMELESS else name for name in names]
    return Description(parameters, _columns(reply), explain != "0", readonly != "0")


def _exchange(
    session: Session,
    sql: str,
    after_parse: bytes,
    may_commit: bool = False,
    handler_for: Callable[[Reply], RowHandler] | None = None,
) -> Reply:
    request = _messages.parse(_UNNAMED, sql) + after_parse + _messages.SYNC

    def attempt() -> Reply:
        reply = Reply()
        on_row = handler_for(reply) if handler_for else None
        return session.exchange(request, may_commit=may_commit, on_row=on_row, reply=reply)

    reply = attempt()
    # SQLite compiles by the schema that it last read, and blames the statement for some of what
    # has changed since, such as a table's number of columns. What did not compile has not run.
    if reply.error and not reply.parsed and reply.error.sqlstate in ("42000", "42P07", "42703"):
        _read_schema(session)
        reply = attempt()
    if reply.error:
        raise from_statement(reply.error)
    return reply


def _read_schema(session: Session) -> None:
    error = session.exchange(_READ_SCHEMA).error
    if error and (failure := from_statement(error)).code != "SQLITE_AUTH":  # Some have no SQL.
        raise failure


def _columns(reply: Reply) -> list[Column]:
    return [
        Column(name, declared or None)
        for name, declared in zip(reply.columns, reply.declared_types, strict=True)
    ]


def _in_order(arguments: Arguments, parameters: Sequence[str | None]) -> list[bytes | None]:
    """A name may lack its prefix, and takes precedence over a position."""
    by_position, by_name = arguments.by_position, arguments.by_name
    if len(by_position) > len(parameters):
        raise HranaError(
            ARGS_INVALID,
            f"the statement has {len(parameters)} parameters, but {len(by_position)} were supplied",
        )
    values = []
    unused = set(by_name)
    for index, parameter in enumerate(parameters):
        spellings = (parameter, parameter[1:]) if parameter else ()
        if names := [name for name in spellings if name in by_name]:
            values.append(by_name[names[0]])
            unused.discard(names[0])
        elif index < len(by_position):
            values.append(by_position[index])
        else:
            raise HranaError(ARGS_INVALID, f"parameter {parameter or index + 1} has no argument")
    if unused:
        raise HranaError(ARGS_INVALID, f"the statement has no parameter named {min(unused)}")
    return values
