"""A data directory, as far as it can be read without a key. See docs/internals/file-format.md."""

import os
import struct
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Self

from nacl._sodium import ffi, lib  # type: ignore[import-not-found]

from sealite._files import sync
from sealite.errors import TamperError

FILE_NAMES = ("root", "blocks")
ROOT, BLOCKS = range(2)
LINK_BYTES = (16384, 4096)
"""By the file that holds the link."""

_LOG_RECORDS = 512  # A root's own figure is sealed, and this is what every release writes.
_HEADER = struct.Struct(">8s4xBBH16sQ32x")
_FLUSH_BYTES = 16 << 20
_IOV_MAX = 1024
_UNBORN, _WITHIN, _END = 1, 4, 8


@dataclass(frozen=True)
class State:
    """One that the files claim to hold. Only an enclave can verify it."""

    database_id: bytes
    sequence: int
    digest: bytes
    root_slot: int
    envelope: bytes = field(repr=False)
    """The key slots in its root."""
    ends_commit: bool
    """False if an earlier release wrote it, which did not mark the end of a commit."""
    time: datetime | None = None
    """When it was archived, by the host's clock."""


class Link(NamedTuple):
    is_root: bool
    flags: int
    database_id: bytes
    sequence: int
    digest: bytes
    envelope: bytes

    @classmethod
    def parse(cls, file: int, stored: bytes | memoryview) -> Self | None:
        """None unless the bytes are a whole link of the kind that `file` holds."""
        if len(stored) != LINK_BYTES[file]:
            return None
        magic, kind, flags, envelope_bytes, database_id, sequence = _HEADER.unpack_from(stored)
        if magic != b"SEALITE\0" or kind != file + 1 or digest(stored[:-32]) != stored[-32:]:
            return None
        envelope = bytes(stored[_HEADER.size :][:envelope_bytes])
        return cls(file == ROOT, flags, database_id, sequence, bytes(stored[-32:]), envelope)

    @property
    def is_within_commit(self) -> bool:
        return bool(self.flags & _WITHIN)


def digest(data: bytes | memoryview) -> bytes:
    """BLAKE2b. hashlib's is slower, and PyNaCl's public one would need a copy of the data."""
    result, none = ffi.new("unsigned char[32]"), ffi.NULL
    lib.crypto_generichash_blake2b_salt_personal(
        result, len(result), ffi.from_buffer(data), len(data), none, 0, none, none
    )
    return bytes(ffi.buffer(result))


def states(directory: Path) -> list[State]:
    """Those that may be adopted, oldest first.

    The last may never have been acknowledged. An earlier one may have lost blocks to later commits.
    """
    try:
        files = DataFiles(directory, _LOG_RECORDS, os.O_RDONLY)
    except OSError as error:
        message = f"{directory} is not a data directory: {error.filename}: {error.strerror}"
        raise TamperError(message) from None
    with files:
        return sorted(files.states(), key=lambda state: state.sequence)


