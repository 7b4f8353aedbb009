"""Giving a locked server its key back.

The signed key slots name the build that the owners last approved. `unlock` opens a share for that
build alone, so an outdated profile does not give the current key to a retired one. Only somebody
who had an old master key can forge slots that say otherwise.
"""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from sealite._next_build import accepting, save, settled
from sealite.admin._birth import Outcome, check_recovery_key, recovery_keys
from sealite.admin._commands import Admin
from sealite.errors import AttestationError, CounterError
from sealite.profile import Profile, as_profile


def unlock(profile: Profile | str | os.PathLike[str], credentials: bytes = b"") -> Outcome:
    """Attest the server, and give it this owner's share. `credentials` replace the counter's."""
    profile = as_profile(profile)
    with Admin(profile) as admin:
        if admin.evidence.database_id:
            check_recovery_key(admin, profile)
            return Outcome(admin.evidence.database_id, acted=False)
        threshold = admin.verified_key_slots()[0].shares.threshold
        return Outcome(admin.unlock(credentials=credentials).database_id, threshold=threshold)


def upgrade(
    profile_file: str | os.PathLike[str],
    measurement: bytes,
    old_recovery_keys: Sequence[Path] = (),
    credentials: bytes = b"",
) -> Outcome:
    """Give this owner's share to the build that the host has started, and pin that build.

    Until the upgrade is seen to be over, the profile accepts the old builds as well.
    """
    profile = settled(Profile.load(profile_file))
    either = accepting(profile, *dict.fromkeys((*profile.policy.mrenclave, measurement)))
    with Admin(either) as admin:
        if (running := admin.evidence.report.mrenclave) != measurement:
            raise AttestationError(
                f"the server runs build {running.hex()}; have the host start {measurement.hex()}, "
                "or add --wait to approve it beforehand"
            )
        if admin.evidence.database_id:
            save(accepting(profile, measurement), profile_file)
            check_recovery_key(admin, profile)
            return Outcome(admin.evidence.database_id, acted=False)
        threshold = admin.verified_key_slots()[0].shares.threshold
        _, *old_keys = recovery_keys(profile, old_recovery_keys)
        check_recovery_key(admin, profile)
        save(either, profile_file)
        with explaining_counter_errors():
            status = admin.unlock(upgrade=True, credentials=credentials, old_keys=old_keys)
    if status.database_id:
        save(accepting(profile, measurement), profile_file)
    return Outcome(status.database_id, threshold=threshold)


@contextlib.contextmanager
def explaining_counter_errors() -> Iterator[None]:
    try:
        yield
    except CounterError as error:
        error.args = (
            f"{error}. An upgrade cannot change the counter: if the new charter pins another, "
            "make it again with `sealite charter --from` and without --counter",
        )
        raise
