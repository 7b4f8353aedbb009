"""A user's keys: the TLS identity, and an owner's recovery key."""

import datetime
import hashlib
from dataclasses import replace
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from nacl.public import PrivateKey

from sealite._files import PRIVATE, replace_file
from sealite._key_files import load_certificate as load_certificate
from sealite._key_files import load_or_create_key as load_or_create_key
from sealite._settings import read_text
from sealite.errors import ConfigurationError
from sealite.profile import Identity

# The enclave has no clock that it could trust, and knows a user by the key alone.
_NOT_BEFORE = datetime.datetime(2001, 1, 1, tzinfo=datetime.UTC)
_NOT_AFTER = datetime.datetime(9999, 12, 31, tzinfo=datetime.UTC)


def identity_in(directory: Path, name: str) -> Identity:
    """The files that `create_identity` makes."""
    return Identity(
        certificate=directory / f"{name}.crt",
        key=directory / f"{name}.key",
        recovery_key=directory / f"{name}.recovery",
    )


def create_identity(directory: Path, name: str, *, with_recovery_key: bool = True) -> Identity:
    """Make whichever of an owner's files are missing. No key is ever replaced."""
    identity = identity_in(directory, name)
    if not with_recovery_key:
        identity = replace(identity, recovery_key=None)
    key = load_or_create_key(identity.key)
    if not identity.certificate.exists():
        replace_file(identity.certificate, _self_signed(key, name))
    if identity.recovery_key and not identity.recovery_key.exists():
        digits = bytes(PrivateKey.generate()).hex()
        replace_file(identity.recovery_key, f"{digits}\n".encode(), PRIVATE)
    return identity


def load_recovery_key(identity: Identity) -> PrivateKey:
    if identity.recovery_key is None:
        raise ConfigurationError("only an owner can do this; set identity.recovery_key")
    try:
        return PrivateKey(bytes.fromhex(read_text(identity.recovery_key, "recovery key")))
    except (ValueError, TypeError):  # libsodium's binding takes a wrong length for a wrong type.
        message = f"{identity.recovery_key} must hold {2 * PrivateKey.SIZE} hexadecimal digits"
        raise ConfigurationError(message) from None


def key_sha256(identity: Identity) -> bytes:
    """The digest by which a charter and the server know this user."""
    public_key = load_certificate(identity.certificate).public_key()
    key_info = public_key.public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    return hashlib.sha256(key_info).digest()


def _self_signed(key: ec.EllipticCurvePrivateKey, name: str) -> bytes:
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    builder = x509.CertificateBuilder(
        subject, subject, key.public_key(), x509.random_serial_number(), _NOT_BEFORE, _NOT_AFTER
    ).add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
    return builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
