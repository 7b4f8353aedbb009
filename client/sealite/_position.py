"""The latest commit that this client has seen, kept in a file beside its profile.

The server refuses a client that has seen more than it has. That exposes what the counter cannot:
a counter that was itself turned back, together with the data.

1. The file is written only under its `flock`, and only with a later position than it has.
2. A client may be stopped while it holds that lock, so the others wait only briefly. They then
   leave a slip in a directory beside the file: an empty file whose name is the position.
3. The position is the latest of the file's and the slips'. A slip is removed only once the file or
   another slip has as much, so a reader looks at the slips first.
"""

import contextlib
import fcntl
import functools
import io
import logging
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from sealite import _fork
from sealite._files import PRIVATE
from sealite.errors import ConfigurationError

_LINE_BYTES = 128  # Always written whole and in place, so that a crash leaves one line or another.
_LINE = re.compile(r"([0-9a-f]{32}) (\d+:[0-9a-f]{32}:\d+)\s*")
_SLIP = re.compile(r"([0-9a-f]{32})-(\d+-[0-9a-f]{32}-\d+)")
_PATIENCE_S = 0.25
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.0001, 0.005

# What this process has seen and could not save.
_unsaved: dict[tuple[Path, bytes], str] = {}
_lock = _fork.Lock()


class PositionMemory:
    """A position is `EPOCH:INSTANCE:SEQUENCE`, or empty for none."""

    def __init__(self, file: Path, database_id: bytes) -> None:
        self.file = file
        self._slip_directory = Path(f"{file}.d")
        self._database_id = database_id.hex()
        self._key = (file, database_id)

    def recall(self) -> str:
        unsaved = _unsaved.get(self._key, "")
        try:
            slips = self._slips()
            try:
                with self._open(os.O_RDONLY) as file:
                    _take_lock(file, fcntl.LOCK_SH, patient=not slips)
                    return later(self._read(file), unsaved, *slips)
            except FileNotFoundError:  # Deleting the file is how a user accepts a loss.
                self._remove(slips)
                return unsaved
        except OSError as error:
            place = error.filename or self.file
            raise ConfigurationError(f"cannot read {place}: {error.strerror}") from None

    def note(self, position: str) -> None:
        """Never fails: the commit that it records has happened all the same."""
        with _lock:
            position = _unsaved[self._key] = later(_unsaved.get(self._key, ""), position)
        with contextlib.suppress(OSError, ConfigurationError):
            self._save(position)
            with _lock:
                if _unsaved.get(self._key) == position:
                    del _unsaved[self._key]

    def _save(self, position: str) -> None:
        slips = self._slips()
        position = later(position, *slips)
        with self._open(os.O_RDWR | os.O_CREAT) as file:
            # A slip shows that another client has waited in vain already.
            if _take_lock(file, fcntl.LOCK_EX, patient=not slips):
                line = f"{self._database_id} {later(self._read(file), position)}"
                os.pwrite(file.fileno(), f"{line.ljust(_LINE_BYTES - 1)}\n".encode(), 0)
            else:
                self._leave_slip(position)
                slips = [slip for slip in slips if _sequence(slip) < _sequence(position)]
        self._remove(slips)

    @contextlib.contextmanager
    def _open(self, flags: int) -> Iterator[io.FileIO]:
        with _fork.postponed(), io.FileIO(os.open(self.file, flags, PRIVATE)) as file:
            try:
                yield _fork.in_child(file, io.FileIO.close)
            finally:  # Closing would not do, if a child that was forked from C has a copy.
                if not file.closed:
                    fcntl.flock(file, fcntl.LOCK_UN)

    def _read(self, file: io.FileIO) -> str:
        # Without the lock a read could overlap a write, so it takes two that agree.
        earlier = None
        while (content := os.pread(file.fileno(), 2 * _LINE_BYTES, 0)) != earlier:
            earlier = content
        text = content.strip(b"\0").decode(errors="replace")
        match = _LINE.fullmatch(text)
        if text and not match:
            raise ConfigurationError(f"{self.file} is damaged; delete it to go on")
        return match[2] if match and match[1] == self._database_id else ""

    def _slips(self) -> list[str]:
        try:
            matches = map(_SLIP.fullmatch, os.listdir(self._slip_directory))  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            return []
        return [m[2].replace("-", ":") for m in matches if m and m[1] == self._database_id]

    def _slip(self, position: str) -> Path:
        return self._slip_directory / f"{self._database_id}-{position.replace(':', '-')}"

    def _leave_slip(self, position: str) -> None:
        try:
            self._slip_directory.mkdir(exist_ok=True)
            self._slip(position).touch(PRIVATE)
        except OSError as error:
            _warn_once(
                f"another client holds the lock of {self.file}, and {self._slip_directory} cannot "
                f"be written ({error.strerror}); until that client goes on or ends, only this "
                "process remembers its latest commit"
            )
            raise

    def _remove(self, slips: list[str]) -> None:
        for slip in slips:
            with contextlib.suppress(OSError):
                self._slip(slip).unlink()


def later(*positions: str) -> str:
    return max(positions, key=_sequence)


def _sequence(position: str) -> int:
    return int(position.rpartition(":")[2] or 0)


def _take_lock(file: io.FileIO, kind: int, patient: bool) -> bool:
    """`flock` cannot wait for a limited time, so this asks again and again."""
    deadline = time.monotonic() + (_PATIENCE_S if patient else 0)
    pause_s = _FIRST_PAUSE_S
    while True:
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(file, kind | fcntl.LOCK_NB)
            return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(pause_s)
        pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)


@functools.cache
def _warn_once(message: str) -> None:
    logging.getLogger("sealite").warning(message)
