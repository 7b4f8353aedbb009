"""Elliptic-curve keys and certificates in PEM files, whoever they belong to."""

from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sealite._files import PRIVATE, replace_file
from sealite._pem import read_pem
from sealite.errors import ConfigurationError


def load_or_create_key(path: Path) -> ec.EllipticCurvePrivateKey:
    if not path.exists():
        pem = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        replace_file(path, pem, PRIVATE)
    try:
        key = serialization.load_pem_private_key(read_pem(path, "key"), password=None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise ConfigurationError(f"{path} is not an unencrypted elliptic-curve key in PEM")
    return key


def load_certificate(path: Path) -> x509.Certificate:
    try:
        return x509.load_pem_x509_certificate(read_pem(path, "certificate"))
    except ValueError:
        raise ConfigurationError(f"{path} is not a certificate in PEM") from None
