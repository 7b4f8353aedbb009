"""What an owner and the server tell each other about the archive."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from sealite.errors import ArchiveError, ConfigurationError

_MAX_BYTES = 191


@dataclass(frozen=True)
class ArchiveCredentials:
    """An access key that can write and read the archive's objects, and needs no session token."""

    key_id: str
    secret: str = field(repr=False)

    def __post_init__(self) -> None:
        for name, value in ("id", self.key_id), ("secret", self.secret):
            if not (0 < len(value) <= _MAX_BYTES and all("!" <= char <= "~" for char in value)):
                raise ConfigurationError(
                    f"the {name} of the archive's access key must be 1 to {_MAX_BYTES} ASCII "
                    "characters, with no space"
                )

    def encode(self) -> bytes:
        return f"{self.key_id}\0{self.secret}\0".encode()


ArchiveOffer = ArchiveCredentials | Callable[[], ArchiveCredentials | None] | None
"""Credentials to hand in, or a function to ask for them if the server is known to need some."""


@dataclass(frozen=True)
class ArchiveStatus:
    state: str
    """`none`, `closed` while no database is open, `starting` until a base is whole, or
    `protecting`."""
    fault: str | None = None
    """Why the latest segment is not stored."""
    pin: bytes = b""
    """The digest of the charter's `[archive]`, if it has one."""
    is_staged: bool = False
    """Whether a locked server holds credentials for its next attempt."""


def offered(offer: ArchiveOffer, is_needed: Callable[[], bool]) -> ArchiveCredentials | None:
    if not callable(offer):
        return offer
    return offer() if is_needed() else None


@contextlib.contextmanager
def explaining_archive_errors() -> Iterator[None]:
    try:
        yield
    except ArchiveError as error:
        if "has not been given" in str(error):
            error.args = (
                "the server has not been given the credentials with which it writes to its "
                "charter's archive; run this again with --archive-credentials. Any other owners "
                "must then do their part again",
            )
        raise
