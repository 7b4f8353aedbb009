"""The constraint by which the server records, in a table's definition, that a column is keyed."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from sealite._column_keys import MODE_BYTES
from sealite._names import NAME, fold, unquote

PHRASE = 'CONSTRAINT "sealite keyed column '

_CONSTRAINT = re.compile(
    rf' {PHRASE}(?P<label>(?:[^"]|"")*)" CHECK \(length\((?P<name>{NAME})\) > \d+ AND '
    r"(?P=name) < x'[0-9a-f]{16}' AND (?P=name) > x'(?P<header>0[12][0-9a-f]{14})'\)"
)


@dataclass(frozen=True)
class Keyed:
    """What a definition says of one column. Owners can write it, so it is only a claim."""

    name: str
    label: str
    header: bytes

    @property
    def mode(self) -> str:
        return next(mode for mode, byte in MODE_BYTES.items() if self.header.startswith(byte))


def keyed_in(definition: str) -> dict[bytes, Keyed]:
    """By each column's folded name."""
    columns = (
        Keyed(
            unquote(found["name"]),
            found["label"].replace('""', '"'),
            bytes.fromhex(found["header"]),
        )
        for found in _CONSTRAINT.finditer(definition)
    )
    return {fold(column.name): column for column in columns}


def without_constraints(definition: str, columns: Collection[bytes]) -> str:
    """The definition as it would be if these columns, by their folded names, were not keyed."""
    return _CONSTRAINT.sub(
        lambda found: "" if fold(unquote(found["name"])) in columns else found[0], definition
    )
