"""This checkout against another that has been built, such as the last release, side by side.

Each line gives this one's speed as a multiple of the other's: the rounds' geometric mean, and
two standard errors either way. Two servers of one build can differ by a tenth, so every two rounds
have a new pair, and the error is that between the pairs.
"""

import argparse
import contextlib
import math
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks.embedded import table
from benchmarks.embedded.sides import Sealite
from benchmarks.harness.etcd import etcd_counter
from benchmarks.harness.instance import Instance, serving
from benchmarks.harness.measure import Figure, Options, check_same, interleave
from benchmarks.harness.sysbench import READERS, WRITERS, Sysbench
from benchmarks.parts import connect, embedded, large, oblivious
from benchmarks.transactions import tatp, tpcb, tpcc


@contextlib.contextmanager
def _both(directory: Path, other: Path, *flags: str) -> Iterator[Sequence[Instance]]:
    directory.mkdir()
    server = str(other / "build/sealite-server")
    with (
        serving(directory / "ours", *flags) as ours,
        serving(directory / "other", *flags, SEALITE_SERVER=server) as theirs,
    ):
        yield ours, theirs
    shutil.rmtree(directory)


def _served(
    cases: Sequence[tuple[str, int]], flags: Sequence[str], options: Options, other: Path
) -> Iterator[Figure]:
    sysbench = Sysbench(options)
    with _both(options.scratch / "served", other, *flags) as sides:
        sysbench.prepare(*sides)
        for script, threads in cases:
            ours, theirs = sysbench.compare(script, threads, *sides)
            yield Figure(f"{script}, {threads} at once", "tps", ours, theirs)


def _etcd(options: Options, other: Path) -> Iterator[Figure]:
    with etcd_counter(options.scratch / "etcd") as uri:
        yield from _served(list(product(WRITERS, [8])), [f"--counter={uri}"], options, other)


def _jobs(options: Options, other: Path) -> Iterator[Figure]:
    rows = options.scaled(1_000_000, least=1000)
    lines = "".join(f"{n},customer {n % 977},{n * 0.37:.2f}\n" for n in range(rows // 5))

    def connect_ms(side: Instance) -> float:
        return statistics.median(connect.connect_ms(side) for _ in range(10))

    def copy_ms(side: Instance) -> float:
        side.sql("drop table if exists orders; create table orders(id integer, name, sum real)")
        start = time.perf_counter()
        side.sql(f"copy orders from stdin csv;\n{lines}\\.\n")
        return 1000 * (time.perf_counter() - start)

    def reads_ms(side: Instance) -> float:
        return large.reads_ms(side, rows, rows // 10)

    with _both(options.scratch / "jobs", other) as sides:
        for side in sides:
            side.sql(table.CREATE + table.load(rows))
        for name, job in ("connecting", connect_ms), ("COPY", copy_ms), ("point reads", reads_ms):
            ours, theirs = interleave(options.rounds, *(partial(job, side) for side in sides))
            yield Figure(name, "ms", theirs, ours)


def _tpc(options: Options, other: Path) -> Iterator[Figure]:
    for make in tpcb.suite, tatp.suite, tpcc.suite:
        with _both(options.scratch / "tpc", other) as sides:
            suite = make(options, options.scratch / "tpc")
            for side in sides:
                suite.load(side)
            for clients in 1, 8:
                arguments = f"--client={clients}", f"--time={options.seconds}"
                turns = (partial(suite.run, side, *arguments) for side in sides)
                ours, theirs = interleave(options.rounds, *turns)
                yield Figure(f"{suite.name}, {clients} at once", "tps", ours, theirs)


def _embedded(options: Options, other: Path) -> Iterator[Figure]:
    here = options.scratch
    sides = Sealite(here / "ours"), Sealite(here / "other", other / "build")
    for workload in embedded.workloads(options, options.scaled(1_000_000, least=1000)):
        turns = interleave(options.rounds, *(partial(embedded.turn, s, workload) for s in sides))
        check_same(workload.name, {"ours": turns[0][-1].rows, "other": turns[1][-1].rows})
        ours, theirs = ([1 / step.took_ms for step in steps] for steps in turns)
        yield Figure(workload.name, "1/ms", ours, theirs)


def _oblivious(options: Options, other: Path) -> Iterator[Figure]:
    rows = options.scaled(100_000, least=2000)
    with (
        _both(options.scratch / "oblivious", other, "--oblivious") as instances,
        contextlib.ExitStack() as stack,
    ):
        sides = [oblivious.Side(one, stack.enter_context(one.connect()), rows) for one in instances]
        for side in sides:
            side.db.executescript(table.CREATE + table.load(rows))
        for name, (statement, count) in oblivious.STATEMENTS.items():
            turns = interleave(options.rounds, *(partial(s.turn, statement, count) for s in sides))
            ours, theirs = ([1 / took_ms for took_ms, _ in side] for side in turns)
            yield Figure(name, "1/ms", ours, theirs)


_SYSBENCH = [(script, threads) for threads in (1, 8) for script in READERS + WRITERS]
PARTS: dict[str, Callable[[Options, Path], Iterator[Figure]]] = {
    "served": partial(_served, _SYSBENCH, []),
    "etcd": _etcd,
    "gramine": partial(_served, _SYSBENCH, ["--runtime=gramine-direct"]),
    "jobs": _jobs,
    "tpc": _tpc,
    "embedded": _embedded,
    "oblivious": _oblivious,
}


def _ratios(part: str, other: Path, pairs: int) -> dict[str, list[float]]:
    """For each figure, one ratio from each pair of servers."""
    ratios: dict[str, list[float]] = {}
    for _ in range(pairs):
        with tempfile.TemporaryDirectory(prefix="sealite-bench-", dir="/var/tmp") as scratch:
            options = Options(scale=1, rounds=2, seconds=1, scratch=Path(scratch))
            for figure in PARTS[part](options, other):
                ratios.setdefault(figure.name, []).append(statistics.geometric_mean(figure.results))
    return ratios


def _summary(ratios: Sequence[float]) -> str:
    logs = [math.log(ratio) for ratio in ratios]
    mean, error = statistics.mean(logs), 2 * statistics.stdev(logs) / math.sqrt(len(logs))
    return f"{math.exp(mean):.2f} ({math.exp(mean - error):.2f} to {math.exp(mean + error):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.against", description=__doc__)
    parser.add_argument("other", type=Path, help="the other checkout")
    parser.add_argument("--part", action="append", choices=PARTS, help="default: all")
    parser.add_argument("--rounds", type=int, default=12, help="turns for each side (default: 12)")
    arguments = parser.parse_args()
    if arguments.rounds < 4 or arguments.rounds % 2:
        parser.error("--rounds must be even, and at least 4")
    parts = [part for part in PARTS if part != "gramine" or shutil.which("gramine-direct")]
    for part in arguments.part or parts:
        for name, ratios in _ratios(part, arguments.other.resolve(), arguments.rounds // 2).items():
            print(f"{part}: {name}: {_summary(ratios)}", flush=True)


if __name__ == "__main__":
    main()
