"""The `[parties]` table of a charter, for owners who distrust each other."""

import contextlib
import re
import sqlite3
from dataclasses import dataclass
from typing import Any, Self

from sealite._settings import Settings

FIELDS = ("schema", "procedures", "keeper_key_sha256")

_SCHEMA, _PROCEDURES, _KEEPER = 5, 6, 7
_KEY_BYTES = 32
_BLANKS = r"(?:\s|--[^\n]*|/\*.*?\*/)*"
_PARAMETER = r"\s*[a-z_]\w*\s+(?:integer|real|text|blob|any)\s*"
_HEAD = re.compile(
    rf"{_BLANKS}([a-z_]\w*)\s*\(((?:{_PARAMETER}(?:,{_PARAMETER})*)?)\s*\)\s*as\b(.*)",
    re.ASCII | re.IGNORECASE | re.DOTALL,
)
_VERB = re.compile(
    rf"{_BLANKS}(select|values|with|insert|replace|update|delete)\b", re.IGNORECASE | re.DOTALL
)


@dataclass(frozen=True)
class Parties:
    schema: tuple[str, ...]
    """Steps of SQL. Each runs once, so a later charter adds to them and changes none."""
    procedures: tuple[str, ...]
    keeper_key_sha256: bytes | None = None
    """Whoever gives the enclave etcd's credentials. No party may know them."""

    @classmethod
    def load(cls, settings: Settings) -> Self:
        keeper = "keeper_key_sha256"
        parties = cls(
            tuple(map(_normalized, settings.texts("schema"))),
            tuple(map(_normalized, settings.texts("procedures"))),
            settings.hex(keeper, _KEY_BYTES) if keeper in settings else None,
        )
        parties._rehearse(settings)
        return parties

    def document(self) -> dict[str, Any]:
        document: dict[str, Any] = {"schema": self.schema, "procedures": self.procedures}
        if self.keeper_key_sha256:
            document["keeper_key_sha256"] = self.keeper_key_sha256.hex()
        return document

    def records(self) -> list[tuple[int, bytes]]:
        records = [
            (tag, "".join(f"{text}\0" for text in texts).encode())
            for tag, texts in ((_SCHEMA, self.schema), (_PROCEDURES, self.procedures))
        ]
        return records + ([(_KEEPER, self.keeper_key_sha256)] if self.keeper_key_sha256 else [])

    def _rehearse(self, settings: Settings) -> None:
        """A mistake found in the enclave would take an upgrade by the parties to mend."""
        with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
            db.create_function("caller", 0, lambda: "")
            db.create_function("refuse", 1, lambda _: None)
            db.set_authorizer(_in_one_transaction)
            for number, step in enumerate(self.schema, start=1):
                try:
                    db.executescript(step)
                except (sqlite3.Error, ValueError) as error:
                    raise settings.error(f"schema[{number}]", f"fails: {error}") from None
            names: set[str] = set()
            for number, definition in enumerate(self.procedures, start=1):
                try:
                    _compile(db, definition, names)
                except (sqlite3.Error, ValueError) as error:
                    raise settings.error(f"procedures[{number}]", f"is wrong: {error}") from None


def _normalized(text: str) -> str:
    """So that each party gets the same measurement, whatever their editor does to line ends."""
    return text.replace("\r\n", "\n")


def _in_one_transaction(action: int, *_: str | None) -> int:
    refused = action in (sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_ATTACH)
    return sqlite3.SQLITE_DENY if refused else sqlite3.SQLITE_OK


def _compile(db: sqlite3.Connection, definition: str, names: set[str]) -> None:
    head = _HEAD.fullmatch(definition)
    if not head:
        raise ValueError("write `name(parameter TYPE, ...) AS statements`")
    if head[1].lower() in names:
        raise ValueError(f"{head[1]} is defined twice")
    names.add(head[1].lower())
    parameters = {parameter.split()[0]: None for parameter in head[2].split(",") if parameter}
    statements = [""]
    for piece in head[3].split(";"):
        statements[-1] += f"{piece};"
        if sqlite3.complete_statement(statements[-1]):
            statements.append("")
    statements = [sql for sql in statements if not re.fullmatch(f"{_BLANKS};?", sql, re.DOTALL)]
    if not statements or not all(_VERB.match(sql) for sql in statements):
        raise ValueError("its statements must be SELECT, INSERT, UPDATE or DELETE")
    for sql in statements:
        db.execute(f"EXPLAIN {sql}", parameters)