class DataFiles:
    def __init__(self, directory: Path, log_records: int, flags: int = os.O_RDWR) -> None:
        self.directory = directory
        self.log_records = log_records
        self._descriptors: list[int] = []
        self._flusher = ThreadPoolExecutor(1)
        self._flush: Future[None] | None = None
        self._unflushed_bytes = self._allocated_bytes = 0
        self._lock = threading.Lock()
        try:
            for name in FILE_NAMES:
                self._descriptors.append(os.open(directory / name, flags, 0o600))
        except OSError:
            self.__exit__()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._flusher.shutdown()
            while self._descriptors:
                os.close(self._descriptors.pop())
            self._await_flush()

    def write_unordered(self, writes: Sequence[tuple[int, int, memoryview]]) -> None:
        """Of writes that do not overlap. Any thread may call it; once closed, it does nothing."""
        runs = _runs(writes)
        end = max((run.end for run in runs if run.file == BLOCKS), default=0)
        with self._lock:
            if not self._descriptors:
                return
            if end > self._allocated_bytes:  # Scattered writes cost less where there is no hole.
                self._allocate(BLOCKS, self._allocated_bytes, end)
                self._allocated_bytes = end
            for run in runs:
                self.write(run.file, run.offset, *run.pieces)

    def write(self, file: int, offset: int, *pieces: bytes | memoryview) -> None:
        size_bytes = sum(map(len, pieces))
        self._unflushed_bytes += size_bytes
        try:
            # The disk works while the download goes on, and the last sync has little left to do.
            if self._unflushed_bytes > _FLUSH_BYTES and (not self._flush or self._flush.done()):
                self._await_flush()
                self._flush = self._flusher.submit(os.fdatasync, self._descriptors[BLOCKS])
                self._unflushed_bytes = 0
            done = os.pwritev(self._descriptors[file], pieces, offset)
            while done < size_bytes:
                done += os.pwrite(self._descriptors[file], b"".join(pieces)[done:], offset + done)
        except OSError as error:
            error.filename = str(self.directory / FILE_NAMES[file])
            raise

    def sync(self) -> None:
        """A server counts on the room within its files, so holes are allocated first."""
        self._await_flush()
        for file, descriptor in enumerate(self._descriptors):
            least_bytes = 2 * LINK_BYTES[file] * (self.log_records if file == BLOCKS else 1)
            status = os.fstat(descriptor)
            size_bytes = max(status.st_size, least_bytes)
            if status.st_blocks * 512 < size_bytes or status.st_size < size_bytes:
                self._allocate(file, 0, size_bytes)
            os.fsync(descriptor)
        sync(self.directory)

    def states(self) -> Iterator[State]:
        for slot in (0, 1):
            root = link = self._link(ROOT, slot)
            if root is None or root.flags & _UNBORN:
                continue
            while link:
                if not link.is_within_commit:
                    yield _state(root, slot, link)
                link = self._record(root, slot, link.sequence + 1)

    def find(self, sequence: int, link_digest: bytes) -> State | None:
        for slot in (0, 1):
            if root := self._link(ROOT, slot):
                link = root if root.sequence == sequence else self._record(root, slot, sequence)
                if link and link.digest == link_digest:
                    return _state(root, slot, link)
        return None

    def end_at(self, state: State) -> None:
        """Blanks the links that came after `state`, and any that a crash left in their place."""
        for slot in (0, 1):
            root = self._link(ROOT, slot)
            if root and slot != state.root_slot and root.sequence >= state.sequence:
                self.write(ROOT, slot * LINK_BYTES[ROOT], bytes(LINK_BYTES[ROOT]))
        for address in range(2 * self.log_records):
            record = self._link(BLOCKS, address)
            if record and record.sequence > state.sequence:
                self.write(BLOCKS, address * LINK_BYTES[BLOCKS], bytes(LINK_BYTES[BLOCKS]))

    def swap_slots(self) -> None:
        """Each root takes its half of the log along."""
        for file, count in ((ROOT, 1), (BLOCKS, self.log_records)):
            size = count * LINK_BYTES[file]
            both = os.pread(self._descriptors[file], 2 * size, 0).ljust(2 * size, b"\0")
            self.write(file, 0, both[size:] + both[:size])

    def _allocate(self, file: int, start: int, end: int) -> None:
        try:
            os.posix_fallocate(self._descriptors[file], start, end - start)
        except OSError as error:
            error.filename = str(self.directory / FILE_NAMES[file])
            raise

    def _await_flush(self) -> None:
        """The kernel reports a failed write to one sync only."""
        flush, self._flush = self._flush, None
        if flush:
            flush.result()

    def _link(self, file: int, place: int) -> Link | None:
        size = LINK_BYTES[file]
        return Link.parse(file, os.pread(self._descriptors[file], size, place * size))

    def _record(self, root: Link, slot: int, sequence: int) -> Link | None:
        if not 0 < sequence - root.sequence <= self.log_records:
            return None
        link = self._link(BLOCKS, slot * self.log_records + sequence - root.sequence - 1)
        fits = link and (link.database_id, link.sequence) == (root.database_id, sequence)
        return link if fits else None


@dataclass
class _Run:
    file: int
    offset: int
    end: int
    pieces: list[memoryview] = field(default_factory=list)


def _runs(writes: Sequence[tuple[int, int, memoryview]]) -> list[_Run]:
    """Joins neighbours, so that each run takes one system call."""
    runs: list[_Run] = []
    for file, offset, data in sorted(writes, key=lambda write: write[:2]):
        last = runs[-1] if runs else None
        if not last or (last.file, last.end) != (file, offset) or len(last.pieces) == _IOV_MAX:
            runs.append(last := _Run(file, offset, offset))
        last.pieces.append(data)
        last.end += len(data)
    return runs


def _state(root: Link, slot: int, link: Link) -> State:
    ends_commit = link.is_root or bool(link.flags & _END)
    return State(link.database_id, link.sequence, link.digest, slot, root.envelope, ends_commit)
