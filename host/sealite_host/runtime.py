"""The three ways to run the server, and what each one needs before it can start."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from sealite._files import replace_file
from sealite._installation import server_binary
from sealite.errors import ConfigurationError
from sealite_host.counters.tpm import device_of
from sealite_host.simulated.platform import measure
from sealite_manifest import gramine

RUNTIMES = NATIVE, DIRECT, SGX = "native", "gramine-direct", "gramine-sgx"
_SGX_DEVICE = Path("/dev/sgx_enclave")


@dataclass(frozen=True)
class Enclave:
    """A server that is ready to be started in `directory`."""

    runtime: str
    directory: Path
    server: Path
    measurement: bytes

    @property
    def command(self) -> list[str]:
        if self.runtime == NATIVE:
            return [str(self.server), "simulated"]
        return [self.runtime, gramine.APPLICATION]


def choose_runtime(name: str | None) -> str:
    if name is None:
        return DIRECT if shutil.which(DIRECT) else NATIVE
    if name != NATIVE and not shutil.which(name):
        raise ConfigurationError(f"{name} is not on PATH; install Gramine, or use --runtime native")
    if name == SGX and not _SGX_DEVICE.exists():
        raise ConfigurationError(
            f"this machine offers no SGX ({_SGX_DEVICE} is missing); use --runtime {DIRECT}"
        )
    return name


def platform_of(runtime: str) -> str:
    return "sgx" if runtime == SGX else "simulated"


def build_enclave(runtime: str, directory: Path, charter: bytes, counter: Path | str) -> Enclave:
    """Write what the runtime measures into `directory`, for a server that runs where it was made.

    `counter` is a file, which may be relative to that, or a service's location.
    """
    server = server_binary()
    replace_file(directory / "charter.bin", charter)
    if runtime != NATIVE:
        file = counter if isinstance(counter, Path) else None
        device = None if file else device_of(str(counter))
        gramine.render(directory, server, platform_of(runtime), file, device)
    if runtime != SGX:
        return Enclave(runtime, directory, server, measure(server, charter, runtime))
    key = directory / "signing.key"
    if not key.exists():
        gramine.create_signing_key(key)
    return Enclave(runtime, directory, server, gramine.sign(directory, key))
