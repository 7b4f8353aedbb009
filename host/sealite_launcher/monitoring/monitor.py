"""Turns what the server prints into its status, and publishes that."""

import contextlib
import re
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from sealite_launcher.monitoring.endpoint import Endpoint
from sealite_launcher.monitoring.status import Status, status_file
from sealite_launcher.threads import start_thread

_POLL_S = 0.1


class Monitor:
    def __init__(self, save: Callable[[Status], None], address: tuple[str, int] | None) -> None:
        self._save = save
        self._lock = threading.Lock()
        self._status = Status("starting")
        self._endpoint = Endpoint(address, lambda: self._status) if address else None
        self._started = False
        self.url = self._endpoint.url if self._endpoint else None

    def start(self) -> None:
        """Call this only after the server has been forked."""
        if endpoint := self._endpoint:
            start_thread(lambda: endpoint.serve_forever(_POLL_S))
            self._started = True

    def close(self) -> None:
        if self._endpoint:
            if self._started:
                self._endpoint.shutdown()
            self._endpoint.server_close()

    def hear(self, word: str, rest: str) -> None:
        with self._lock:
            if word == "listening" and rest.isdecimal():
                self._status = replace(self._status, port=int(rest))
            elif word == "state":
                self._status = replace(self._status, state=rest, reported_at=time.time())
            elif word == "report":
                numbers = {name: int(n) for name, n in re.findall(r"([a-z0-9_.]+)=([0-9]+)", rest)}
                self._status = replace(self._status, numbers=numbers, reported_at=time.time())
            else:
                return
            self._save(self._status)


@contextlib.contextmanager
def monitoring(directory: Path, address: tuple[str, int] | None) -> Iterator[Monitor]:
    with status_file(directory) as save, contextlib.closing(Monitor(save, address)) as monitor:
        yield monitor
