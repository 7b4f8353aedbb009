"""The owner's means of access to etcd, read from files and checked before they are sealed."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from sealite._pem import read_pem
from sealite._settings import read_text
from sealite.errors import ConfigurationError
from sealite_manifest.counters.etcd import certificate_list, with_length

_MAX_BYTES = 6144
_MAX_LOGIN_BYTES = 255


@dataclass(frozen=True)
class Access:
    certificate_file: Path
    key_file: Path
    chain: tuple[x509.Certificate, ...]
    key: bytes = field(repr=False)
    user: str
    """Empty without access control."""
    password: str = field(repr=False)

    @classmethod
    def load(cls, certificate: Path, key: Path, user: str, password_file: Path | None) -> Self:
        chain = read_certificates(certificate, "etcd client certificate")
        password = ""
        if password_file:
            password = read_text(password_file, "etcd password").rstrip("\r\n")
            _check_login(user, "the etcd user")
            _check_login(password, f"the password in {password_file}")
            if chain[0].subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME):
                raise ConfigurationError(
                    f"{certificate} has a common name, which etcd's gateway refuses under access "
                    "control; issue one without"
                )
        access = cls(certificate, key, chain, _read_key(key, chain[0]), user, password)
        if (size := len(access.compile())) > _MAX_BYTES:
            raise ConfigurationError(
                f"the etcd credentials take {size} bytes, and {_MAX_BYTES} fit; shorten the chain "
                f"in {certificate}, or use a P-256 key"
            )
        return access

    def compile(self) -> bytes:
        login = f"{self.user}\0{self.password}\0".encode()
        return login + with_length(self.key) + certificate_list(self.chain)


def read_certificates(path: Path, what: str) -> tuple[x509.Certificate, ...]:
    try:
        return tuple(x509.load_pem_x509_certificates(read_pem(path, what)))
    except ValueError:
        raise ConfigurationError(f"the {what} {path} is not a certificate in PEM") from None


def _read_key(path: Path, certificate: x509.Certificate) -> bytes:
    try:
        key = serialization.load_pem_private_key(read_pem(path, "etcd client key"), None)
    except (TypeError, ValueError, UnsupportedAlgorithm):
        raise ConfigurationError(f"{path} is not an unencrypted private key in PEM") from None
    if not isinstance(key, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey):
        raise ConfigurationError(f"{path} must be an ECDSA or RSA key: mbedTLS has no others")
    if key.public_key() != certificate.public_key():
        raise ConfigurationError(f"{path} is not the key of the etcd client certificate")
    return key.private_bytes(
        serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def _check_login(text: str, what: str) -> None:
    if not (text.isprintable() and 0 < len(text.encode()) <= _MAX_LOGIN_BYTES):
        raise ConfigurationError(f"{what} must be one line of 1 to {_MAX_LOGIN_BYTES} bytes")
