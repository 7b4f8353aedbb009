"""A transaction mix for stock pgbench, with its data and its checks."""

import csv
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness.endpoint import Endpoint
from benchmarks.harness.instance import SEALITE, Instance
from benchmarks.harness.measure import Throughput, check
from benchmarks.harness.programs import number_in, output_of

Rows = Iterable[tuple[str, Sequence[object]]]
"""Each with the name of its table."""

_TPS = r"tps = ([\d.]+)"
_FAILED = r"number of failed transactions: (\d+)"


@dataclass(frozen=True)
class Suite:
    name: str
    size: str
    load: Callable[[Instance], object]
    conditions: Mapping[str, str]
    """Queries for what must never be found."""
    scripts: Sequence[str] = ()
    """pgbench's options."""
    probes: Sequence[str] = ()
    """The reads of the mix, which leave no trace in the tables."""

    def run(self, side: Endpoint, *options: str) -> float:
        """Transactions a second."""
        return number_in(self._report(side, *options), _TPS)

    def run_retrying(self, side: Endpoint, clients: int, seconds: int) -> Throughput:
        """Retries each conflict until the time is up, when each client may give up on one."""
        # A thread for each client, since pgbench's thread waits while it prepares a statement.
        options = f"--client={clients}", f"--jobs={clients}", f"--time={seconds}", "--max-tries=0"
        report = self._report(side, *options, may_fail=clients)
        retries = number_in(report, r"total number of retries: (\d+)")
        return Throughput(
            tps=number_in(report, _TPS),
            committed=int(number_in(report, r"actually processed: (\d+)")),
            aborted=int(retries + number_in(report, _FAILED)),
        )

    def _report(self, side: Endpoint, *options: str, may_fail: int = 0) -> str:
        report = side.run("pgbench", "--protocol=prepared", "--no-vacuum", *self.scripts, *options)
        failed = number_in(report, _FAILED)
        check(failed <= may_fail, f"{self.name}: {failed:.0f} transactions failed on {side.name}")
        return report

    def check_consistency(self, side: Endpoint) -> None:
        for name, query in self.conditions.items():
            found = side.sql(f"select count(*) from ({query}) as found")
            check(found == "0", f"{self.name} on {side.name}: {found} rows violate `{name}`")


def write_scripts(directory: Path, mix: Mapping[str, tuple[int, str]]) -> list[str]:
    """From each transaction's weight and script to pgbench's options."""
    for name, (_, script) in mix.items():
        (directory / f"{name}.sql").write_text(script)
    return [f"--file={directory / name}.sql@{weight}" for name, (weight, _) in mix.items()]


def loader(
    directory: Path, sources: Path, rows: Rows, procedures: str
) -> Callable[[Instance], None]:
    """Writes the rows once, for both sides. A blank line ends each procedure."""
    tables: dict[str, list[Sequence[object]]] = {}
    for table, row in rows:
        tables.setdefault(table, []).append(row)
    script = (sources / "schema.sql").read_text()
    for table, content in tables.items():
        with (directory / f"{table}.csv").open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(content)
        script += f"\\copy {table} from '{file.name}' csv\n"

    def load(side: Instance) -> None:
        side.sql(script)
        for definition in procedures.split("\n\n"):
            output_of(
                *SEALITE, "procedure", "--profile", side.profile, "define", "-", input=definition
            )

    return load


def uneven(mask: int, low: int, high: int, shift: int = 0) -> str:
    """NURand of TPC-C and TATP, as an expression of pgbench."""
    return f"((random(0, {mask}) | random({low}, {high})) + {shift}) % {high - low + 1} + {low}"


def assignments(**expressions: object) -> str:
    return "".join(f"\\set {name} {expression}\n" for name, expression in expressions.items())
