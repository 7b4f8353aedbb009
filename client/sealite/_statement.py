"""A prepared statement, and the `sqlite3` module's rules for binding to one."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from sealite import _messages, _values
from sealite._replies import Reply
from sealite.errors import ProgrammingError

Parameters = Sequence[Any] | Mapping[str, Any]

LEGACY_TRANSACTION_CONTROL = -1
"""The value of `autocommit` under which `isolation_level` decides when transactions begin."""

_FIRST_WORD = re.compile(r"(?:[\s;\ufeff]|--[^\n]*|/\*.*?(?:\*/|\Z))*+([a-zA-Z]*)", re.DOTALL)
_COMMENT = re.compile(r"--[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TO = re.compile(r"\bto\b", re.IGNORECASE)
_UNNAMED = "?"


def keyword_of(sql: str) -> str:
    """The first word, in capitals."""
    first = _FIRST_WORD.match(sql)
    return first[1].upper() if first else ""


def rolls_back(sql: str) -> bool:
    """Whether it ends the transaction, unlike ROLLBACK TO."""
    return keyword_of(sql) == "ROLLBACK" and not _TO.search(_COMMENT.sub(" ", sql))


@dataclass(frozen=True)
class Statement:
    name: bytes
    sql: str
    keyword: str
    readonly: bool
    has_columns: bool
    parameter_names: Sequence[str]

    @classmethod
    def described(cls, name: bytes, sql: str, reply: Reply) -> Self:
        # SQL that is only comments compiles to nothing, and may have no facts.
        facts = reply.statement_facts
        keyword = keyword_of(sql)
        readonly = facts[:1] != ["0"] and keyword != "CALL"
        return cls(name, sql, keyword, readonly, bool(reply.columns), facts[2:])

    @property
    def is_dml(self) -> bool:
        """Whether `sqlite3` would begin a transaction for it, and count its rows."""
        return self.keyword in ("INSERT", "UPDATE", "DELETE", "REPLACE")

    def may_commit(self, in_transaction: bool, opened_by_begin: bool) -> bool:
        if in_transaction:
            if self.keyword == "RELEASE":
                return not opened_by_begin
            # For most roles a CALL commits by itself, even inside a transaction.
            return self.keyword in ("COMMIT", "END", "CALL")
        return not self.readonly and self.keyword not in ("BEGIN", "EXPLAIN")

    def encode(self, parameters: Parameters) -> list[bytes | None]:
        if len(self.parameter_names) > _messages.MAX_PARAMETERS:
            raise ProgrammingError(f"at most {_messages.MAX_PARAMETERS} parameters can be bound")
        values = self._in_order(parameters)
        return [_values.encode(value, number) for number, value in enumerate(values, 1)]

    def _in_order(self, parameters: Parameters) -> Iterable[Any]:
        names = self.parameter_names
        if isinstance(parameters, Mapping):
            return (_look_up(parameters, name, number) for number, name in enumerate(names, 1))
        if not (hasattr(parameters, "__len__") and hasattr(parameters, "__getitem__")):
            raise ProgrammingError("parameters are of unsupported type")
        if len(parameters) != len(names):
            raise ProgrammingError(
                "Incorrect number of bindings supplied. The current statement uses "
                f"{len(names)}, and there are {len(parameters)} supplied."
            )
        return map(parameters.__getitem__, range(len(names)))


def _look_up(parameters: Mapping[str, Any], name: str, number: int) -> Any:
    if name == _UNNAMED:
        raise ProgrammingError(
            f"Binding {number} has no name, but you supplied a dictionary (which has only names)."
        )
    try:
        return parameters[name[1:]]
    except LookupError:
        message = f"You did not supply a value for binding parameter :{name[1:]}."
        raise ProgrammingError(message) from None
