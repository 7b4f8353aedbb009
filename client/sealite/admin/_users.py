"""Roles and grants, from the words that people write to the bytes that the server stores."""

import contextlib
import re
from collections.abc import Iterable, Iterator

from sealite._names import fold
from sealite.connection import Connection, connect
from sealite.errors import ProgrammingError
from sealite.profile import Profile

_ROLE_NUMBERS = {
    "owner": 1,
    "read-write": 2,
    "read-only": 3,
    "grants": 4,
    "procedures": 5,
    "migrate": 8,
    "backup": 9,
}
ROLES = tuple(_ROLE_NUMBERS)
_PRIVILEGES = ("select", "insert", "update", "delete", "call")
_WRITES = ("insert", "update", "delete")
_RTREE_SUFFIXES = ("node", "parent", "rowid")
# With these in its definition, a full-text table has no shadow table of that suffix. SQLite goes by
# the name alone, and would take an ordinary table for one. FTS5 lets an option be cut short.
_DOES_WITHOUT = {
    "content": r"^(?!.*contentless_unindexed\W+1).*\bc(o|on|ont|onte|onten|ontent)?\s*=",
    "docsize": r"\b(col\w*\s*=\W*0|matchinfo\s*=|using\W+fts3)",
}
# FTS3 makes its table of statistics only once it needs one.
_STAT_COLUMNS = "(id integer primary key, value blob)"

_Grant = tuple[str, str, str]
"""A privilege, a table or a procedure, and a column. An empty name is all of them."""


def compile_rights(profile: Profile, role: str, grants: Iterable[str] = ()) -> bytes:
    """Each grant is `PRIVILEGE,...:TABLE[.COLUMN,...]`, `call:PROCEDURE` or `call:*`.

    Names are checked against the schema, so that a mistyped one is not a silent refusal later.
    """
    grants = list(grants)
    if role not in ROLES:
        raise ProgrammingError(f"{role!r} is not a role; use one of {', '.join(ROLES)}")
    if grants and role in ("owner", "migrate", "read-write"):
        raise ProgrammingError(f"the role {role} has every grant already")
    if grants and role == "backup":
        raise ProgrammingError("the role backup takes no grants; add another user for them")
    if not grants and role == "grants":
        raise ProgrammingError("the role grants needs at least one --grant")
    if not grants and role == "procedures":
        grants = ["call:*"]
    parsed: dict[_Grant, None] = {}
    if grants:
        with contextlib.closing(connect(profile, column_keys=False)) as db:
            parsed = dict.fromkeys(grant for text in grants for grant in _parse(db, text))
            parsed |= dict.fromkeys(_on_shadows(db, role, list(parsed)))
    if role == "procedures" and any(privilege != "call" for privilege, _, _ in parsed):
        raise ProgrammingError("the role procedures takes only grants of call")
    return bytes([_ROLE_NUMBERS[role]]) + b"".join(
        bytes([_PRIVILEGES.index(privilege) + 1]) + f"{name}\0{column}\0".encode()
        for privilege, name, column in parsed
    )


def _parse(db: Connection, text: str) -> Iterator[_Grant]:
    words, _, target = text.partition(":")
    privileges = [word.strip().lower() for word in words.split(",")]
    if not target or not set(privileges) <= set(_PRIVILEGES):
        raise ProgrammingError(
            f"the grant {text!r} is not PRIVILEGE:TABLE[.COLUMN,...] or call:PROCEDURE; the "
            f"privileges are {', '.join(_PRIVILEGES)}"
        )
    for privilege in privileges:
        if privilege == "call":
            yield "call", "" if target == "*" else target, ""
        else:
            yield from _on_table(privilege, *_resolve(db, target))


def _resolve(db: Connection, target: str) -> tuple[str, str, list[str]]:
    """The table's name and type, and the columns. Names may themselves have dots in them."""
    query = (
        "select name, type from pragma_table_list where schema = 'main' and name = ? collate nocase"
    )
    for end in (len(target), *(at for at, char in enumerate(target) if char == ".")):
        for table, kind in db.execute(query, (target[:end],)).fetchall():
            columns = target[end + 1 :].split(",") if end < len(target) else []
            query = "select 1 from pragma_table_xinfo(?) where name = ? collate nocase"
            for column in columns:
                if not (column and db.execute(query, (table, column)).fetchall()):
                    raise ProgrammingError(f"the table {table} has no column {column!r}")
            return table, kind, columns
    raise ProgrammingError(f"there is no table or view for the grant on {target!r}")


def _on_table(privilege: str, table: str, kind: str, columns: list[str]) -> Iterator[_Grant]:
    if columns and (privilege not in ("select", "update") or kind == "virtual"):
        raise ProgrammingError(f"{privilege} on {table} can be granted only on the whole table")
    yield from ((privilege, table, column) for column in columns or [""])


def _on_shadows(db: Connection, role: str, grants: list[_Grant]) -> Iterator[_Grant]:
    """A virtual table works through tables of its own, which SQLite lets no user write directly.

    Reading them shows the whole of it, so they are given to nobody who may not read that.
    """
    read = {fold(table) for privilege, table, _ in grants if privilege == "select"}
    written = {fold(table) for privilege, table, _ in grants if privilege in _WRITES}
    query = "select name from pragma_table_list where schema = 'main' and type = 'shadow'"
    tables = db.execute("select name, sql from sqlite_schema where type = 'table'").fetchall()
    definitions = {fold(name): sql.lower() for name, sql in tables}
    for (shadow,) in db.execute(query).fetchall():
        name, _, suffix = shadow.rpartition("_")
        table, suffix = fold(name), suffix.lower()
        if suffix in _DOES_WITHOUT and re.search(_DOES_WITHOUT[suffix], definitions[table], re.S):
            continue
        if suffix == "stat" and not definitions[fold(shadow)].endswith(_STAT_COLUMNS):
            continue
        if table in read:
            yield "select", shadow, ""
        elif role != "read-only":
            continue
        # An R*Tree compiles its writes at first use. The server lets that pass only for a user
        # who may write nothing.
        if table in written or (written and suffix in _RTREE_SUFFIXES):
            yield from ((privilege, shadow, "") for privilege in _WRITES)
