"""The three ways to run the server, and what each one needs before it can start."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from sealite.errors import ConfigurationError
from sealite_manifest.runtime import APPLICATION, DIRECT, NATIVE, SGX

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
        return [self.runtime, APPLICATION]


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
