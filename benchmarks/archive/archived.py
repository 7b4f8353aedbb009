"""A development instance with an archive, and what it has put there."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness.instance import Instance, serving
from benchmarks.harness.measure import check, wait_until
from sealite.archive import Archive
from sealite_launcher.monitoring.status import read_status


class Stored(NamedTuple):
    objects: int
    size_bytes: int
    base_bytes: int


@dataclass(frozen=True)
class Archived(Instance):
    archive: Archive

    def settle(self) -> None:
        """Waits until it protects, and has put nothing from one report to the next."""
        last = self._next_report()

        def is_quiet() -> bool:
            nonlocal last
            earlier, last = last, self._next_report()
            check(not last["archive_failing"], f"the archive of {self.name} takes no writes")
            return last == earlier and bool(last["archive_protecting"])

        wait_until(is_quiet, f"the archive of {self.name} to protect it, and fall quiet")

    def stored(self) -> Stored:
        """By the bucket's own listing."""
        parts = [size for base in self.archive.bases() for size in base.parts.values()]
        segments = [size for sizes in self.archive.segments().values() for size in sizes.values()]
        return Stored(len(parts) + len(segments), sum(parts) + sum(segments), sum(parts))

    def _next_report(self) -> dict[str, int]:
        directory, now = self.profile.parent, time.time()
        wait_until(lambda: read_status(directory).reported_at > now, "the server's report")
        numbers = read_status(directory).numbers
        return {name: value for name, value in numbers.items() if name.startswith("archive_")}


@contextlib.contextmanager
def archiving(directory: Path, area: Any, *flags: str) -> Iterator[Archived]:
    """`area` is an `Area` of tests/support/s3.py."""
    with serving(directory, f"--archive={area.uri}", *flags, **area.environment()) as instance:
        yield Archived(**vars(instance), archive=area.archive())
