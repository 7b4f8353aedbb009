"""Comparing a profile's pins with the database, and bringing them up to date."""

import contextlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sealite._column_keys import check_keys, header_of
from sealite._keyed_schema import keyed_in
from sealite._names import fold
from sealite._pins import ColumnPin, TablePin, digest_of, pin_of, with_pin
from sealite.admin._column_names import ColumnName
from sealite.admin._obstacles import obstacles
from sealite.admin._protection import key_file, warn
from sealite.admin._replica import Replica
from sealite.admin._schema import Schema
from sealite.errors import ConfigurationError, LockedError, ProgrammingError
from sealite.profile import Profile, as_profile

CODE_BYTES = 16


@dataclass(frozen=True)
class KeyedColumn:
    name: ColumnName
    mode: str
    label: str
    state: str
    """`pinned` if the profile opens it. Else `no key`, `wrong key`, `table changed`, or `not keyed`
    for one that the profile pins and the database does not have."""


@dataclass(frozen=True)
class ChangedTable:
    """A pinned table whose definition is now another."""

    old: TablePin
    new: TablePin
    """What accepting would pin. The definition is empty if the table is gone."""
    lost: tuple[str, ...]
    """The pinned columns whose keys fit no column of the new definition."""

    @property
    def code(self) -> bytes:
        """Names this very definition, for `accept_definition`."""
        return digest_of(f"{self.old.name}\0{self.new.definition}")[:CODE_BYTES]


def keyed_columns(profile: Profile | str | os.PathLike[str]) -> list[KeyedColumn]:
    """It warns of whatever has been defined since `protect` that would work on ciphertext."""
    profile = as_profile(profile)
    found: dict[tuple[bytes, bytes], KeyedColumn] = {}
    with Schema(profile) as schema:
        for entry in schema.tables.values():
            table = pin_of(profile.pins, entry.name)
            for keyed in keyed_in(entry.sql).values():
                name = ColumnName(entry.name, keyed.name)
                state = _state(table, entry.sql, keyed.name, keyed.header)
                found[name.folded] = KeyedColumn(name, keyed.mode, keyed.label, state)
        for obstacle in _obstacles(schema, [entry.name for entry in schema.tables.values()]):
            warn(obstacle)
    for table in profile.pins:
        for pin in table.columns:
            name = ColumnName(table.name, pin.name)
            found.setdefault(name.folded, KeyedColumn(name, pin.mode, pin.label, "not keyed"))
    return list(found.values())


def changed_tables(profile: Profile | str | os.PathLike[str]) -> list[ChangedTable]:
    profile = as_profile(profile)
    with Schema(profile) as schema:
        return [
            _carried_over(pin, schema.definition(pin.name))
            for pin in profile.pins
            if pin.definition != schema.definition(pin.name)
        ]


def accept_definition(profile_file: str | os.PathLike[str], code: bytes) -> ChangedTable:
    """Pin the definition that `changed_tables` has shown with this code, and no other."""
    profile = Profile.load(profile_file)
    for change in changed_tables(profile):
        if change.code == code:
            with Schema(profile) as schema:
                if found := _obstacles(schema, [change.new.name]):
                    raise ProgrammingError("\n  ".join(["nothing was accepted, because:", *found]))
            replace(profile, pins=with_pin(profile.pins, change.new)).save(profile_file)
            return change
    raise ProgrammingError(
        f"no pinned table has a new definition with the code {code.hex()}; it is accepted already, "
        "or has changed again, so run `sealite column pin` to see"
    )


def copy_pins(
    profile_file: str | os.PathLike[str],
    source: Profile | str | os.PathLike[str],
    keys: Iterable[str | os.PathLike[str]] = (),
) -> list[ColumnName]:
    """Take from a key holder's profile the pins that `keys`, or this profile's own keys, open.

    It asks the server nothing, and takes nothing else from `source`. Returns those columns.
    """
    profile, theirs = Profile.load(profile_file), as_profile(source).pins
    if not theirs:
        raise ConfigurationError("the other profile pins no column; ask for a newer copy")
    given = [key_file(key) for key in keys]
    own = [pin.key for table in profile.pins for pin in table.columns if _header(pin)]
    pins, copied, used = profile.pins, list[ColumnName](), set[Path]()
    for table in theirs:
        mine = pin_of(pins, table.name)
        offers = [replace(pin, key=key) for pin in table.columns for key in (*given, *own)]
        keyed = keyed_in(table.definition)
        fitting = [pin for pin in offers if fold(pin.name) in keyed]
        fitting = [pin for pin in fitting if keyed[fold(pin.name)].header == header_of(pin)]
        if fitting:
            new = _fitted(table.name, table.definition, [*fitting, *(mine.columns if mine else ())])
            pins = with_pin(pins, new)
            copied += (ColumnName(new.name, pin.name) for pin in new.columns)
            used |= {pin.key for pin in fitting}
    if unused := [str(key) for key in given if key not in used]:
        raise LockedError(
            f"no column that the other profile pins is under {' or '.join(unused)}; ask its user "
            "for the right key"
        )
    if not copied:
        raise LockedError("the profile has no key for any of those columns; add --key FILE")
    replace(profile, pins=pins).save(profile_file)
    return copied


def _obstacles(schema: Schema, tables: Iterable[str]) -> list[str]:
    headers = {
        ColumnName(table, keyed.name): keyed.header
        for table in tables
        for keyed in keyed_in(schema.definition(table)).values()
    }
    if not headers:
        return []
    with contextlib.closing(Replica(schema.objects)) as replica:
        return obstacles(replica, headers)


def _state(table: TablePin | None, definition: str, column: str, header: bytes) -> str:
    pin = table and table.column(column)
    if not (table and pin and pin.key.exists()):
        return "no key"
    if _header(pin) != header:
        return "wrong key"
    return "pinned" if table.definition == definition else "table changed"


def _carried_over(old: TablePin, definition: str) -> ChangedTable:
    if definition:
        check_keys([old])  # Or a mislaid key would pass for a column that is no longer keyed.
    new = _fitted(old.name, definition, old.columns)
    kept = {(pin.key, pin.mode, pin.label) for pin in new.columns}
    plain = [pin for pin in old.columns if not new.column(pin.name)]
    # A column whose cipher goes on under a new name has been renamed.
    renamed = any(not old.column(pin.name) for pin in new.columns)
    lost = (pin for pin in plain if not (renamed and (pin.key, pin.mode, pin.label) in kept))
    return ChangedTable(old, new, tuple(pin.name for pin in lost))


def _fitted(table: str, definition: str, offers: Sequence[ColumnPin]) -> TablePin:
    """Each keyed column gets the first of the offers whose key, mode and label give its header."""
    by_header = {_header(pin): pin for pin in reversed(offers)}
    columns = (
        replace(by_header[keyed.header], name=keyed.name)
        for keyed in keyed_in(definition).values()
        if keyed.header in by_header
    )
    return TablePin(table, definition, tuple(columns))


def _header(pin: ColumnPin) -> bytes | None:
    try:
        return header_of(pin)
    except LockedError:
        return None
