"""TPC-B, TATP and TPC-C: throughput, as a multiple of the same server's on plain files."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import TOOLS
from benchmarks.harness.endpoint import check_same_rows
from benchmarks.harness.instance import Instance, cache_mib, serving
from benchmarks.harness.measure import Figure, Options, check, interleave
from benchmarks.transactions import tatp, tpcb, tpcc
from benchmarks.transactions.suite import Suite

# A query for all of each table, but for the columns that the clock fills.
_WHOLE_TABLES = """
    select printf('select %s from %s;', group_concat(c.name), t.name)
    from sqlite_schema t, pragma_table_info(t.name) c
    where t.type = 'table' and t.name not like 'sqlite%'
        and c.name not in ('mtime', 'h_time', 'o_entry_time', 'ol_delivery_time')
    group by t.name"""


def run(options: Options) -> Iterator[Figure]:
    for make in tpcb.suite, tatp.suite, tpcc.suite:
        directory = options.scratch / "suite"
        directory.mkdir()
        yield from _compare(make(options, directory), options, directory)
        shutil.rmtree(directory)


def _compare(suite: Suite, options: Options, directory: Path) -> Iterator[Figure]:
    for clients in 1, 8:
        baseline = {
            "SEALITE_SERVER": str(TOOLS / "plain-server"),
            "BENCH_CACHE_KIB": str(1024 * cache_mib(clients) // clients),
        }
        with (
            serving(directory / "sealed") as sealed,
            serving(directory / "plain", **baseline) as plain,
        ):
            if clients == 1:
                _prepare(suite, options, sealed, plain)
            arguments = f"--client={clients}", f"--time={options.seconds}"
            turns = (partial(suite.run, side, *arguments) for side in (sealed, plain))
            ours, theirs = interleave(options.rounds, *turns)
            for side in sealed, plain:
                suite.check_consistency(side)
        name = f"{suite.name}, {clients} client{'s' * (clients > 1)}"
        yield Figure(name, "tps", ours, theirs, at_least=0.85, note=suite.size)


def _prepare(suite: Suite, options: Options, sealed: Instance, plain: Instance) -> None:
    """Loads both sides, runs the same transactions on them, and compares what they hold."""
    settings = plain.sql("pragma journal_mode; pragma synchronous").split()
    check(settings == ["wal", "2"], f"the baseline is not a WAL with full syncs: {settings}")
    for side in sealed, plain:
        suite.load(side)
    check_same_rows(suite.probes, sealed, plain)  # Before any row holds the clock's time.
    for side in sealed, plain:
        suite.run(side, "--random-seed=1", f"--transactions={options.scaled(1000, least=200)}")
    check_same_rows(sealed.sql(_WHOLE_TABLES).splitlines(), sealed, plain)
