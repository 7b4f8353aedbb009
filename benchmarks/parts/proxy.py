"""sysbench through `sealite proxy`, as a multiple of its throughput on the server itself."""

import os
import secrets
from collections.abc import Iterator

from benchmarks.harness.endpoint import Endpoint
from benchmarks.harness.instance import running, serving
from benchmarks.harness.measure import Figure, Options
from benchmarks.harness.programs import number_in
from benchmarks.harness.sysbench import Sysbench

LOADS = (("oltp_read_only", 8, 0.6), ("oltp_read_only", 1, None), ("oltp_read_write", 8, None))


def run(options: Options) -> Iterator[Figure]:
    sysbench, password, log = Sysbench(options), secrets.token_hex(), options.scratch / "proxy.log"
    with serving(options.scratch / "direct") as direct:
        arguments = ("proxy", f"--profile={direct.profile}", "--port=0")
        with running(log, *arguments, SEALITE_PROXY_PASSWORD=password):
            port = number_in(log.read_text(), r"ready on \S+:(\d+)")
            address = {"PGHOST": "127.0.0.1", "PGPORT": f"{port:.0f}", "PGSSLMODE": "disable"}
            login = {"PGUSER": "sealite", "PGDATABASE": "sealite", "PGPASSWORD": password}
            proxied = Endpoint("proxied", os.environ | address | login)
            sysbench.prepare(direct)
            sysbench.check_same(direct, proxied)
            for script, threads, target in LOADS:
                samples, baseline = sysbench.compare(script, threads, proxied, direct)
                name = f"{script}, {threads} thread{'s' * (threads > 1)}, through the proxy"
                note = f"{sysbench.rows:,} rows"
                yield Figure(name, "tps", samples, baseline, at_least=target, note=note)
