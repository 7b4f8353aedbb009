"""Making a data directory from a base and the segments after it.

1. An instance's segments are applied in order and without a gap.
2. They are applied only up to the state that the next instance opened, which must be among them.
   What came later was never anchored.
3. A commit's last link is the last of its writes. Later ones may reuse the blocks that it needs.
"""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from sealite.archive._bucket import ObjectError
from sealite.archive._contents import Archive, Base, Progress
from sealite.archive._directory import FILE_NAMES, DataFiles, State
from sealite.archive._objects import Instance, Name, Object
from sealite.errors import ArchiveError, ConfigurationError

Warn = Callable[[str], None]


@dataclass
class Position:
    """How far the files have come: the next segment, and the latest commit."""

    segment: Name
    log_records: int
    sequence: int
    digest: bytes
    time: datetime


@dataclass(frozen=True)
class Goal:
    """With neither, the latest state."""

    commit: int | None = None
    time: datetime | None = None

    def lies_before(self, found: Object) -> bool:
        """Whether a base, or the start of an instance, is too late for it."""
        if self.commit is not None:
            return found.sequence > self.commit
        return self.time is not None and found.time > self.time


def rebuild(
    archive: Archive,
    directory: Path,
    *,
    commit: int | None = None,
    time: datetime | None = None,
    progress: Progress | None = None,
    warn: Warn | None = None,
) -> State:
    """Fills an absent or empty directory with one commit, the last by a time, or the latest."""
    if directory.exists() and any(directory.iterdir()):
        raise ConfigurationError(f"{directory} is not empty; rebuild into a new directory")
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    replay = Replay(archive, directory, Goal(commit, time), progress, warn)
    try:
        position = replay.start()
        state = replay.apply_segments(position)
        with DataFiles(directory, position.log_records) as files:
            files.end_at(state)
            files.sync()
    except BaseException:
        remove_files(directory)
        raise
    return state


def remove_files(directory: Path) -> None:
    for name in FILE_NAMES:
        (directory / name).unlink(missing_ok=True)


