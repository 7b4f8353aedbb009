"""Starts an enclave on its platform, for `sealite dev` and `sealite serve` alike."""

import contextlib
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

from sealite_host.runtime import SGX, Enclave
from sealite_host.server import Server
from sealite_host.simulated.platform import Platform
from sealite_host.simulated.service import PlatformService


@contextlib.contextmanager
def launch(
    enclave: Enclave,
    platform: Path,
    address: str,
    counter: Path | str,
    locks: Collection[int],
    awaited: str | None = None,
) -> Iterator[Server]:
    """`platform` is the directory of the simulated one. `counter` is a file or a location."""
    environment = {
        "SEALITE_LISTEN": address,
        # A manifest fixes a file's path by itself.
        "SEALITE_COUNTER": f"file:{counter}" if isinstance(counter, Path) else counter,
        "SEALITE_AWAIT": awaited,
    }
    if enclave.runtime == SGX:
        with Server(enclave.command, enclave.directory, environment, locks) as server:
            yield server
        return
    with (
        PlatformService(Platform(platform, enclave.measurement)) as service,
        Server(
            enclave.command, enclave.directory, {**environment, **service.environment}, locks
        ) as server,
    ):
        service.start()
        yield server


def warn_of_limits(runtime: str, counter: Path | None) -> None:
    if runtime != SGX:
        notice(
            f"warning: SGX is simulated ({runtime}). Nothing is protected from this machine, which "
            "can read the server's memory and keys and forge its quotes. For development only."
        )
    if counter:
        notice(
            f"warning: the counter is a file ({counter}). Whoever can put back an old copy of it "
            "along with the data can roll the database back unnoticed."
        )


def notice(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
