"""A row whose values can be reached by column name."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sealite.cursor import Cursor


class Row(Sequence[Any]):
    """The counterpart of `sqlite3.Row`, which accepts only that module's cursors."""

    __slots__ = ("_description", "_values")

    def __init__(self, cursor: "Cursor", values: tuple[Any, ...], /) -> None:
        if not hasattr(cursor, "description"):
            raise TypeError(f"a row needs a cursor, not {type(cursor).__name__}")
        self._description = cursor.description or ()
        self._values = values

    def keys(self) -> list[str]:
        return [column[0] for column in self._description]

    def __getitem__(self, key: int | slice | str) -> Any:
        if not isinstance(key, str):
            try:
                return self._values[key]
            except TypeError:
                raise IndexError("Index must be int or string") from None
        for (name, *_), value in zip(self._description, self._values, strict=True):
            if name == key or (name.isascii() and key.isascii() and name.lower() == key.lower()):
                return value
        raise IndexError("No item with that key")

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Row):
            return NotImplemented
        return (self._description, self._values) == (other._description, other._values)

    def __hash__(self) -> int:
        return hash((self._description, self._values))

    def __repr__(self) -> str:
        pairs = zip(self.keys(), self._values, strict=True)
        return f"Row({', '.join(f'{name}={value!r}' for name, value in pairs)})"
