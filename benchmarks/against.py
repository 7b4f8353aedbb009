"""This checkout against another that has been built, such as the last release, side by side.

Each line gives this one's speed as a multiple of the other's: the median, and the rounds' range.
"""

import argparse
import contextlib
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from benchmarks.embedded import table
from benchmarks.embedded.sides import Sealite
from benchmarks.harness.instance import Instance, serving
from benchmarks.harness.measure import Figure, Options, check_same, interleave
from benchmarks.harness.sysbench import READERS, WRITERS, Sysbench
from benchmarks.parts import embedded, oblivious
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


def _served(options: Options, other: Path) -> Iterator[Figure]:
    sysbench = Sysbench(options)
    with _both(options.scratch / "served", other) as sides:
        sysbench.prepare(*sides)
        for threads in 1, 8:
            for script in READERS + WRITERS:
                ours, theirs = sysbench.compare(script, threads, *sides)
                yield Figure(f"{script}, {threads} at once", "tps", ours, theirs)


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
        yield Figure(f"embedded {workload.name}", "1/ms", ours, theirs)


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
            yield Figure(f"oblivious: {name}", "1/ms", ours, theirs)


PARTS = {"served": _served, "tpc": _tpc, "embedded": _embedded, "oblivious": _oblivious}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.against", description=__doc__)
    parser.add_argument("other", type=Path, help="the other checkout")
    parser.add_argument("--part", action="append", choices=PARTS, help="default: all")
    parser.add_argument("--rounds", type=int, default=8, help="turns for each side (default: 8)")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="sealite-bench-", dir="/var/tmp") as scratch:
        options = Options(scale=1, rounds=arguments.rounds, seconds=1, scratch=Path(scratch))
        for part in arguments.part or PARTS:
            for figure in PARTS[part](options, arguments.other.resolve()):
                low, high = min(figure.results), max(figure.results)
                print(f"{figure.name}: {figure.result:.2f} ({low:.2f} to {high:.2f})", flush=True)


if __name__ == "__main__":
    main()
