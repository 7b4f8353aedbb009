"""One database's objects: listing them, and fetching them verified."""

import collections
import itertools
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeVar

from sealite.archive._bucket import Bucket, Entry, ObjectError
from sealite.archive._objects import LAST_PART, MOST_BYTES, PART, Instance, Name, Object
from sealite.errors import ArchiveError

T = TypeVar("T")
Progress = Callable[[int, int], None]
"""Is told how many bytes are done, and of how many."""

_DOWNLOADS = 16
_AHEAD_BYTES = _DOWNLOADS * MOST_BYTES
_AHEAD_OBJECTS = 4 * _DOWNLOADS  # This bounds the memory even if a listing's sizes are false.


@dataclass
class Base:
    """The parts that the bucket lists, with their sizes."""

    instance: Instance
    number: int
    """Of the segment that goes on from it."""
    stored: datetime
    """When the store took its latest part, by the store's own clock."""
    parts: dict[Name, int] = field(default_factory=dict)

    @property
    def last(self) -> Name:
        return max(self.parts)

    @property
    def is_finished(self) -> bool:
        return self.last.kind == LAST_PART

    @property
    def size_bytes(self) -> int:
        return sum(self.parts.values())

    @property
    def next_segment(self) -> Name:
        return Name(self.instance, self.number)

    def needed(self) -> Iterator[Name]:
        """The parts that a finished base has, whether they are listed or not."""
        earlier = (self.last._replace(part=part, kind=PART) for part in range(self.last.part))
        return itertools.chain(earlier, [self.last])


Segments = dict[Instance, dict[int, int]]
"""The size of each by its instance and number, both in order."""


class Archive:
    def __init__(self, bucket: Bucket, database_id: bytes, without: Collection[bytes] = ()) -> None:
        """The instances whose ids are in `without` are passed over."""
        self.bucket = bucket
        self.database_id = database_id
        self._without = without
        self._folder = f"{database_id.hex()}/"

    def __str__(self) -> str:
        return f"the archive {self.bucket.location}{self._folder}"

    def bases(self) -> list[Base]:
        """Oldest first, and the unfinished too."""
        found: dict[Name, Base] = {}
        for name, entry in sorted(self._list("bases")):
            new = Base(name.instance, name.number, entry.stored)
            base = found.setdefault(new.next_segment, new)
            base.parts[name] = entry.size_bytes
            base.stored = max(base.stored, entry.stored)
        return list(found.values())

    def segments(self, start: Name | None = None) -> Segments:
        """From `start` on, with any other instance of its epoch that sorts after it."""
        after = None
        if start and start.number:
            after = self.path(start._replace(number=start.number - 1))
        elif start:
            after = self.path(start)[:-1]
        found: Segments = {}
        for name, entry in self._list("segments", after):
            found.setdefault(name.instance, {})[name.number] = entry.size_bytes
        for instance, sizes in found.items():
            found[instance] = {number: sizes[number] for number in sorted(sizes)}
        return dict(sorted(found.items()))

    def require_one_history(self, instances: Iterable[Instance]) -> None:
        for first, second in itertools.pairwise(sorted(set(instances))):
            if first.epoch == second.epoch:
                raise ArchiveError(
                    f"{self} holds two histories, so the counter was once turned back: epoch "
                    f"{first.epoch} has the instances {first.id.hex()} and {second.id.hex()}; see "
                    "`sealite archive list`, and leave one history out with --without"
                )

    def get(self, name: Name) -> Object:
        stored = self.bucket.get(self.path(name), MOST_BYTES)
        try:
            return Object.verify(self.database_id, name, stored)
        except ValueError as error:
            raise self.fault(name, str(error)) from None

    def try_get(self, name: Name) -> Object | ObjectError:
        try:
            return self.get(name)
        except ObjectError as error:
            return error

    def get_all(
        self, names: Iterable[Name], sizes: Mapping[int, int] | None = None
    ) -> Generator[Object | ObjectError, None, None]:
        """In order, while the next few are downloaded and verified. Close it to stop those.

        With the listed `sizes` of segments, by number, it gets further ahead among small ones.
        """
        listed = sizes or {}
        return _map_ahead(self.try_get, names, lambda name: listed.get(name.number, MOST_BYTES))

    def use_all(
        self, names: Iterable[Name], use: Callable[[Object], T]
    ) -> Generator[T, None, None]:
        """The results, in order. Each object is used at once, by the thread that has verified it.

        Calls that are under way outlast an error, and a closing.
        """
        return _map_ahead(lambda name: use(self.get(name)), names, lambda _: 0)

    def fault(self, name: Name, what: str) -> ObjectError:
        return self.bucket.fault(self.path(name), what)

    def path(self, name: Name) -> str:
        return f"{self._folder}{name}"

    def _list(self, folder: str, after: str | None = None) -> Iterator[tuple[Name, Entry]]:
        """Objects with other names are not Sealite's. Not every store lists in order."""
        entries = self.bucket.entries(self._folder + folder, after)
        named = ((Name.parse(entry.name.removeprefix(self._folder)), entry) for entry in entries)
        return (
            (name, entry) for name, entry in named if name and name.instance.id not in self._without
        )


def _map_ahead(
    function: Callable[[Name], T], names: Iterable[Name], size_of: Callable[[Name], int]
) -> Generator[T, None, None]:
    """`size_of` is the memory that a result will hold."""
    pool = ThreadPoolExecutor(_DOWNLOADS)
    waiting: collections.deque[tuple[Name, Future[T]]] = collections.deque()
    held_bytes = 0
    try:
        for name in names:
            waiting.append((name, pool.submit(function, name)))
            held_bytes += size_of(name)
            while held_bytes >= _AHEAD_BYTES or len(waiting) == _AHEAD_OBJECTS:
                held_bytes -= size_of(waiting[0][0])
                yield waiting.popleft()[1].result()
        while waiting:
            yield waiting.popleft()[1].result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
