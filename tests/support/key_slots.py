"""Gets a server's master key from its key slots, as docs/internals/file-format.md lays them out."""

import hashlib
import struct

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from nacl.public import PrivateKey, SealedBox
from nacl.signing import VerifyKey

from support.stored_format import StoredDatabase

_FIXED = struct.Struct(">HH32s32s80s80sBB")
_SHARE = struct.Struct(">32s80s")


def master_key(envelope, database_id, recovery_key: PrivateKey):
    """For a threshold of 1, where a share is the key itself."""
    _, _, identity, _, _, _, threshold, count = _FIXED.unpack_from(envelope)
    assert hashlib.blake2b(identity, digest_size=32).digest()[:16] == database_id
    VerifyKey(identity).verify(envelope[:-64], envelope[-64:])
    assert threshold == 1
    boxes = dict(_SHARE.iter_unpack(envelope[_FIXED.size :][: count * _SHARE.size]))
    return SealedBox(recovery_key).decrypt(boxes[bytes(recovery_key.public_key)])


def master_key_of(instance, root=None):
    """With the owner's recovery key, which a development instance keeps beside its data."""
    root = root or StoredDatabase(instance.data, instance.counter).root
    secret = PrivateKey(bytes.fromhex((instance.directory / "owner.recovery").read_text()))
    return master_key(root.envelope, root.database_id, secret)


def unwrap(wrapped, secret, info):
    key = HKDF(SHA256(), 32, wrapped[:32], info).derive(secret)
    return AESGCM(key).decrypt(bytes(12), wrapped[32:], None)