class Replay:
    def __init__(
        self,
        archive: Archive,
        directory: Path,
        goal: Goal,
        progress: Progress | None,
        warn: Warn | None,
    ) -> None:
        self._archive = archive
        self._directory = directory
        self._goal = goal
        self._progress = progress
        self._warn = warn
        self._done_bytes = self._total_bytes = 0

    def start(self) -> Position:
        """Writes the newest base that is sound, and not past the goal."""
        faults: list[ObjectError] = []
        finished = [base for base in self._archive.bases() if base.is_finished]
        for base in reversed(finished):
            try:
                last = self._archive.get(base.last)
                if self._goal.lies_before(last):
                    continue
                position = self._write_base(base, last)
            except ObjectError as fault:
                faults.append(fault)
                continue
            if faults and self._warn:
                self._warn(f"{faults[0]}; an older base is used")
            return position
        if faults:
            raise ObjectError(f"{faults[0]}, and no older base can stand in")
        if finished:
            raise ArchiveError(f"{self._archive} begins after that; see `sealite archive list`")
        raise ArchiveError(
            f"{self._archive} has no whole base; check the URI and the database's id"
        )

    def apply_segments(self, position: Position) -> State:
        """Applies segments up to the goal, and moves `position` along. It does not sync."""
        listed = self._archive.segments(position.segment)
        instances = sorted({position.segment.instance, *listed})
        self._archive.require_one_history(instances)
        self._total_bytes = self._done_bytes + sum(sum(sizes.values()) for sizes in listed.values())
        with DataFiles(self._directory, position.log_records) as files:
            for instance, successor in zip(instances, [*instances[1:], None], strict=True):
                if not self._pass_instance(files, position, listed.get(instance, {}), successor):
                    break
            state = files.find(position.sequence, position.digest)
        if state is None:
            raise ObjectError(f"{self._directory} has lost what was written there")
        if self._goal.commit not in (None, state.sequence):
            raise ArchiveError(
                f"{self._archive} has no commit {self._goal.commit}; "
                f"the last before it is {state.sequence}"
            )
        self._count(self._total_bytes - self._done_bytes)
        return dataclasses.replace(state, time=position.time)

    def turn_to(self, files: DataFiles, position: Position, opening: Object, state: State) -> None:
        """Lays the files out as the next instance found them."""
        files.end_at(state)
        if state.root_slot != opening.root_slot:
            files.swap_slots()
        position.segment = opening.name._replace(number=1)
        position.sequence, position.digest = state.sequence, state.digest

    def _write_base(self, base: Base, last: Object) -> Position:
        self._done_bytes, self._total_bytes = 0, base.size_bytes
        remove_files(self._directory)
        with DataFiles(self._directory, last.log_records, os.O_RDWR | os.O_CREAT) as files:

            def write(part: Object) -> int:
                """A base has each block once, so its parts can come in any order."""
                if part.digest != last.digest:
                    raise self._archive.fault(part.name, "is of another checkpoint than its base")
                files.write_unordered([write[:3] for write in part.writes()])
                return part.size_bytes

            self._count(write(last))
            earlier = (name for name in base.needed() if name != last.name)
            with contextlib.closing(self._archive.use_all(earlier, write)) as sizes:
                for size_bytes in sizes:
                    self._count(size_bytes)
        return Position(base.next_segment, last.log_records, last.sequence, last.digest, last.time)

    def _pass_instance(
        self,
        files: DataFiles,
        position: Position,
        sizes: dict[int, int],
        successor: Instance | None,
    ) -> bool:
        """Whether to go on with the successor. Without one, it goes to the last of `sizes`."""
        instance, end = position.segment.instance, max(sizes, default=-1) + 1
        opening = self._archive.try_get(Name(successor, 0)) if successor else None
        stops = [self._goal.commit, opening.sequence if isinstance(opening, Object) else None]
        stop = min((sequence for sequence in stops if sequence is not None), default=None)
        names = (Name(instance, number) for number in range(position.segment.number, end))
        if not self._apply(files, position, names, sizes, stop) or opening is None:
            return False
        if isinstance(opening, ObjectError):
            if position.sequence == self._goal.commit:
                return False
            raise opening
        while position.sequence < opening.sequence and position.sequence != self._goal.commit:
            # A listing is no snapshot, and may lack the last segments. If not, this names the gap.
            if not self._apply(files, position, [position.segment], sizes, stop):
                return False
        if position.sequence == self._goal.commit:
            return False
        state = files.find(opening.sequence, opening.digest)
        if state is None:
            raise self._archive.fault(
                opening.name,
                f"goes on from a commit {opening.sequence} that the objects before it do not hold, "
                "so it is of another history",
            )
        self.turn_to(files, position, opening, state)
        return not self._goal.lies_before(opening)

    def _apply(
        self,
        files: DataFiles,
        position: Position,
        names: Iterable[Name],
        sizes: dict[int, int],
        stop: int | None,
    ) -> bool:
        """Up to the commit `stop`. False if what comes next is past the goal."""
        if stop is not None and position.sequence >= stop:
            return True
        with contextlib.closing(self._archive.get_all(names, sizes)) as segments:
            for segment in segments:
                if isinstance(segment, ObjectError):
                    raise segment
                if self._goal.time and segment.time > self._goal.time:
                    return False
                for write in segment.writes():
                    link = write.link
                    if link and stop is not None and link.sequence > stop:
                        return False
                    files.write(write.file, write.offset, write.data)
                    if link and not link.is_within_commit:
                        position.sequence, position.digest = link.sequence, link.digest
                        position.time = segment.time
                        if link.sequence == stop:
                            return True
                position.segment = segment.name._replace(number=segment.name.number + 1)
                self._count(segment.size_bytes)
        return True

    def _count(self, size_bytes: int) -> None:
        self._done_bytes += size_bytes
        if self._progress:
            self._progress(self._done_bytes, max(self._total_bytes, self._done_bytes))
