"""Giving a locked server its key back.

The signed key slots name the build that the owners last approved. `unlock` opens a share for that
build alone, so an outdated profile does not give the current key to a retired one. Only somebody
who had an old master key can forge slots that say otherwise.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nacl.public import PrivateKey

from sealite.admin._birth import Outcome, check_recovery_key, recovery_keys
from sealite.admin._commands import Admin
from sealite.admin._key_slots import KeySlots
from sealite.errors import (
    AttestationError,
    ConfigurationError,
    CounterError,
    LockedError,
    StaleDataError,
    TamperError,
)
from sealite.profile import Profile, as_profile


def unlock(profile: Profile | str | os.PathLike[str], credentials: bytes = b"") -> Outcome:
    """Attest the server, and give it this owner's share. `credentials` replace the counter's."""
    profile = as_profile(profile)
    with Admin(profile) as admin:
        if admin.evidence.database_id:
            check_recovery_key(admin, profile)
            return Outcome(admin.evidence.database_id, acted=False)
        stored = _stored_slots(admin, profile)
        running = admin.evidence.report.mrenclave
        approved = [slots for slots in stored if slots.measurement == running]
        refusal = AttestationError(
            f"the server runs build {running.hex()}, and the database's key is for build "
            f"{stored[0].measurement.hex()}; have the host start that one. This one may be a "
            "retired build, so run `sealite upgrade` only if the owners have agreed on it"
        )
        if not approved:
            raise refusal
        try:
            return _release(admin, approved, recovery_keys(profile), credentials)
        except (LockedError, StaleDataError):
            # After an interrupted upgrade, the slots that the counter names may be the others.
            if len(approved) < len(stored):
                raise LockedError(
                    "an upgrade was interrupted; finish it with `sealite upgrade`, or have the "
                    "host start the other build"
                ) from None
            raise


def upgrade(
    profile_file: str | os.PathLike[str],
    measurement: bytes,
    old_recovery_keys: Sequence[Path] = (),
    credentials: bytes = b"",
) -> Outcome:
    """Give this owner's share to the build that the host has started, and pin that build.

    Until the upgrade is seen to be over, the profile accepts the old builds as well.
    """
    profile = Profile.load(profile_file)
    pinned = profile.policy.mrenclave

    def accepting(*builds: bytes) -> Profile:
        if profile.policy.signer:
            return profile
        return replace(profile, policy=replace(profile.policy, mrenclave=builds))

    either = accepting(*dict.fromkeys((*pinned, measurement)))
    with Admin(either) as admin:
        if (running := admin.evidence.report.mrenclave) != measurement:
            raise AttestationError(
                f"the server runs build {running.hex()}; have the host start {measurement.hex()}"
            )
        if admin.evidence.database_id:
            accepting(measurement).save(profile_file)
            check_recovery_key(admin, profile)
            return Outcome(admin.evidence.database_id, acted=False)
        stored = _stored_slots(admin, profile)
        keys = recovery_keys(profile, old_recovery_keys)
        check_recovery_key(admin, profile)
        either.save(profile_file)
        try:
            outcome = _release(admin, stored, keys, credentials)
        except CounterError as error:
            error.args = (
                f"{error}. An upgrade cannot change the counter: if the new charter pins another, "
                "make it again with `sealite charter --from` and without --counter",
            )
            raise
    if outcome.database_id:
        accepting(measurement).save(profile_file)
    return outcome


def _stored_slots(admin: Admin, profile: Profile) -> list[KeySlots]:
    if profile.database_id is None:
        raise ConfigurationError("set the profile's database_id to the database to unlock")
    if admin.status().state == "empty":
        raise TamperError(
            f"the server has no data, so database {profile.database_id.hex()} is not there; have "
            "the host put its files back, or restore a backup"
        )
    stored = [KeySlots.verify(slots) for slots in admin.key_slots()]
    if ours := [slots for slots in stored if slots.database_id == profile.database_id]:
        return ours
    found = ", ".join(slots.database_id.hex() for slots in stored) or "no database"
    raise TamperError(
        f"the server's key slots are those of {found}, not of {profile.database_id.hex()}; "
        "have the host put this database's files back"
    )


def _release(
    admin: Admin, stored: list[KeySlots], keys: list[PrivateKey], credentials: bytes
) -> Outcome:
    shares = {slots.digest: share for slots in stored if (share := slots.shares.open(keys))}
    if not shares:
        raise LockedError(
            "the database has no share for your recovery key; put the right key in the profile, "
            "give a replaced one to `sealite upgrade --old-recovery-key`, or leave this to the "
            "other owners"
        )
    if credentials:
        admin.stage_credentials(credentials)
    return Outcome(admin.release(shares).database_id, threshold=stored[0].shares.threshold)
