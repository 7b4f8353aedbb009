"""The extension and its peers: each one's time, as a multiple of its own plain SQLite's."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from benchmarks.embedded import table
from benchmarks.embedded.sides import Cache, Gramine, Peer, Sealite, Side, Step
from benchmarks.harness.measure import (
    Figure,
    Options,
    UnavailableError,
    check,
    check_same,
    interleave,
)

SMALL = Cache(total_mib=2, shared_mib=1)


@dataclass(frozen=True)
class Workload:
    name: str
    target: float
    cache: Cache
    untimed: str
    timed: str
    rows_found: int
    """The first column of its answer. One that writes answers with the table's digest."""
    writes: bool = False


def run(options: Options) -> Iterator[Figure]:
    here = options.scratch
    yield from _compare("Sealite", options, Sealite(here / "sealite"), Side(here / "plain"))
    for name, module in ("SQLCipher", "sqlcipher3"), ("Multiple Ciphers", "apsw"):
        keyed = Peer(here / "peer", module, encrypted=True)
        yield from _compare(name, options, keyed, Peer(here / "plain", module, encrypted=False))
    if not shutil.which("gramine-direct"):
        raise UnavailableError("Gramine's encrypted mount, since gramine-direct is not on PATH")
    mounts = Gramine(here / "peer", encrypted=True), Gramine(here / "plain", encrypted=False)
    yield from _compare("Gramine's mount", replace(options, scale=options.scale / 10), *mounts)


def workloads(options: Options, rows: int) -> list[Workload]:
    roomy_mib = max(4, rows * 256 // 10**6)
    in_sqlite, in_sealite = Cache(roomy_mib, 1), Cache(roomy_mib, roomy_mib - 2)
    hits, misses = options.scaled(500_000, least=100), options.scaled(200_000, least=100)
    cached, scattered = table.point_reads(rows, hits), table.point_reads(rows, misses)
    commits = table.commits(rows, options.scaled(2000, least=20))
    # A WAL grows for 1,000 commits, and until then each of its syncs costs twice as much.
    warm_up = table.commits(rows, options.scaled(1100, least=20))
    return [
        Workload("bulk load", 1.0, SMALL, table.CREATE, table.load(rows), rows, writes=True),
        Workload("reads that fit SQLite's cache", 1.05, in_sqlite, table.SCAN, cached, hits),
        Workload("reads that fit the shared cache", 1.05, in_sealite, table.SCAN, cached, hits),
        Workload("point reads, 2 MiB of cache", 2.0, SMALL, table.SCAN, scattered, misses),
        Workload("full scan, 2 MiB of cache", 2.0, SMALL, table.SCAN, table.SCAN, rows),
        Workload("one-row durable commits", 2.0, SMALL, warm_up, commits, rows, writes=True),
    ]


def _compare(contender: str, options: Options, ours: Side, plain: Side) -> Iterator[Figure]:
    rows = options.scaled(1_000_000, least=1000)
    is_sealite = isinstance(ours, Sealite)
    for workload in workloads(options, rows):
        if workload.cache.shared_mib > 1 and not is_sealite:  # No other has a shared cache.
            continue
        name = f"{contender}: {workload.name}"
        turns = interleave(options.rounds, *(partial(turn, s, workload) for s in (ours, plain)))
        for one, other in zip(*turns, strict=True):
            check_same(name, {contender: one.rows, "plain": other.rows})
            check(one.rows.startswith(f"{workload.rows_found}|"), f"{name} found {one.rows}")
        samples, baseline = ([step.took_ms for step in steps] for steps in turns)
        target = workload.target if is_sealite else None
        yield Figure(name, "ms", samples, baseline, at_most=target, note=f"{rows:,} rows")


def turn(side: Side, workload: Workload) -> Step:
    if workload.untimed == table.CREATE:
        side.reset()
    digest = (table.DIGEST,) * workload.writes
    steps = side.run(workload.cache, workload.untimed, workload.timed, *digest)
    side.check_encryption()
    return Step(steps[-1].rows, steps[1].took_ms)
