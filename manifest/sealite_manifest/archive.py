"""The `[archive]` table of a charter: where the enclave puts each commit before it replies."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from sealite._settings import Settings
from sealite.archive import Location
from sealite.errors import ConfigurationError
from sealite_manifest.counter_setup.etcd_access import read_certificates
from sealite_manifest.counters.etcd import certificate_list

FIELDS = ("uri", "ca")
_TAG = 10
_MAX_NAMES_BYTES = 600
_MAX_AUTHORITIES = 16


@dataclass(frozen=True)
class ArchivePin:
    location: Location
    """It names no file: a charter holds the CA's certificates themselves."""
    authorities: tuple[x509.Certificate, ...]

    def __post_init__(self) -> None:
        if len(self._names()) > _MAX_NAMES_BYTES:
            raise ConfigurationError("the archive's URI is too long; choose a shorter prefix")
        if len(self.authorities) > _MAX_AUTHORITIES:
            raise ConfigurationError(
                f"the archive's ca has {len(self.authorities)} certificates, and any of them could "
                f"pose as the store; give its own roots alone, {_MAX_AUTHORITIES} at most"
            )

    @classmethod
    def of(cls, uri: str, relative_to: Path = Path()) -> Self:
        location = Location.parse(uri, relative_to)
        if location.ca is None:
            raise ConfigurationError(
                "the archive's URI needs ca=FILE, with the root that signs the store's certificate"
            )
        return cls(replace(location, ca=None), read_certificates(location.ca, "archive's CA"))

    @classmethod
    def load(cls, settings: Settings, directory: Path) -> Self:
        """The CA is in `ca`, or in a file that the URI names, relative to `directory`."""
        uri = settings.text("uri")
        if "ca" not in settings:
            return cls.of(uri, directory)
        location = Location.parse(uri)
        if location.ca:
            raise settings.error("ca", "is given in the URI too; keep one of them")
        try:
            authorities = x509.load_pem_x509_certificates(settings.text("ca").encode())
        except ValueError:
            raise settings.error("ca", "must hold the CA's certificate itself, in PEM") from None
        return cls(location, tuple(authorities))

    @property
    def uri(self) -> str:
        return f"{self.location}?endpoint={self.location.host}&region={self.location.region}"

    @property
    def ca(self) -> str:
        return "".join(each.public_bytes(Encoding.PEM).decode() for each in self.authorities)

    def describe(self) -> str:
        subjects = "; ".join(ascii(each.subject.rfc4514_string()) for each in self.authorities)
        return f"archived to {self.location} at {self.location.host}, certified by {subjects}"

    def document(self) -> dict[str, Any]:
        return {"uri": self.uri, "ca": self.ca}

    def record(self) -> tuple[int, bytes]:
        return _TAG, self._names() + certificate_list(self.authorities)

    def digest(self) -> bytes:
        """By this the enclave tells one archive from another."""
        return hashlib.blake2b(self.record()[1], digest_size=32).digest()

    def _names(self) -> bytes:
        where = self.location
        return f"{where.server_name}\0{where.host}\0{where.region}\0{where.path}\0".encode()
