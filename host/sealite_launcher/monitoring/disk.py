"""How much room the database has, as the host sees it.

Only the launcher can tell: inside Gramine the free space is made up, and every failed write has the
same error.
"""

import os
import resource
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

_MARGIN_BYTES = 1 << 20  # A failed commit gives back what it took, so some room always remains.
_CHECKPOINT_MAX_BYTES = 64 << 20


def is_full(directory: Path) -> bool:
    usage = shutil.disk_usage(directory)
    return usage.total > 0 and usage.free < _MARGIN_BYTES


def _upkeep_bytes(blocks_bytes: int, oblivious: bool) -> int:
    """The most by which a small statement can have to grow the data file.

    That is a shuffle, or else a checkpoint, which rewrites at most one node for every 64 blocks.
    """
    return blocks_bytes * 3 // 2 if oblivious else min(blocks_bytes // 32, _CHECKPOINT_MAX_BYTES)


class Disk:
    def __init__(self, data: Path) -> None:
        self.server_pid = 0
        """Until it is known: this process, whose limits the server inherits."""
        self._data = data
        self._failed_writes = 0
        self._problem: str | None = None

    def look(self, report: Mapping[str, int]) -> tuple[dict[str, int], str | None]:
        """The sizes, and what keeps the server from writing, given its latest report."""
        sizes: dict[str, int] = {}
        failed_writes = report.get("failed_writes", 0)
        failing = failed_writes != self._failed_writes
        self._failed_writes = failed_writes
        oblivious = "memory_bytes" not in report
        try:
            blocks_bytes = (self._data / "blocks").stat().st_size
            sizes["data_bytes"] = blocks_bytes + (self._data / "root").stat().st_size
            usage = shutil.disk_usage(self._data)
            if usage.total:  # Some file systems do not say.
                sizes["disk_free_bytes"] = usage.free
            # A write that needed more than any upkeep was one large statement's, and others fit.
            missed = max(report.get("failed_end", 0) - blocks_bytes, 0)
            growth = min(missed, _upkeep_bytes(blocks_bytes, oblivious)) + _MARGIN_BYTES
            wanted = blocks_bytes + growth
            if usage.total and usage.free < growth:
                self._problem = "the disk is full; free some space"
            elif 0 <= resource.prlimit(self.server_pid, resource.RLIMIT_FSIZE)[0] < wanted:
                self._problem = "the data file has reached the file-size limit; raise that"
            elif failing or self._problem:
                # A shuffle is too large to try, but no sort of an oblivious server is on the disk.
                self._try_writing(_MARGIN_BYTES if oblivious else growth)
                stuck = failing and oblivious
                self._problem = "a write has just failed; check the disk" if stuck else None
        except ProcessLookupError:  # These were the server's last words.
            pass
        except OSError as error:
            self._problem = f"the disk cannot be written ({error.strerror}); check it"
        return sizes, self._problem

    def _try_writing(self, size_bytes: int) -> None:
        """Finds what the free space does not show, such as a quota."""
        with tempfile.TemporaryFile(dir=self._data) as file:
            os.posix_fallocate(file.fileno(), 0, size_bytes)
