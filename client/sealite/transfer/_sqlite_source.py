"""Reading one snapshot of a SQLite file, while writing nothing to it or beside it."""

import contextlib
import shutil
import sqlite3
import struct
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from sealite.errors import DataError, Error, OperationalError
from sealite.transfer._target import Row

MAGIC = b"SQLite format 3\0"
_READ_VERSION_OFFSET = 19
_WAL_VERSION = b"\2"
_PARTS = ("", "-wal", "-journal")
_ENCODERS: dict[type, Callable[[Any], bytes | None]] = {
    type(None): lambda _: None,
    int: lambda value: struct.pack("!Bq", 1, value),
    float: lambda value: struct.pack("!Bd", 2, value),
    bytearray: b"\3".__add__,
    bytes: b"\4".__add__,
}


def encoded_rows(source: sqlite3.Connection, query: str) -> Iterator[Row]:
    """`source` gives text as a bytearray."""
    for row in source.execute(query):
        yield [_ENCODERS[type(value)](value) for value in row]


@contextlib.contextmanager
def open_snapshot(path: Path, name: str) -> Iterator[sqlite3.Connection]:
    """Text comes as a bytearray: it need not be valid, and must not pass for a blob."""
    try:
        with _open(path.resolve(), name) as db:
            yield db
    except Error:
        raise
    except sqlite3.Error as error:
        raise DataError(f"SQLite {sqlite3.sqlite_version} cannot read {name}: {error}") from None


@contextlib.contextmanager
def _open(path: Path, name: str) -> Iterator[sqlite3.Connection]:
    with path.open("rb") as file:
        file.seek(_READ_VERSION_OFFSET)
        in_wal_mode = file.read(1) == _WAL_VERSION
    has_wal, has_index = _part(path, "-wal").exists(), _part(path, "-shm").exists()

    if in_wal_mode and not (has_wal or _part(path, "-journal").exists()):
        # To take a lock, even a reader would create the WAL and its index.
        with _unchanged(path, name), contextlib.closing(_connect(path, "immutable=1")) as db:
            yield db
    elif (has_index if has_wal else not in_wal_mode) and (shared := _share(path)):
        with contextlib.closing(shared):
            yield shared
    else:
        # Recovery writes, so it gets a copy.
        with tempfile.TemporaryDirectory(prefix="sealite-import-") as directory:
            copy = Path(directory, "copy")
            with _unchanged(path, name):
                for suffix in _PARTS:
                    if _part(path, suffix).exists():
                        shutil.copyfile(_part(path, suffix), _part(copy, suffix))
            with contextlib.closing(_connect(copy, "mode=rw")) as db:
                yield db


def _share(path: Path) -> sqlite3.Connection | None:
    """Read under SQLite's locks, beside any other program. None if the file needs recovery."""
    try:
        return _connect(path, "mode=ro&readonly_shm=1")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN):
            raise
        return None


def _connect(path: Path, options: str) -> sqlite3.Connection:
    db = sqlite3.connect(f"{path.as_uri()}?{options}", uri=True, isolation_level=None)
    db.text_factory = bytearray
    try:
        db.executescript("BEGIN; SELECT count(*) FROM sqlite_master")
    except sqlite3.Error:
        db.close()
        raise
    return db


@contextlib.contextmanager
def _unchanged(path: Path, name: str) -> Iterator[None]:
    def stamps() -> list[tuple[int, int]]:
        parts = [_part(path, suffix) for suffix in _PARTS]
        return [(part.stat().st_size, part.stat().st_mtime_ns) for part in parts if part.exists()]

    before = stamps()
    yield
    if stamps() != before:
        raise OperationalError(
            f"a program used {name} while it was being read; close that program, and import again"
        )


def _part(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)
