"""The `[attestation]` table of a profile, to a policy and back."""

import urllib.parse
from typing import Any

from sealite._settings import Settings
from sealite.policy import TCB_STATUSES, TCB_UPDATES, Policy, SignerPolicy

_MEASUREMENT_BYTES = 32
_LISTS = ("tcb_statuses", "advisories")
_PATHS = ("collateral", "pccs_root", "development_root")
_KNOWN = ("mrenclave", "mrsigner", "product_id", "min_svn", "pccs", "tcb_update", *_LISTS, *_PATHS)
_EXCLUSIVE = (("mrsigner", "mrenclave"), ("pccs", "collateral"), ("tcb_update", "collateral"))
_DEPENDENT = (("product_id", "mrsigner"), ("min_svn", "mrsigner"), ("pccs_root", "pccs"))


def read_policy(profile: Settings) -> Policy:
    settings = profile.table("attestation", _KNOWN)
    _check_combination(settings)
    values: dict[str, Any] = {key: settings.file(key) for key in _PATHS if key in settings}
    values |= {key: tuple(settings.texts(key)) for key in _LISTS if key in settings}
    for status in values.get("tcb_statuses", ()):
        if status not in TCB_STATUSES:
            choices = ", ".join(TCB_STATUSES)
            raise settings.error("tcb_statuses", f"cannot hold {status!r}; choose from {choices}")
    if "tcb_update" in settings:
        values["tcb_update"] = settings.text("tcb_update")
        if values["tcb_update"] not in TCB_UPDATES:
            raise settings.error("tcb_update", f"must be {' or '.join(TCB_UPDATES)}")
    if "pccs" in settings:
        values["pccs"] = _read_pccs(settings)
    if "mrsigner" in settings:
        return Policy(signer=_read_signer(settings), **values)
    measurements = settings.hexes("mrenclave", _MEASUREMENT_BYTES)
    if not measurements:
        raise settings.error("mrenclave", "must list at least one measurement")
    return Policy(mrenclave=tuple(measurements), **values)


def policy_values(policy: Policy) -> dict[str, Any]:
    """The table without its paths, which depend on where the profile is saved."""
    values: dict[str, Any]
    if policy.signer:
        values = vars(policy.signer) | {"mrsigner": policy.signer.mrsigner.hex()}
    else:
        values = {"mrenclave": [measurement.hex() for measurement in policy.mrenclave]}
    # Defaults are left out, so that the lines which a refusal prints can be appended.
    for key in (*_LISTS, "tcb_update", "pccs"):
        if getattr(policy, key) != getattr(Policy(), key):
            values[key] = getattr(policy, key)
    return values


def _check_combination(settings: Settings) -> None:
    """A setting that would have no effect is an error, since its author relies on it."""
    for key, other in _EXCLUSIVE:
        if key in settings and other in settings:
            raise settings.error(key, f"is the alternative to attestation.{other}; keep one")
    for key, needed in _DEPENDENT:
        if key in settings and needed not in settings:
            raise settings.error(key, f"has no effect without attestation.{needed}")
    if not ("mrenclave" in settings or "mrsigner" in settings):
        raise settings.error("mrenclave", "is missing; set it, or attestation.mrsigner")
    if "development_root" in settings and not ("collateral" in settings or "pccs" in settings):
        raise settings.error(
            "collateral", "is missing; a development root needs it, or attestation.pccs"
        )


def _read_signer(settings: Settings) -> SignerPolicy:
    mrsigner = settings.hex("mrsigner", _MEASUREMENT_BYTES)
    numbers = {key: settings.integer(key) for key in ("product_id", "min_svn")}
    for key, number in numbers.items():
        if not 0 <= number <= 0xFFFF:
            raise settings.error(key, f"must be from 0 to 65535, not {number}")
    return SignerPolicy(mrsigner=mrsigner, **numbers)


def _read_pccs(settings: Settings) -> str:
    url = settings.text("pccs")
    try:
        parts = urllib.parse.urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not (valid and url.isascii() and url.isprintable() and set(url).isdisjoint(" @?#")):
        raise settings.error("pccs", "must be a URL such as https://pccs.example:8081")
    if "pccs_root" in settings and parts.scheme != "https":
        raise settings.error("pccs_root", "has no effect unless attestation.pccs is https")
    return url
