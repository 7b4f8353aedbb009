"""sysbench: Sealite's throughput, as a multiple of PostgreSQL's."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness import modes
from benchmarks.harness.etcd import etcd_counter
from benchmarks.harness.instance import cache_mib, serving
from benchmarks.harness.measure import Figure, Options
from benchmarks.harness.postgres import postgres
from benchmarks.harness.sysbench import READERS, WRITERS, Sysbench

FILE_TARGETS = dict.fromkeys(READERS, 1.3) | dict.fromkeys(WRITERS, 1.0)
ETCD_TARGETS = dict.fromkeys(WRITERS, 0.6)


def run(options: Options) -> Iterator[Figure]:
    for threads in 1, 8:
        yield from _compare(options, threads, "file", FILE_TARGETS)
    with etcd_counter(options.scratch / "etcd") as uri:
        yield from _compare(options, 8, "etcd", ETCD_TARGETS, f"--counter={uri}")


def _compare(
    options: Options, threads: int, counter: str, targets: dict[str, float], *arguments: str
) -> Iterator[Figure]:
    sysbench = Sysbench(options)
    with (
        serving(options.scratch / f"sealite-{counter}-{threads}", *arguments) as ours,
        postgres(options.scratch / f"postgres-{counter}-{threads}", cache_mib(threads)) as theirs,
    ):
        sysbench.prepare(ours, theirs)
        sysbench.run_alike(modes.concurrent(ours), theirs)
        note = f"{sysbench.rows:,} rows; PostgreSQL {theirs.sql('show server_version').split()[0]}"
        for script, target in targets.items():
            name = f"{script}, {threads} thread{'s' * (threads > 1)}, {counter} counter"
            if script in WRITERS and threads > 1:
                turn = partial(sysbench.throughput, script, threads)
                figures = modes.compare(name, note, options.rounds, turn, ours, theirs)
                yield from modes.target_for_better(figures, target)
            else:
                samples, baseline = sysbench.compare(script, threads, ours, theirs)
                yield Figure(name, "tps", samples, baseline, at_least=target, note=note)
