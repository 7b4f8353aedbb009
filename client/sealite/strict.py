"""PEP 249 to the letter, in the three places where `sqlite3` departs from it."""

from collections.abc import Callable
from typing import Any, Self

from sealite._executor import Result
from sealite.adaptation import BINARY, DATETIME, NUMBER, STRING
from sealite.connection import Connection
from sealite.cursor import Cursor
from sealite.errors import ProgrammingError

# The first match decides, as it does for a column's affinity.
_TYPE_CODES: tuple[tuple[tuple[str, ...], object], ...] = (
    (("INT",), NUMBER),
    (("CHAR", "CLOB", "TEXT"), STRING),
    (("BLOB",), BINARY),
    (("DATE", "TIME"), DATETIME),
    (("REAL", "FLOA", "DOUB", "NUM", "DEC"), NUMBER),
)


class StrictCursor(Cursor):
    """Its description has type codes, and fetching without a result is an error."""

    def __next__(self) -> Any:
        self._check_usable()
        if self.description is None:
            raise ProgrammingError("there are no rows to fetch: the last statement was no query")
        return super().__next__()

    def _describe(self, result: Result) -> None:
        super()._describe(result)
        columns = zip(self.description or (), result.declared_types, strict=True)
        self.description = tuple(
            (name, _type_code(declared), None, None, None, None, None)
            for (name, *_), declared in columns
        )


class StrictConnection(Connection):
    """For `connect(..., factory=StrictConnection)`. Closing it twice is an error."""

    def cursor(self, factory: Callable[[Self], Cursor] = StrictCursor) -> Cursor:
        return super().cursor(factory)

    def close(self) -> None:
        self._check_open()
        super().close()


def _type_code(declared: str) -> object:
    matches = (code for parts, code in _TYPE_CODES if any(p in declared.upper() for p in parts))
    return next(matches, None)
