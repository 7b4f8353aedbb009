"""A profile's next build, which takes the place of its present ones at a planned upgrade.

1. The next build is accepted only while it serves the profile's database, which it cannot open
   before the owners have upgraded to it. So naming it in an owner's profile approves nothing.
2. Once a client has seen that, the profile accepts the next build alone. The client notes it in a
   file beside the profile, since the profile itself may be read-only, or managed by another tool.
"""

import os
from dataclasses import replace
from pathlib import Path

from sealite._files import replace_file
from sealite.attestation import Evidence
from sealite.errors import ConfigurationError
from sealite.policy import Policy
from sealite.profile import Profile

# What this process has seen and could not save.
_unsaved: set[tuple[Path | None, bytes]] = set()


def settled(profile: Profile) -> Profile:
    """The profile as it stands, which is with the next build alone if that has been seen."""
    if profile.next_mrenclave is None or not _has_seen(profile):
        return profile
    return accepting(profile, profile.next_mrenclave)


def accepting(profile: Profile, *builds: bytes) -> Profile:
    """The profile with just these builds, unless it trusts a signer."""
    if profile.policy.signer:
        return profile
    return replace(profile, policy=replace(profile.policy, mrenclave=builds), next_mrenclave=None)


def expecting(profile: Profile, build: bytes) -> Profile:
    """The profile with this as its next build. If it has no other, the upgrade is over already."""
    present = [other for other in profile.policy.mrenclave if other != build]
    if not present:
        return accepting(profile, build)
    return replace(accepting(profile, *present), next_mrenclave=build)


def policy_with_next(profile: Profile) -> Policy:
    """The policy for a certificate. Rule 1 is left to the check of the database id."""
    if profile.next_mrenclave is None:
        return profile.policy
    return accepting(profile, *profile.policy.mrenclave, profile.next_mrenclave).policy


def note_accepted(profile: Profile, evidence: Evidence) -> None:
    """Never fails: without a file to write, the note lasts as long as the process."""
    if evidence.report.mrenclave != profile.next_mrenclave or evidence.database_id is None:
        return
    file = _file(profile.position_file)
    try:
        if file:
            replace_file(file, _note(profile), shared=True)
            return
    except OSError:
        pass
    _unsaved.add((file, _note(profile)))


def save(profile: Profile, path: str | os.PathLike[str]) -> None:
    """Save a profile whose builds have changed, and drop a note that is about other builds.

    That note would be wrong if the owners went back, and later planned the same upgrade again.
    """
    profile.save(path)
    if (file := _file(profile.position_file)) and not _has_seen(profile):
        file.unlink(missing_ok=True)


def _has_seen(profile: Profile) -> bool:
    file, note = _file(profile.position_file), _note(profile)
    try:
        return (file, note) in _unsaved or (file is not None and file.read_bytes() == note)
    except FileNotFoundError:
        return False
    except OSError as error:
        raise ConfigurationError(f"cannot read {file}: {error.strerror}") from None


def _file(position_file: Path | None) -> Path | None:
    return position_file.with_suffix(".upgraded") if position_file else None


def _note(profile: Profile) -> bytes:
    values = (profile.database_id, *profile.policy.mrenclave, profile.next_mrenclave)
    return " ".join(value.hex() for value in values if value).encode() + b"\n"
