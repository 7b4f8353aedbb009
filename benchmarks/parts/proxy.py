"""sysbench through `sealite proxy`, as a multiple of its throughput on the server itself."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness.endpoint import Endpoint
from benchmarks.harness.instance import Instance, running, serving
from benchmarks.harness.measure import Figure, Options
from benchmarks.harness.programs import number_in
from benchmarks.harness.sysbench import Sysbench

LOADS = (("oltp_read_only", 8, 0.6), ("oltp_read_only", 1, None), ("oltp_read_write", 8, None))


@contextlib.contextmanager
def _proxied(direct: Instance, scratch: Path, on_socket: bool) -> Iterator[Endpoint]:
    password, log, sockets = secrets.token_hex(), scratch / "proxy.log", scratch / "sockets"
    address = f"--socket={sockets}" if on_socket else "--port=0"
    arguments = ("proxy", f"--profile={direct.profile}", address)
    with running(log, *arguments, SEALITE_PROXY_PASSWORD=password):
        port = 5432 if on_socket else number_in(log.read_text(), r"ready on \S+:(\d+)")
        where = {"PGHOST": str(sockets) if on_socket else "127.0.0.1", "PGPORT": f"{port:.0f}"}
        login = {"PGUSER": "sealite", "PGDATABASE": "sealite", "PGPASSWORD": password}
        yield Endpoint("proxied", os.environ | where | login | {"PGSSLMODE": "disable"})


def run(options: Options) -> Iterator[Figure]:
    sysbench = Sysbench(options)
    with serving(options.scratch / "direct") as direct:
        sysbench.prepare(direct)
        for way, loads in ("port", LOADS), ("socket", LOADS[:1]):
            with _proxied(direct, options.scratch, way == "socket") as proxied:
                sysbench.check_same(direct, proxied)
                for script, threads, target in loads:
                    samples, baseline = sysbench.compare(script, threads, proxied, direct)
                    name = f"{script}, {threads} thread{'s' * (threads > 1)}, the proxy's {way}"
                    note = f"{sysbench.rows:,} rows"
                    yield Figure(name, "tps", samples, baseline, at_least=target, note=note)
