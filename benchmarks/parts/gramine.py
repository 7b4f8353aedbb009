"""sysbench: the server's throughput under gramine-direct, as a multiple of its native one."""

import shutil
from collections.abc import Iterator

from benchmarks.harness.instance import serving
from benchmarks.harness.measure import Figure, Options, UnavailableError
from benchmarks.harness.sysbench import READERS, WRITERS, Sysbench


def run(options: Options) -> Iterator[Figure]:
    if not shutil.which("gramine-direct"):
        raise UnavailableError("gramine-direct is not on PATH")
    sysbench = Sysbench(options)
    with (
        serving(options.scratch / "gramine", runtime="gramine-direct") as direct,
        serving(options.scratch / "native") as native,
    ):
        sysbench.prepare(direct, native)
        for threads in 1, 8:
            for script in READERS + WRITERS:
                samples, baseline = sysbench.compare(script, threads, direct, native)
                name = f"{script}, {threads} thread{'s' * (threads > 1)}"
                yield Figure(name, "tps", samples, baseline, at_least=0.8)
