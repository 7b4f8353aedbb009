"""TPC-B, as pgbench has it built in."""

from pathlib import Path

from benchmarks.harness.measure import Options
from benchmarks.transactions.suite import Suite

_HISTORY = "(select coalesce(sum(delta), 0) from pgbench_history)"
_CONDITIONS = {
    f"the {table} add up to the history": (
        f"select 1 where (select sum({table[0]}balance) from pgbench_{table}) != {_HISTORY}"
    )
    for table in ("accounts", "tellers", "branches")
}


def suite(options: Options, _directory: Path) -> Suite:
    branches = options.scaled(10)
    return Suite(
        "TPC-B",
        f"scale factor {branches}",
        lambda side: side.run("pgbench", "--initialize", f"--scale={branches}"),
        _CONDITIONS,
    )
