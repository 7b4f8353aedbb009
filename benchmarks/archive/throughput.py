"""sysbench with an archive, as a multiple of its throughput without one."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks.archive.archived import Archived, archiving
from benchmarks.harness.etcd import etcd_counter
from benchmarks.harness.instance import Instance, serving
from benchmarks.harness.link import relaying
from benchmarks.harness.measure import Figure, Options, check, interleave
from benchmarks.harness.sysbench import Sysbench

THREADS = 16
_WRITES_AT_LEAST, _READS_AT_LEAST = 0.6, 1
_ADDED_MS = 20


def run(options: Options, store: Any) -> Iterator[Figure]:
    sysbench, far_area = Sysbench(options), store.area()
    with relaying(store.port, _ADDED_MS * 1000 // 2) as relay:
        far_area.relay = relay
        with (
            serving(options.scratch / "unarchived") as plain,
            archiving(options.scratch / "near", store.area()) as near,
            archiving(options.scratch / "far", far_area) as far,
        ):
            sysbench.prepare(plain, near, far)
            near.settle()
            far.settle()
            yield _reads(sysbench, near, plain)

            writers = _Writer(sysbench, near), _Writer(sysbench, far)
            relay.round_trip_ms()
            baseline, *samples = interleave(
                options.rounds, partial(_tps, sysbench, plain), *(one.turn for one in writers)
            )
            added_ms = relay.round_trip_ms()
            check(added_ms >= _ADDED_MS, f"the relay added only {added_ms} ms")

            name, size = f"oltp_write_only, {THREADS} threads", f"{sysbench.rows:,} rows"
            yield Figure(name, "tps", samples[0], baseline, at_least=_WRITES_AT_LEAST, note=size)
            yield from writers[0].figures("")
            note = f"{size}; {added_ms:.1f} ms were added"
            yield Figure(f"{name}, {_ADDED_MS} ms away", "tps", samples[1], baseline, note=note)
            yield from writers[1].figures(f", {_ADDED_MS} ms away")


def run_on_etcd(options: Options, store: Any) -> Iterator[Figure]:
    """With the counter that a failover needs. Each side has three members of its own."""
    sysbench, here = Sysbench(options), options.scratch
    with (
        etcd_counter(here / "etcd-unarchived") as one,
        etcd_counter(here / "etcd-archived") as other,
        serving(here / "unarchived-on-etcd", f"--counter={one}") as plain,
        archiving(here / "near-on-etcd", store.area(), f"--counter={other}") as near,
    ):
        sysbench.prepare(plain, near)
        near.settle()
        writer = _Writer(sysbench, near)
        baseline, samples = interleave(options.rounds, partial(_tps, sysbench, plain), writer.turn)
        name, size = f"oltp_write_only, {THREADS} threads, etcd", f"{sysbench.rows:,} rows"
        yield Figure(name, "tps", samples, baseline, at_least=_WRITES_AT_LEAST, note=size)
        yield from writer.figures(", etcd")


def _reads(sysbench: Sysbench, archived: Archived, plain: Instance) -> Figure:
    before = archived.stored()
    ours, theirs = sysbench.compare("oltp_read_only", THREADS, archived, plain)
    note = f"{sysbench.rows:,} rows; {archived.stored().objects - before.objects} PUTs"
    name = f"oltp_read_only, {THREADS} threads"
    return Figure(name, "tps", ours, theirs, at_least=_READS_AT_LEAST, note=note)


def _tps(sysbench: Sysbench, side: Instance) -> float:
    return sysbench.throughput("oltp_write_only", THREADS, side).tps


class _Writer:
    """One side's turns, and what each of them put for a commit."""

    def __init__(self, sysbench: Sysbench, side: Archived) -> None:
        self._sysbench = sysbench
        self._side = side
        self._before = side.stored()
        self._puts: list[float] = []
        self._kib: list[float] = []
        self._base_kib: list[float] = []

    def turn(self) -> float:
        done = self._sysbench.throughput("oltp_write_only", THREADS, self._side)
        self._side.settle()  # Or its last base would slow the next side's turn.
        before, after = self._before, self._side.stored()
        check(after.objects > before.objects, f"{self._side.name} has archived nothing")
        self._puts.append((after.objects - before.objects) / done.committed)
        self._kib.append((after.size_bytes - before.size_bytes) / 1024 / done.committed)
        self._base_kib.append((after.base_bytes - before.base_bytes) / 1024 / done.committed)
        self._before = after
        return done.tps

    def figures(self, where: str) -> Iterator[Figure]:
        yield Figure(f"PUTs for each commit{where}", "PUTs", self._puts)
        yield Figure(f"Bytes for each commit{where}", "KiB", self._kib)
        yield Figure(f"Of which in bases{where}", "KiB", self._base_kib)
