"""The server at ten times the data: point reads, peak memory, and a restart after kill -9."""

import os
import signal
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.embedded import table
from benchmarks.harness.instance import SHARED_CACHE_MIB, Instance, serving
from benchmarks.harness.measure import Figure, Options, check, check_same, interleave


def run(options: Options) -> Iterator[Figure]:
    rows, reads = options.scaled(1_000_000, least=1000), options.scaled(200_000, least=100)
    directory = options.scratch / "large"
    note = f"{10 * rows:,} rows"
    with serving(directory) as large, serving(options.scratch / "small") as small:
        sides = (large, 10 * rows), (small, rows)
        for instance, size in sides:
            instance.sql(table.CREATE + table.load(size))
            expected = f"{size}|{sum(key % 1000 for key in range(1, size + 1))}"
            check_same("the scan", {"expected": expected, "found": instance.sql(table.SCAN)})
        turns = interleave(options.rounds, *(partial(reads_ms, *side, reads) for side in sides))
        name = "Point reads, against a tenth of the data"
        yield Figure(name, "ms", turns[0], turns[1], at_most=1.5, note=note)

        peak_mib = large.server_peak_mib
        yield Figure("Peak memory", "MiB", [peak_mib], at_most=SHARED_CACHE_MIB + 64, note=note)

    restarts = [_restart_ms(directory, 10 * rows, options) for _ in range(options.rounds)]
    for index, name in enumerate(("with its launcher", "from the server's own start")):
        samples = [restart[index] for restart in restarts]
        yield Figure(f"Restart after kill -9, {name}", "ms", samples, at_most=1000, note=note)


def reads_ms(instance: Instance, rows: int, reads: int) -> float:
    with instance.connect() as db:
        start = time.perf_counter()
        ((found, _),) = db.execute(table.point_reads(rows, reads)).fetchall()
        took_ms = 1000 * (time.perf_counter() - start)
    check(found == reads, f"{reads} point reads found {found} rows")
    return took_ms


def _restart_ms(directory: Path, rows: int, options: Options) -> tuple[float, float]:
    """The server dies with commits in its log, and amid a transaction that changes many rows."""
    with serving(directory) as victim, victim.connect() as db:
        db.executescript(table.commits(rows, options.scaled(1000, least=20)))
        committed = db.execute(table.SCAN).fetchall()
        db.execute("begin")
        db.execute("update t set k = k + 1 where id <= ?", [rows // 100])
        os.kill(victim.server_pid, signal.SIGKILL)
        victim.launcher.wait()
    launched = time.clock_gettime(time.CLOCK_BOOTTIME)
    with serving(directory) as instance, instance.connect() as db:
        db.execute("select k from t where id = 1").fetchall()
        answered = time.clock_gettime(time.CLOCK_BOOTTIME)
        recovered = db.execute(table.SCAN).fetchall()
        check_same("the table", {"before the kill": committed, "after it": recovered})
        return 1000 * (answered - launched), 1000 * (answered - _started(instance.server_pid))


def _started(pid: int) -> float:
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]
    return int(ticks) / os.sysconf("SC_CLK_TCK")
