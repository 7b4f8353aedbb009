"""What the server's messages mean. No I/O happens here."""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass, field

from sealite._server_errors import is_conflict, server_error
from sealite.errors import Error, InterfaceError

_HEADER = struct.Struct("!cI")
_LENGTH = struct.Struct("!i")
_COLUMN = struct.Struct("!IHIhiH")  # table, attribute, type, size, modifier, format
_STATEMENT_NOTICE = "SL001"
_POSITION = re.compile(rb"\d{1,20}:[0-9a-f]{32}:\d{1,20}")
# BindComplete, CloseComplete, ParameterDescription, EmptyQueryResponse, CopyOutResponse, CopyDone
_ACKNOWLEDGEMENTS = (b"2", b"3", b"t", b"I", b"H", b"c")

RowHandler = Callable[[bytes], object]


@dataclass
class SessionState:
    """What the server has said that outlasts one reply."""

    in_transaction: bool = False
    has_conflicted: bool = False
    """Whether a conflict has taken the open transaction's writes, so that it can only roll back."""
    ended_by_error: bool = False
    """Set when an error rolls a transaction back, for whoever has cleared it."""
    changes: int = 0
    total_changes: int = 0
    last_insert_rowid: int = 0
    cancel_key: bytes = b""
    position: str = ""
    transfer_bytes: int = 0
    """The size of the latest download."""
    padded: bool = False
    """Whether any reply had padding, as each does from a server of an oblivious database."""
    reserved_functions: frozenset[bytes] | None = None
    """The names that no function of the client's may have. None if the server calls none."""


@dataclass
class Reply:
    """Everything up to one ReadyForQuery."""

    rows: list[bytes] = field(default_factory=list)
    """DataRow bodies, for `split_row`, or CopyData. Empty if a handler took them."""
    columns: list[str] = field(default_factory=list)
    declared_types: list[str] = field(default_factory=list)
    statement_facts: list[str] = field(default_factory=list)
    """The words of the notice that describes a statement."""
    notices: dict[str, str] = field(default_factory=dict)
    """The messages of the other notices, by SQLSTATE."""
    changes: list[int] = field(default_factory=list)
    """`sqlite3_changes` after each statement that completed."""
    calls: list[bytes] = field(default_factory=list)
    """The calls of the client's functions that have yet to be dealt with."""
    parsed: bool = False
    suspended: bool = False
    awaits_upload: bool = False
    error: Error | None = None

    def check(self) -> "Reply":
        if self.error:
            raise self.error
        return self


class Decoder:
    """Turns the bytes of one connection into replies."""

    def __init__(self) -> None:
        self.state = SessionState()
        self._buffer = bytearray()

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def advance(self, reply: Reply, on_row: RowHandler | None = None) -> bool:
        """Move the complete messages into `reply`, and say whether it is finished."""
        buffer = self._buffer
        on_row = on_row or reply.rows.append
        while len(buffer) >= _HEADER.size:
            kind, length = _HEADER.unpack_from(buffer)
            if length < _LENGTH.size:
                raise InterfaceError("the server sent a message with an impossible length")
            if len(buffer) <= length:
                break
            body = bytes(buffer[_HEADER.size : length + 1])
            del buffer[: length + 1]
            if kind in b"Dd":
                on_row(body)
            elif kind == b"Z":
                if reply.error and self.state.in_transaction and body == b"I":
                    self.state.ended_by_error = True
                self.state.in_transaction = body != b"I"
                conflicted = self.state.has_conflicted or is_conflict(reply.error)
                self.state.has_conflicted = conflicted and body == b"E"
                return True
            elif kind not in _ACKNOWLEDGEMENTS:
                try:
                    self._apply(kind, body, reply)
                except (ValueError, struct.error) as error:
                    raise InterfaceError(f"the server sent a malformed {kind!r} message") from error
        return False

    def _apply(self, kind: bytes, body: bytes, reply: Reply) -> None:
        state = self.state
        match kind:
            case b"C":
                reply.changes.append(state.changes)
            case b"S":
                name, value, _ = body.split(b"\0")
                if name == b"sealite.changes":
                    counts = map(int, value.split())
                    state.changes, state.total_changes, state.last_insert_rowid = counts
                elif name == b"sealite.position":
                    if not _POSITION.fullmatch(value):
                        raise ValueError(value)
                    state.position = value.decode()
                elif name == b"sealite.transfer_bytes":
                    state.transfer_bytes = int(value)
                elif name == b"sealite.padding":
                    state.padded = True
                elif name == b"sealite.reserved_functions":
                    state.reserved_functions = frozenset(value.split())
            case b"u":
                reply.calls.append(body)
            case b"T":
                reply.columns, reply.declared_types = _columns(body)
            case b"n":
                reply.columns, reply.declared_types = [], []
            case b"1":
                reply.parsed = True
            case b"s":
                reply.suspended = True
            case b"G":
                reply.awaits_upload = True
            case b"E":
                reply.error = reply.error or server_error(_fields(body))
            case b"N":
                notice = _fields(body)
                if notice.get("C") == _STATEMENT_NOTICE:
                    reply.statement_facts = notice.get("M", "").split(" ")
                else:
                    reply.notices[notice.get("C", "")] = notice.get("M", "")
            case b"K":
                state.cancel_key = body
            case b"R" if body == bytes(4):  # AuthenticationOk
                pass
            case _:
                raise InterfaceError(f"the server sent an unexpected {kind!r} message")


def split_row(body: bytes) -> list[bytes | None]:
    values: list[bytes | None] = []
    position = 2
    try:
        for _ in range(int.from_bytes(body[:2])):
            (length,) = _LENGTH.unpack_from(body, position)
            position += _LENGTH.size
            if length < 0:
                values.append(None)
            else:
                values.append(body[position : position + length])
                position += length
    except struct.error:
        position = -1
    if position != len(body):
        raise InterfaceError("the server sent a malformed row")
    return values


def _fields(body: bytes) -> dict[str, str]:
    return {chr(item[0]): item[1:].decode(errors="replace") for item in body.split(b"\0") if item}


def _columns(body: bytes) -> tuple[list[str], list[str]]:
    names, declared_types = [], []
    position = 2
    for _ in range(int.from_bytes(body[:2])):
        end = body.index(b"\0", position)
        label = body[position:end]
        # In native mode the declared type follows the name, and the modifier says where.
        modifier = _COLUMN.unpack_from(body, end + 1)[4]
        split = modifier if modifier >= 0 else len(label)
        names.append(label[:split].decode(errors="replace"))
        declared_types.append(label[split:].decode(errors="replace"))
        position = end + 1 + _COLUMN.size
    return names, declared_types
