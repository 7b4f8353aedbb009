"""A server as libpq's programs see it."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from benchmarks.harness.measure import check, check_same
from benchmarks.harness.programs import output_of


@dataclass(frozen=True)
class Endpoint:
    name: str
    environment: dict[str, str]

    def run(self, *command: object, script: str = "") -> str:
        return output_of(*command, input=script, env=self.environment)

    def sql(self, script: str) -> str:
        """The rows, one on each line."""
        return self.run("psql", "-XAtq", "--set=ON_ERROR_STOP=1", script=script).strip()


def check_same_rows(queries: Iterable[str], *sides: Endpoint) -> None:
    for query in queries:
        check_same(query, {side.name: _digest(side, query) for side in sides})


def _digest(side: Endpoint, query: str) -> str:
    rows = side.sql(query)
    check(rows, f"{side.name} has no rows for: {query}")
    return f"{len(rows.splitlines())} rows, SHA-256 {hashlib.sha256(rows.encode()).hexdigest()}"
