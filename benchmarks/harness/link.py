"""A delayed link to a server on loopback, through benchmarks/network/relay.c."""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks import TOOLS
from benchmarks.harness.endpoint import Endpoint
from benchmarks.harness.programs import number_in

DELAY_US = 1000  # Each way.


@dataclass(frozen=True)
class Link(Endpoint):
    relay: subprocess.Popen[str]

    def round_trip_ms(self) -> float:
        """Twice the mean time for which the relay has held a message, since the last call."""
        print(file=self.relay.stdin, flush=True)
        return 2 * _answer(self.relay) / 1000


@contextlib.contextmanager
def delayed(server: Endpoint) -> Iterator[Link]:
    command = (str(TOOLS / "relay"), server.environment["PGPORT"], str(DELAY_US))
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as relay:
        # At ordinary priority, the side that keeps the cores busier would get the longer link.
        with contextlib.suppress(PermissionError):
            os.sched_setscheduler(relay.pid, os.SCHED_FIFO, os.sched_param(1))
        yield Link(server.name, server.environment | {"PGPORT": f"{_answer(relay):.0f}"}, relay)


def _answer(relay: subprocess.Popen[str]) -> float:
    assert relay.stdout
    return number_in(relay.stdout.readline(), r"([\d.]+)")
