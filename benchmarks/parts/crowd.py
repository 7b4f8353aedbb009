"""A bystander's commit while a crowd comes and goes, as a multiple of its quiet time."""

import contextlib
import resource
import shutil
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import sealite
from benchmarks.harness.instance import serving
from benchmarks.harness.measure import Figure, Options, check

_AT_MOST = 10
_AFTERWARDS_S = 1.0  # The server goes on clearing up once the crowd's sockets are closed.
_Crowd = Callable[[Path], None]


def run(options: Options) -> Iterator[Figure]:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    for runtime in ["native"] + ["gramine-direct"] * bool(shutil.which("gramine-direct")):
        for name, crowd in ("320 silent connections", _silent), ("250 sessions close", _leaving):
            rounds = [_round(options, runtime, crowd) for _ in range(options.rounds)]
            quiet, busy, arrival, peak = (list(column) for column in zip(*rounds, strict=True))
            title = f"{name}, {runtime}"
            yield Figure(f"{title}: the slowest commit", "ms", busy, quiet, at_most=_AT_MOST)
            yield Figure(f"{title}: the next connection", "ms", arrival)
            yield Figure(f"{title}: peak memory", "MiB", peak)


def _round(options: Options, runtime: str, crowd: _Crowd) -> tuple[float, float, float, float]:
    """Each round has a new server, so that it pays for starting every thread."""
    directory = options.scratch / "sealite"
    with (
        serving(directory, runtime=runtime) as instance,
        instance.connect() as db,
        ProcessPoolExecutor(1) as other,
    ):
        db.execute("create table t(x)")
        quiet_until = time.monotonic() + 2 * _AFTERWARDS_S
        quiet_ms = _slowest_commit_ms(db, lambda: time.monotonic() > quiet_until)
        visit = other.submit(_visit, crowd, instance.profile)
        busy_ms = _slowest_commit_ms(db, visit.done)
        result = quiet_ms, busy_ms, visit.result(), instance.server_peak_mib
    shutil.rmtree(directory)
    return result


def _slowest_commit_ms(db: sealite.Connection, is_over: Callable[[], bool]) -> float:
    slowest = 0.0
    while not is_over():
        start = time.perf_counter()
        db.execute("insert into t values (1)")
        slowest = max(slowest, time.perf_counter() - start)
        time.sleep(0.002)
    return 1000 * slowest


def _visit(crowd: _Crowd, profile: Path) -> float:
    """The milliseconds that a connection takes just after the crowd has left."""
    crowd(profile)
    start = time.perf_counter()
    with contextlib.closing(sealite.connect(profile)) as db:
        check(db.execute("select 6 * 7").fetchall() == [(42,)], "the first answer is wrong")
        took = time.perf_counter() - start
    time.sleep(_AFTERWARDS_S)
    return 1000 * took


def _silent(profile: Path) -> None:
    address = "127.0.0.1", sealite.Profile.load(profile).port
    with contextlib.ExitStack() as stack:
        for _ in range(320):
            stack.enter_context(socket.create_connection(address))
        time.sleep(_AFTERWARDS_S)


def _leaving(profile: Path) -> None:
    for db in [sealite.connect(profile) for _ in range(250)]:
        db.close()
