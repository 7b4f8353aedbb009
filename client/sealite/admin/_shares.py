"""What the key slots and a backup have in common: a database's signature, and shares of a key."""

import hashlib
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from nacl.exceptions import CryptoError
from nacl.public import PrivateKey, SealedBox
from nacl.signing import VerifyKey

from sealite.errors import TamperError
from sealite.profile import DATABASE_ID_BYTES

SIGNATURE_BYTES = 64
ENTRY = struct.Struct(">32s80s")


def digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=32).digest()


def database_id_of(public_key: bytes) -> bytes:
    return digest(public_key)[:DATABASE_ID_BYTES]


def is_signed(public_key: bytes, message: bytes, signature: bytes) -> bool:
    try:
        VerifyKey(public_key).verify(message, signature)
    except (CryptoError, ValueError):
        return False
    return True


@dataclass(frozen=True)
class ShareList:
    threshold: int
    boxes: tuple[tuple[bytes, bytes], ...]
    """Each holder's recovery key, and their share encrypted to it."""

    @classmethod
    def parse(cls, threshold: int, entries: bytes) -> Self:
        return cls(threshold, tuple(ENTRY.iter_unpack(entries)))

    def open(self, keys: Iterable[PrivateKey]) -> bytes | None:
        """The share of the first of `keys` that has one, as the server takes it: index, value."""
        for key in keys:
            for index, (holder, box) in enumerate(self.boxes):
                if holder == bytes(key.public_key):
                    return bytes([index]) + _decrypt(key, box)
        return None


def _decrypt(key: PrivateKey, box: bytes) -> bytes:
    try:
        return SealedBox(key).decrypt(box)
    except CryptoError:
        raise TamperError(
            "your share is signed by the database but does not decrypt, so somebody who had a "
            "master key forged it; go back to a backup that you made yourself"
        ) from None
