"""The requests to an S3-compatible store. The library signs, pages and retries them."""

import contextlib
import re
import ssl
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from sealite.archive._location import Credentials, Location
from sealite.errors import ArchiveError, ConfigurationError

if TYPE_CHECKING:
    from obstore.store import ClientConfig

PATIENCE_S = 10.0
_DATABASE_ID = re.compile(r"[0-9a-f]{32}")


class ObjectError(ArchiveError):
    """The store answers, but one object is missing or damaged."""


class Entry(NamedTuple):
    name: str
    size_bytes: int
    stored: datetime
    """By the store's clock."""


class Bucket:
    """The objects under a location's prefix. Threads may share it."""

    def __init__(
        self,
        location: Location,
        credentials: Credentials | None = None,
        patience_s: float = PATIENCE_S,
        authorities: str | None = None,
    ) -> None:
        """A request that fails, or is throttled, is repeated for `patience_s`.

        `authorities`, in PEM, stands in for the location's CA. The system's are trusted too.
        """
        from obstore.store import S3Store  # Only those who read an archive should wait for it.

        self.location = location
        credentials = credentials or Credentials.from_environment()
        patience = timedelta(seconds=patience_s)
        options: ClientConfig = {
            "connect_timeout": patience,
            "read_timeout": patience,
            "timeout": timedelta(minutes=10),
        }
        if location.ca and not authorities:
            authorities = _read_authorities(location.ca)
        if authorities:
            options["root_certificate"] = authorities
        # Unless the second is given too, $AWS_ENDPOINT_URL_S3 wins over the first.
        endpoints: Any = dict.fromkeys(
            ["endpoint", "aws_endpoint_url_s3"], f"https://{location.host}"
        )
        with self._reporting("cannot be used"):
            self._store = S3Store(
                location.bucket,
                prefix=location.prefix or None,
                config=endpoints,
                region=location.region,
                virtual_hosted_style_request=False,
                access_key_id=credentials.key_id,
                secret_access_key=credentials.secret,
                client_options=options,
                retry_config={
                    "max_retries": 10,
                    "retry_timeout": patience,
                    "backoff": {
                        "init_backoff": patience / 200,
                        "max_backoff": patience / 4,
                        "base": 3,
                    },
                },
            )

    def databases(self) -> list[bytes]:
        """The ids of those that have objects here."""
        with self._reporting("cannot be listed"):
            folders = self._store.list_with_delimiter()["common_prefixes"]
        return sorted(bytes.fromhex(name) for name in folders if _DATABASE_ID.fullmatch(name))

    def entries(self, folder: str, after: str | None = None) -> Iterator[Entry]:
        with self._reporting("cannot be listed"):
            for page in self._store.list(folder, offset=after, chunk_size=1000):
                for found in page:
                    yield Entry(found["path"], found["size"], found["last_modified"])

    def get(self, name: str, most_bytes: int) -> memoryview:
        with self._reporting(f"did not give {name}", name):
            answer = self._store.get(name)
            if answer.meta["size"] > most_bytes:  # Its Content-Length, past which nothing is read.
                raise self.fault(name, "is larger than any that a server writes")
            return memoryview(answer.bytes())

    def delete(self, names: Sequence[str]) -> None:
        with self._reporting("refused to delete"):
            self._store.delete(names)

    def fault(self, name: str, what: str) -> ObjectError:
        return ObjectError(f"the archive's object {self.location}{name} {what}")

    @contextlib.contextmanager
    def _reporting(self, what: str, name: str | None = None) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            reason = _reason(str(error))
            if name and isinstance(error, FileNotFoundError) and "NoSuchBucket" not in reason:
                raise self.fault(name, "is missing") from None
            place = f"the archive {self.location} at {self.location.host}"
            raise ArchiveError(f"{place} {what}: {reason}") from None


def _read_authorities(ca: Path) -> str:
    try:
        text = ca.read_text()
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
    except (ssl.SSLError, ValueError, TypeError):
        raise ConfigurationError(f"the archive's CA, {ca}, is not in PEM form") from None
    except OSError as error:
        message = f"the archive's CA, {ca}, cannot be read: {error.strerror}"
        raise ConfigurationError(message) from None
    return text


_CREDENTIALS = "check $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY"
_ADVICE = {
    "AccessDenied": "these credentials lack the right; see `sealite archive policy`",
    "InvalidAccessKeyId": _CREDENTIALS,
    "SignatureDoesNotMatch": _CREDENTIALS,
    "NoSuchBucket": "check the bucket's name",
    "AuthorizationHeaderMalformed": "check the URI's region",
    "PermanentRedirect": "check the URI's endpoint and region",
    "RequestTimeTooSkewed": "set this machine's clock",
}
_CAUSES = {
    "InvalidCertificate": "its certificate is not for that name, or not from the URI's CA",
    "ConnectionRefused": "the connection was refused; check the URI's endpoint, and the store",
    "TimedOut": "it does not answer; try again later",
    "dns error": "its name does not resolve; check the URI's endpoint",
}


def _reason(report: str) -> str:
    """The library's report runs to pages."""
    if code := re.search(r'<Code>(\w+)</Code>|code: "(\w+)"', report):
        name = code[1] or code[2]
        return f"it answered {name}; {_ADVICE.get(name, 'try again later')}"
    known = (cause for sign, cause in _CAUSES.items() if sign in report)
    return next(known, report.partition("\n")[0][:300])
