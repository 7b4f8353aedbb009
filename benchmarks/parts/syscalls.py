"""The native server's system calls for one statement, in all of its threads."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness.instance import serving
from benchmarks.harness.measure import Figure, Options, check
from sealite._installation import server_binary

ROWS = 1000
SGX_CYCLES = (8_000, 17_000)  # For one system call.
STATEMENTS = {
    "A cached read statement": ("select n from t where id = ?", 3),
    "A small commit, file counter": ("update t set n = n + 1 where id = ?", 12),
}


def run(options: Options) -> Iterator[Figure]:
    count = options.scaled(1000, least=50)
    trace = options.scratch / "trace"
    with (
        serving(options.scratch / "sealite", SEALITE_SERVER=_traced_server(trace)) as instance,
        instance.connect() as db,
    ):
        db.execute("create table t(id integer primary key, n, body)")
        db.execute(
            "insert into t select value, 0, zeroblob(190) from generate_series(1, ?)", [ROWS]
        )

        def calls_for(statement: str) -> Counter[str]:
            start = trace.stat().st_size
            for number in range(count):
                cursor = db.execute(statement, [number * 37 % ROWS + 1])
                check(cursor.fetchall() or cursor.rowcount == 1, f"no row for: {statement}")
            lines = trace.read_bytes()[start:].decode()
            return Counter(re.findall(r"^\d+ +(\w+)\(", lines, re.MULTILINE))

        for name, (statement, target) in STATEMENTS.items():
            _warm_up, *rounds = (calls_for(statement) for _ in range(options.rounds + 1))
            samples = [calls.total() / count for calls in rounds]
            check(min(samples) >= 1, "the trace lacks even the replies")
            note = _breakdown(sum(rounds, Counter()), count * options.rounds)
            yield Figure(name, "calls", samples, at_most=target, note=note)


def _traced_server(trace: Path) -> str:
    """With -D the server is still the launcher's own child."""
    command = ("strace", "-D", "-f", "-qq", "-s0", "-o", str(trace), str(server_binary()))
    script = trace.with_name("traced-server")
    script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    script.chmod(0o755)
    return str(script)


def _breakdown(calls: Counter[str], statements: int) -> str:
    each = ", ".join(f"{name} {count / statements:.2g}" for name, count in calls.most_common())
    low, high = (round(cycles * calls.total() / statements, -3) for cycles in SGX_CYCLES)
    return f"{each}. An estimate for SGX: {low:,.0f} to {high:,.0f} cycles"
