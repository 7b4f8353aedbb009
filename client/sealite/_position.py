"""The latest commit that this client has seen, kept in a file beside its profile.

The server refuses a client that has seen more than it has. That exposes what the counter cannot:
a counter that was itself turned back, together with the data.
"""

import contextlib
import fcntl
import os
import re
import threading
from pathlib import Path

from sealite.errors import ConfigurationError

_LINE_BYTES = 128  # Always written whole and in place, so that a crash leaves one line or another.
_LINE = re.compile(r"([0-9a-f]{32}) (\d+:[0-9a-f]{32}:\d+)\s*")

# What this process has seen and could not save.
_unsaved: dict[tuple[Path, bytes], str] = {}
_lock = threading.Lock()


class PositionMemory:
    """A position is `EPOCH:INSTANCE:SEQUENCE`, or empty for none."""

    def __init__(self, file: Path, database_id: bytes) -> None:
        self.file = file
        self._database_id = database_id
        self._key = (file, database_id)

    def recall(self) -> str:
        with _lock:
            try:
                with self.file.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_SH)
                    saved = self._parse(file.read())
            except FileNotFoundError:
                saved = ""
            except OSError as error:
                raise ConfigurationError(f"cannot read {self.file}: {error.strerror}") from None
            return later(saved, _unsaved.get(self._key, ""))

    def note(self, position: str) -> None:
        """Never fails: the commit that it records has happened all the same."""
        with _lock, contextlib.suppress(OSError, ConfigurationError):
            _unsaved[self._key] = later(_unsaved.get(self._key, ""), position)
            with os.fdopen(os.open(self.file, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                latest = later(self._parse(file.read()), _unsaved[self._key])
                line = f"{self._database_id.hex()} {latest}".ljust(_LINE_BYTES - 1) + "\n"
                os.pwrite(file.fileno(), line.encode(), 0)
            _unsaved.pop(self._key, None)

    def _parse(self, content: bytes) -> str:
        text = content.strip(b"\0").decode(errors="replace")
        match = _LINE.fullmatch(text)
        if text and not match:
            raise ConfigurationError(f"{self.file} is damaged; delete it to go on")
        return match[2] if match and match[1] == self._database_id.hex() else ""


def later(one: str, other: str) -> str:
    return max(one, other, key=lambda position: int(position.rpartition(":")[2] or 0))
