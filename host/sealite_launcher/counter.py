"""What the launcher knows of a counter: its kind, and where it is. It never has the credentials."""

from pathlib import Path
from typing import Protocol


class Service(Protocol):
    @property
    def uri(self) -> str:
        """It starts with the counter's kind and a colon, and holds no secret."""

    @property
    def location(self) -> str:
        """The value of SEALITE_COUNTER: only what the host may choose."""


Counter = Path | Service


def kind_of(counter: Counter) -> str:
    return "file" if isinstance(counter, Path) else counter.uri.partition(":")[0]


def device_of(location: str) -> Path | None:
    """The device that a service's location names, which Gramine must let the enclave see."""
    path = location.removeprefix("tpm:device:")
    return Path(path) if path != location else None
