"""A counter that is a service, and not a file."""

from pathlib import Path
from typing import Protocol, Self

from sealite_manifest.counters.pin import Pin


class Service(Protocol):
    @classmethod
    def parse(cls, uri: str) -> Self:
        """Raises ConfigurationError for a mistake. Reads no file, and contacts nobody."""

    @property
    def uri(self) -> str:
        """With absolute paths, for later starts that do not say. It holds no secret."""

    @property
    def location(self) -> str:
        """SEALITE_COUNTER: only what the host may choose."""

    def pin(self) -> Pin:
        """For a new instance's charter: this service's identity, and an unused place in it."""

    def credentials(self, directory: Path) -> bytes:
        """What the owner gives the enclave at creation. A repeated creation gets the same, so any
        secret that is made here is kept in the instance's `directory`."""
