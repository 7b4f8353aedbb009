"""What an owner asks of a server: to create, to unlock, and to verify."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from nacl.exceptions import CryptoError
from nacl.public import SealedBox

from sealite import _messages
from sealite._replies import split_row
from sealite._session import Session
from sealite.errors import ConfigurationError, LockedError, OperationalError
from sealite.keys import load_recovery_key
from sealite.profile import Profile, as_profile

Progress = Callable[[int, int], None]
"""Takes how much is done, and the total."""


@dataclass(frozen=True)
class Status:
    state: str
    """`empty`, `locked` or `serving`."""
    database_id: bytes | None


class Admin:
    """An attested session that, unlike `sealite.connect`, accepts an empty or locked server."""

    def __init__(self, profile: Profile | str | os.PathLike[str]) -> None:
        self._profile = as_profile(profile)
        self._session = Session(self._profile, administer=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._session.close()

    def status(self) -> Status:
        return self._status_after("STATUS")

    def create(self, counter_credentials: bytes = b"") -> Status:
        """The enclave keeps the credentials under the master key. A file counter needs none."""
        return self._status_after(f"CREATE {counter_credentials.hex()}")

    def unlock(self) -> Status:
        """Give the enclave this owner's shares. It stays locked until enough owners have."""
        if self._profile.database_id is None:
            raise ConfigurationError("set the profile's database_id to the database to unlock")
        database = self._profile.database_id.hex()
        opener = SealedBox(load_recovery_key(self._profile.identity))
        boxes = [bytes.fromhex(box) for (box,) in self._rows(f"SHARES {database}")]
        try:
            shares = [opener.decrypt(box).hex() for box in boxes]
        except CryptoError:
            raise LockedError(
                f"identity.recovery_key ({self._profile.identity.recovery_key}) does not open "
                "this owner's share; use the key that the charter names"
            ) from None
        return self._status_after(" ".join(["UNLOCK", database, *shares]))

    def verify(
        self, on_progress: Callable[[int, int], None], on_damage: Callable[[str], None]
    ) -> None:
        """Have the server check every stored block. Any damage ends in TamperError.

        `on_progress` gets the blocks checked and their total; `on_damage` gets a description.
        """

        def report(row: bytes) -> None:
            kind, checked, total, detail = _texts(row)
            if kind == "damaged":
                on_damage(detail)
            else:
                on_progress(int(checked), int(total))

        self._session.exchange(_messages.query("SEALITE VERIFY"), on_row=report).check()

    def export(self, write: Callable[[bytes], object], on_progress: Progress | None = None) -> None:
        """Stream one snapshot of the database to `write`, as an ordinary SQLite file."""
        self._download("EXPORT", write, on_progress)

    def _download(
        self, command: str, write: Callable[[bytes], object], on_progress: Progress | None
    ) -> None:
        done = 0

        def take(piece: bytes) -> None:
            nonlocal done
            try:
                write(piece)
            except OSError as error:  # Or it would pass for a lost connection.
                raise OperationalError(f"cannot write: {error.strerror or error}") from error
            done += len(piece)
            if on_progress:
                on_progress(done, self._session.state.transfer_bytes)

        self._session.exchange(_messages.query(f"SEALITE {command}"), on_row=take).check()

    def _status_after(self, command: str) -> Status:
        [(state, database_id)] = self._rows(command)
        return Status(state, bytes.fromhex(database_id) or None)

    def _rows(self, command: str) -> list[list[str]]:
        reply = self._session.exchange(_messages.query(f"SEALITE {command}")).check()
        return [_texts(row) for row in reply.rows]


def _texts(row: bytes) -> list[str]:
    return [(value or b"").decode() for value in split_row(row)]
