"""DB-API's constructors, and the adapters and converters between Python's types and SQLite's five.

Whatever is registered with `sqlite3`, as libraries do, holds here too. Ours take precedence.
"""

import datetime
import numbers
import sqlite3
from collections.abc import Callable
from sqlite3 import PrepareProtocol
from typing import Any, TypeVar

from sealite.errors import ProgrammingError

_T = TypeVar("_T")
_PLAIN = frozenset({type(None), int, float, str, bytes})
_NOTHING = object()

Converter = Callable[[bytes], Any]

Binary = memoryview
Date = datetime.date
Time = datetime.time
Timestamp = datetime.datetime
DateFromTicks = sqlite3.DateFromTicks
TimeFromTicks = sqlite3.TimeFromTicks
TimestampFromTicks = sqlite3.TimestampFromTicks

# DB-API's type objects. In SQLite values have the types, so only a strict description has one.
STRING = str
BINARY = bytes
NUMBER = numbers.Real
DATETIME = datetime.datetime
ROWID = int

adapters: dict[tuple[type, object], Callable[[Any], object]] = {}
converters: dict[str, Converter] = {}


def register_adapter(kind: type[_T], adapter: Callable[[_T], object], /) -> None:
    """Bind each parameter of exactly this type as what `adapter` returns for it."""
    adapters[kind, PrepareProtocol] = adapter


def register_converter(name: str, converter: Converter, /) -> None:
    """Under `detect_types`, read each value of this type as what `converter` makes of its bytes."""
    converters[name.upper()] = converter


def adapt(value: Any, protocol: Any = PrepareProtocol, alternative: Any = _NOTHING, /) -> Any:
    """What an adapter, the protocol or the value itself makes of it, or else `alternative`."""
    if adapter := adapters.get((type(value), protocol)):
        return adapter(value)
    result = sqlite3.adapt(value, protocol, alternative)
    if result is _NOTHING:
        raise ProgrammingError("can't adapt")
    return result


def adapted(value: Any, /) -> Any:
    """A parameter as it is to be bound."""
    key = type(value), PrepareProtocol
    if type(value) in _PLAIN and key not in adapters and key not in sqlite3.adapters:
        return value
    return adapt(value, PrepareProtocol, value)


def find_converter(name: str) -> Converter | None:
    return converters.get(name.upper()) or sqlite3.converters.get(name.upper())
