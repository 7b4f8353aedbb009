"""The time from `sealite.connect`, with its attestation, to the first answer."""

import statistics
import time
from collections.abc import Iterator

from benchmarks.harness.instance import Instance, serving
from benchmarks.harness.measure import Figure, Options, check


def run(options: Options) -> Iterator[Figure]:
    count = options.scaled(50, least=3)
    with serving(options.scratch / "sealite") as instance:
        connect_ms(instance)
        samples = [
            statistics.median(connect_ms(instance) for _ in range(count))
            for _ in range(options.rounds)
        ]
    note = "simulated platform, with its collateral on disk"
    yield Figure("A connection, attestation included", "ms", samples, at_most=30, note=note)


def connect_ms(instance: Instance) -> float:
    start = time.perf_counter()
    with instance.connect() as db:
        check(db.execute("select 6 * 7").fetchall() == [(42,)], "the first answer is wrong")
        return 1000 * (time.perf_counter() - start)
