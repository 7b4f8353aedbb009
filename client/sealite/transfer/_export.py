"""The database as a plain SQLite file."""

import contextlib
import errno
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from sealite._files import PRIVATE, sync
from sealite.admin import Admin, Progress
from sealite.errors import OperationalError
from sealite.profile import Profile

_NO_HARD_LINKS = (errno.EPERM, errno.EOPNOTSUPP)


def export_file(
    profile: Profile | str | os.PathLike[str],
    path: str | os.PathLike[str],
    *,
    force: bool = False,
    on_progress: Progress | None = None,
) -> None:
    """Write one snapshot to a file that only its owner can read. It appears whole or not at all."""
    target = Path(path)
    if target.is_symlink() and target.is_file():
        target = target.resolve()
    _check_target(target, force)
    with _exported(profile, target.parent, on_progress) as draft:
        sync(draft)
        _check_target(target, force)
        if force:
            draft.replace(target)
        else:
            _rename_unless_taken(draft, target)
    sync(target.parent)


def export_stream(
    profile: Profile | str | os.PathLike[str],
    stream: BinaryIO,
    *,
    on_progress: Progress | None = None,
) -> None:
    """Write one snapshot to a stream, by way of the temporary directory."""
    with _exported(profile, None, on_progress) as draft, draft.open("rb") as file:
        draft.unlink()
        shutil.copyfileobj(file, stream)
    stream.flush()


def _download(
    profile: Profile | str | os.PathLike[str], file: BinaryIO, on_progress: Progress | None
) -> None:
    with Admin(profile) as admin:
        admin.export(file.write, on_progress)


@contextlib.contextmanager
def _exported(
    profile: Profile | str | os.PathLike[str], parent: Path | None, on_progress: Progress | None
) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=".sealite-export-", dir=parent) as directory:
        snapshot, draft = Path(directory, "snapshot"), Path(directory, "draft")
        for path in snapshot, draft:
            path.touch(PRIVATE)
        with snapshot.open("wb") as file:
            _download(profile, file, on_progress)
        _rebuild(snapshot, draft)
        snapshot.unlink()
        yield draft


def _rebuild(snapshot: Path, draft: Path) -> None:
    """Leave behind what was deleted. Unlike a VACUUM in place, this keeps every rowid."""
    try:
        with contextlib.closing(sqlite3.connect(snapshot.absolute().as_uri(), uri=True)) as db:
            # A CHECK may name the server's functions. VACUUM needs the names, and calls neither.
            db.create_function("caller", 0, lambda: None)
            db.create_function("refuse", 1, lambda _: None)
            db.execute("VACUUM INTO ?", (draft.absolute().as_uri(),))
    except sqlite3.Error as error:
        raise OperationalError(
            f"SQLite {sqlite3.sqlite_version} cannot write the export "
            f"in {draft.parent.parent}: {error}"
        ) from None


def _check_target(target: Path, force: bool) -> None:
    if not target.parent.is_dir():
        raise OperationalError(f"cannot write {target}: there is no directory {target.parent}")
    if not os.access(target.parent, os.W_OK):
        raise OperationalError(f"cannot write {target}: its directory is not writable")
    if target.exists() and not target.is_file():
        raise OperationalError(f"{target} is not a regular file; name one, or - for a pipe")
    if target.exists() and not force:
        raise OperationalError(f"{target} exists; choose another name, or pass --force")
    for leftover in Path(f"{target}-wal"), Path(f"{target}-journal"):
        if leftover.exists():
            raise OperationalError(
                f"SQLite would apply {leftover} to the export and damage it; "
                "close the program that uses it, delete it, or choose another name"
            )


def _rename_unless_taken(draft: Path, target: Path) -> None:
    try:
        target.hardlink_to(draft)
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        draft.replace(target)
