"""The time of a rebuild, as a multiple of that of downloading the same objects."""

import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.archive.archived import archiving
from benchmarks.archive.throughput import THREADS
from benchmarks.harness.instance import serving
from benchmarks.harness.measure import Figure, Options, check, check_same, interleave
from benchmarks.harness.sysbench import Sysbench
from sealite.archive import Archive, Bucket, rebuild

_AT_MOST = 2
_DOWNLOADS = 16  # As many as a rebuild makes at once.
_ROWS_FOR_EACH_COMMIT = 250  # The segments then stay short of what makes a new base due.
_SUMMARY = "select count(*), sum(k), sum(id * unicode(c)), max(c) from sbtest1"


class _Watched(Bucket):
    """Notes the objects that are read."""

    def __init__(self, area: Any) -> None:
        super().__init__(area.location, area.credentials())
        self.sizes: dict[str, int] = {}

    def get(self, name: str, most_bytes: int) -> memoryview:
        content = super().get(name, most_bytes)
        self.sizes[name] = len(content)
        return content


def run(options: Options, store: Any) -> Iterator[Figure]:
    sysbench = Sysbench(replace(options, scale=10 * options.scale))
    directory, area = options.scratch / "rebuilt", store.area()
    with serving(directory) as side:  # The archive comes later, so that it starts with one base.
        sysbench.load(side)
    for name, commits in (
        ("a base", 0),
        ("a base and segments", sysbench.rows // _ROWS_FOR_EACH_COMMIT),
    ):
        with archiving(directory, area) as side:
            if commits:
                sysbench.run_events("oltp_write_only", THREADS, commits, side)
            side.settle()
            summary = side.sql(_SUMMARY)
        figure = _compare(options, f"A rebuild from {name}", area, directory / "data")
        check_opens(directory, area, summary)
        yield figure


def check_opens(directory: Path, area: Any, summary: str) -> None:
    """The server must take the files as they are. It would repair bad ones by itself."""
    with archiving(directory, area) as side:
        found = side.sql(_SUMMARY)
    check(not list(directory.glob("data.*")), "the server refused the rebuilt files")
    check_same("the rebuilt table", {"before": summary, "after": found})


def _compare(options: Options, name: str, area: Any, data: Path) -> Figure:
    """Leaves rebuilt files in `data`."""
    archive, watched = area.archive(), _Watched(area)
    _rebuild_s(Archive(watched, archive.database_id), data)
    sides = partial(_rebuild_s, archive, data), partial(_download_s, archive.bucket, watched.sizes)
    ours, theirs = interleave(options.rounds, *sides)
    note = f"{len(watched.sizes):,} objects, {sum(watched.sizes.values()) / 1e6:,.0f} MB"
    return Figure(name, "s", ours, theirs, at_most=_AT_MOST, note=f"against downloading {note}")


def _rebuild_s(archive: Archive, data: Path) -> float:
    shutil.rmtree(data)
    start = time.perf_counter()
    rebuild(archive, data)
    return time.perf_counter() - start


def _download_s(bucket: Bucket, sizes: dict[str, int]) -> float:
    """Nothing is listed, verified or written."""
    start = time.perf_counter()
    with ThreadPoolExecutor(_DOWNLOADS) as pool:
        found = list(pool.map(lambda name: len(bucket.get(name, sizes[name])), sizes))
    took = time.perf_counter() - start
    check_same("the objects' sizes", {"rebuilt": list(sizes.values()), "downloaded": found})
    return took
