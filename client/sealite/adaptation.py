"""DB-API's constructors, and the adapters and converters between Python's types and SQLite's five.

Whatever is registered with `sqlite3`, as libraries do, holds here too. Ours take precedence.
"""

import datetime
import numbers
import sqlite3
from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")
_PLAIN = frozenset({type(None), int, float, str, bytes})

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

adapters: dict[type, Callable[[Any], object]] = {}
converters: dict[str, Converter] = {}


def register_adapter(kind: type[_T], adapter: Callable[[_T], object], /) -> None:
    """Bind each parameter of exactly this type as what `adapter` returns for it."""
    adapters[kind] = adapter


def register_converter(name: str, converter: Converter, /) -> None:
    """Under `detect_types`, read each value of this type as what `converter` makes of its bytes."""
    converters[name.upper()] = converter


def adapt(value: Any, /) -> Any:
    """A parameter as it is to be bound."""
    kind = type(value)
    if adapter := adapters.get(kind) or sqlite3.adapters.get((kind, sqlite3.PrepareProtocol)):
        return adapter(value)
    return value if kind in _PLAIN else sqlite3.adapt(value, sqlite3.PrepareProtocol, value)


def find_converter(name: str) -> Converter | None:
    return converters.get(name.upper()) or sqlite3.converters.get(name.upper())
