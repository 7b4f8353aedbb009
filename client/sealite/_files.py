"""Writing small files so that a crash leaves the old content or the new."""

import errno
import os
import secrets
from pathlib import Path

PRIVATE = 0o600
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def sync(path: Path) -> None:
    """Make a file, or the names in a directory, durable."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def replace_file(path: Path, content: bytes, mode: int = 0o644, *, shared: bool = False) -> None:
    """Several clients may replace a `shared` file at once, so each has a draft of its own."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(8) if shared else 'new'}")
    draft.unlink(missing_ok=True)  # One left by a crash could have a wider mode.
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content)
        sync(draft)
    except OSError as error:
        draft.unlink(missing_ok=True)
        error.filename = error.filename or str(path)
        raise
    draft.replace(path)
    sync(path.parent)


def refresh_file(path: Path, content: bytes, mode: int = 0o644) -> None:
    """For a file that each start of a server writes. On a full disk it is overwritten in place."""
    try:
        replace_file(path, content, mode)
    except OSError as error:
        if error.errno not in NO_ROOM or not path.exists():
            raise
        with path.open("r+b") as file:
            file.write(content)
            file.truncate()
        sync(path)
