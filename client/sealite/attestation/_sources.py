"""Where collateral comes from: the policy's file, else the cache, else a service."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from cryptography import x509

from sealite._files import replace_file
from sealite._settings import read_text
from sealite.attestation._collateral import Collateral, Origin, PlatformKind, parse_collateral
from sealite.attestation._service import Service, choose_service
from sealite.errors import AttestationError
from sealite.policy import Policy


@contextlib.contextmanager
def collateral_for(
    platform: PlatformKind, root: x509.Certificate, policy: Policy, now: int
) -> Iterator[Collateral]:
    """A download enters the cache only if the block that verifies with it does not raise.

    Current collateral in the cache is final. Downloading again after a refusal would give a
    revoked platform a second try, against whatever older list the network can replay.
    """
    if policy.collateral:
        text = read_text(policy.collateral, "collateral (attestation.collateral)")
        origin = Origin(f"attestation.collateral ({policy.collateral})", "replace it")
        yield parse_collateral(text, origin, root)
        return

    service = choose_service(policy)
    file = _cache_file(service, platform)
    if file and (cached := _read_cache(file, service, root)) and cached.holds_at(now):
        yield cached
        return

    text = service.download(platform)
    origin = Origin(f"the collateral from {service.name}", service.remedy)
    yield parse_collateral(text, origin, root)
    if file:
        with contextlib.suppress(OSError):  # The cost is only another download.
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            replace_file(file, text.encode(), shared=True)


def _cache_file(service: Service, platform: PlatformKind) -> Path | None:
    """Apart for each service and rating, so that one which lags cannot affect other profiles."""
    caches = Path(os.environ.get("XDG_CACHE_HOME", ""))
    if not caches.is_absolute():
        try:
            caches = Path.home() / ".cache"
        except RuntimeError:  # As in a container whose user has no name.
            return None
    source = hashlib.sha256(service.api.encode()).hexdigest()[:16]
    source += "-early" if service.early else ""
    return caches / "sealite" / f"collateral-{platform.fmspc}-{platform.ca}-{source}.json"


def _read_cache(file: Path, service: Service, root: x509.Certificate) -> Collateral | None:
    origin = Origin(f"the cached collateral from {service.name}", f"delete {file}")
    try:
        return parse_collateral(file.read_text("utf-8"), origin, root)
    except (OSError, UnicodeDecodeError, AttestationError):
        return None
