"""TPC-B, as pgbench has it built in."""

from functools import partial
from pathlib import Path

from benchmarks.harness.endpoint import Endpoint
from benchmarks.harness.measure import Options
from benchmarks.transactions.suite import Suite

_HISTORY = "(select coalesce(sum(delta), 0) from pgbench_history)"
_CONDITIONS = {
    f"the {table} add up to the history": (
        f"select 1 where (select sum({table[0]}balance) from pgbench_{table}) != {_HISTORY}"
    )
    for table in ("accounts", "tellers", "branches")
}
_BRANCHES = 10

CHANGED_ROWS = (
    "select aid, abalance from pgbench_accounts where abalance != 0 order by aid",
    "select tid, tbalance from pgbench_tellers order by tid",
    "select bid, bbalance from pgbench_branches order by bid",
    "select aid, tid, bid, delta from pgbench_history order by 1, 2, 3, 4",
)


def suite(options: Options, _directory: Path) -> Suite:
    size = f"scale factor {options.scaled(_BRANCHES)}"
    return Suite("TPC-B", size, partial(load, options), _CONDITIONS)


def load(options: Options, side: Endpoint) -> None:
    side.run("pgbench", "--initialize", f"--scale={options.scaled(_BRANCHES)}")


def history_rows(side: Endpoint) -> int:
    """Each commit adds one."""
    return int(side.sql("select count(*) from pgbench_history"))
