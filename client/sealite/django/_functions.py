"""The SQL functions that Django writes in Python, and for which the server must call back."""

import contextlib
import re
from collections.abc import Callable
from operator import methodcaller
from typing import Any, Self

from django.db.backends.sqlite3 import _functions as django_functions

import sealite

_TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?\*/|('[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|[\w$]+|\S)""", re.DOTALL
)
# After these a name and a parenthesis are a table and its columns.
_BEFORE_TABLES = ("table", "view", "exists", "references", "into", "on", ".")


class _Recorder:
    """Stands for a connection while Django registers its functions."""

    def __init__(self) -> None:
        self.registrations: dict[str, Callable[[sealite.Connection], object]] = {}

    def create_function(self, name: str, *arguments: Any, **options: Any) -> None:
        if name != "SIGN":  # SQLite has had its own since 3.35.
            call = methodcaller("create_function", name, *arguments, **options)
            self.registrations[name.lower()] = call

    def create_aggregate(self, name: str, *arguments: Any) -> None:
        self.registrations[name.lower()] = methodcaller("create_aggregate", name, *arguments)

    def execute(self, sql: str) -> Self:
        """Django asks one question: whether SQLite has its mathematical functions."""
        return self

    def fetchone(self) -> tuple[bool]:
        return (True,)


_recorder = _Recorder()
django_functions.register(_recorder)
_REGISTRATIONS = _recorder.registrations


def register(connection: sealite.Connection) -> None:
    """This takes no round trip. A server too old to call back still serves all other queries."""
    with contextlib.suppress(sealite.NotSupportedError):
        for registration in _REGISTRATIONS.values():
            registration(connection)


def called_in(sql: str) -> str | None:
    """The first of Django's functions that this SQL calls."""
    tokens = ["", *(token.lower() for token in _TOKEN.findall(sql) if token), ""]
    for before, name, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        is_call = after == "(" and before not in _BEFORE_TABLES
        is_operator = name == "regexp" and before not in ("(", ",", "column", "add", "to")
        if name in _REGISTRATIONS and (is_call or is_operator):
            return str(name)
    return None
