"""Values in native mode: a type byte and a payload, so that each keeps its own type."""

import atexit
import functools
import sqlite3
import struct
from collections.abc import Callable, Sequence
from typing import Any

from sealite import _fork
from sealite._replies import split_row
from sealite.adaptation import Converter, adapt
from sealite.errors import InterfaceError, OperationalError, ProgrammingError

_INTEGER, _REAL, _TEXT, _BLOB = b"\1", b"\2", b"\3", b"\4"
_NUMBER_BYTES = 8
_DOUBLE = struct.Struct("!d")
_scratch_lock = _fork.Lock()

TextFactory = Callable[[bytes], Any] | type[str]


def encode(value: Any, number: int) -> bytes | None:
    """Encode the parameter with SQLite's index `number`."""
    value = adapt(value)
    try:
        return encode_plain(value)
    except TypeError:
        raise ProgrammingError(
            f"Error binding parameter {number}: type '{type(value).__name__}' is not supported"
        ) from None


def encode_plain(value: Any) -> bytes | None:
    """TypeError unless it is of one of SQLite's five types."""
    if value is None:
        return None
    if isinstance(value, int):
        try:
            return _INTEGER + value.to_bytes(_NUMBER_BYTES, signed=True)
        except OverflowError:
            raise OverflowError("Python int too large to convert to SQLite INTEGER") from None
    if isinstance(value, str):
        return _TEXT + value.encode()
    if isinstance(value, float):
        return _REAL + _DOUBLE.pack(value)
    return _BLOB + memoryview(value).tobytes()


def decode_row(
    body: bytes,
    columns: Sequence[str],
    text_factory: TextFactory = str,
    converters: Sequence[Converter | None] = (),
) -> tuple[Any, ...]:
    values = split_row(body)
    if len(values) != len(columns):
        raise InterfaceError("the server sent a row that does not fit its description")
    row: list[Any] = []
    for index, value in enumerate(values):
        if value is None:
            row.append(None)
            continue
        kind, payload = value[:1], value[1:]
        converter = converters[index] if converters else None
        if kind == _INTEGER and len(payload) == _NUMBER_BYTES:
            integer = int.from_bytes(payload, signed=True)
            row.append(converter(b"%d" % integer) if converter else integer)
        elif kind == _REAL and len(payload) == _NUMBER_BYTES:
            (real,) = _DOUBLE.unpack(payload)
            row.append(converter(_as_sqlite_writes(real)) if converter else real)
        elif kind not in (_TEXT, _BLOB):
            raise InterfaceError(f"the server sent a malformed value of type {kind!r}")
        elif converter:
            row.append(converter(payload) if payload else None)  # sqlite3 takes empty for NULL.
        elif kind == _BLOB:
            row.append(payload)
        elif text_factory is str:
            row.append(_text(payload, columns[index]))
        else:
            row.append(text_factory(payload))
    return tuple(row)


def _as_sqlite_writes(real: float) -> bytes:
    """SQLite has its own rounding and notation, so ask it."""
    with _scratch_lock, _fork.postponed():
        text: bytes = (
            _scratch().execute("SELECT CAST(ifnull(?, 'NaN') AS BLOB)", (real,)).fetchone()[0]
        )
    return text


@functools.cache
def _scratch() -> sqlite3.Connection:
    db = sqlite3.connect(":memory:", check_same_thread=False)
    atexit.register(db.close)
    return db


def _text(payload: bytes, column: str) -> str:
    try:
        return payload.decode()
    except UnicodeDecodeError:
        text = payload.decode(errors="replace")
        message = f"Could not decode to UTF-8 column '{column}' with text '{text}'"
        raise OperationalError(message) from None
