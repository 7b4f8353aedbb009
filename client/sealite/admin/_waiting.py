"""An owner's approval of the next build, which waits on the owner's machine for the host's restart.

The enclave knows nothing of it, so the old build restarts as ever, and any release can be upgraded.

1. The share goes to the approved build alone, once that is attested.
2. It is a share of key slots that the old build was seen to serve, with no upgrade since the
   approval. So a host that hides an upgrade from this owner gets no later key for a retired build.
3. It goes to one attempt. If that fails, or the host restarts the server, the approval is spent.
4. The approval stands only while the owner's profile names the build as its next.
"""

import contextlib
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from sealite import _next_build
from sealite.admin._archive import ArchiveOffer
from sealite.admin._birth import Outcome, check_recovery_key, recovery_keys
from sealite.admin._commands import Admin, Charter
from sealite.admin._key_slots import KeySlots
from sealite.admin._recovery import explaining_counter_errors
from sealite.errors import ArchiveError, ConfigurationError, Error, LockedError, OperationalError
from sealite.profile import Address, Identity, Profile

_UNKNOWN_CLIENT = "28000"
# A share of key slots that do not exist. It replaces the owner's real one, and counts for nothing.
_NO_SHARE = {bytes(32): bytes(33)}
_SHARE_LEFT = (
    "A copy of the new build that the host has kept running may still hold your share; "
    "`sealite rekey` on the old build keeps that from upgrading"
)


class _FinalError(Exception):
    """Carries the error that ends the approval past those that only delay it."""

    def __init__(self, error: Error) -> None:
        self.error = error


class WaitingUpgrade:
    """Call `poll` now and then, until it returns an outcome or raises, or else call `withdraw`.

    `old_identity` is for the old build, if the new charter replaces this owner's keys.
    `check` gets the charter of the build that serves now, if one does, and may raise to refuse.
    """

    def __init__(
        self,
        profile_file: str | os.PathLike[str],
        measurement: bytes,
        old_recovery_keys: Sequence[Path] = (),
        credentials: bytes = b"",
        old_identity: Identity | None = None,
        check: Callable[[Charter], None] | None = None,
        archive_credentials: ArchiveOffer = None,
    ) -> None:
        self._file = Path(profile_file).absolute()
        self._measurement = measurement
        self._credentials = credentials
        self._archive_credentials = archive_credentials
        self._old_identity = old_identity
        self._profile = profile = _next_build.settled(Profile.load(self._file))
        self._attempt: bytes | None = None  # The challenge of the server that got the share.
        self._share_at: Address | None = None
        self._delivered = False
        self._ended = False
        self.state = "nothing has been tried yet"
        """What it is waiting for, as of the latest `poll`."""

        if profile.policy.signer:
            raise ConfigurationError(
                "an approval can wait only under a profile that pins attestation.mrenclave, since "
                "one with attestation.mrsigner cannot tell the old build from any other"
            )
        if old_identity and old_identity.recovery_key:
            old_recovery_keys = [*old_recovery_keys, old_identity.recovery_key]
        self._keys = recovery_keys(profile, old_recovery_keys)
        self._begin(check)
        self._profile = _next_build.expecting(profile, measurement)
        _next_build.save(self._profile, self._file)

    def poll(self) -> Outcome | None:
        """Look at the server once. An error means that the approval has ended."""
        if self._ended:
            raise OperationalError("this approval has ended; approve again")
        try:
            self._check_profile()
            with self._connect() as admin:
                if admin.evidence.report.mrenclave != self._measurement:
                    self._watch_old_build(admin)
                    return None
                outcome = self._meet_new_build(admin)
            if outcome:
                pinned = _next_build.accepting(Profile.load(self._file), self._measurement)
                _next_build.save(pinned, self._file)
                self._ended = True
            return outcome
        except _FinalError as ended:
            self._ended = True
            raise ended.error from None
        except (Error, OSError) as error:
            self.state = str(error)
            return None

    def withdraw(self) -> None:
        """End the approval, and take the build out of the profile.

        A share that waits in the new build for the others is taken back, or else this raises.
        """
        self._ended = True
        profile = _next_build.settled(Profile.load(self._file))
        if profile.next_mrenclave == self._measurement:
            _next_build.save(replace(profile, next_mrenclave=None), self._file)
        if not self._take_share_back():
            raise OperationalError(self._too_late())

    def _begin(self, check: Callable[[Charter], None] | None) -> None:
        """A mistake should show now, and not during the outage."""
        try:
            admin = self._connect()
        except Error as error:
            if error.sqlstate == _UNKNOWN_CLIENT:
                error.args = (f"{error}. If the new charter replaces your key, add --old-identity",)
            raise
        with admin:
            stored = admin.verified_key_slots()
            serving = admin.evidence.database_id is not None
            if not serving and admin.evidence.report.mrenclave != self._measurement:
                raise LockedError("the old build is locked; run `sealite unlock` first")
            self._slots = {slots.digest for slots in stored}
            self._upgrades = _count_upgrades(admin) if serving else None
            self._old_pin = admin.archive().pin if serving else None
            charter = replace(admin.charter(), archive_pin=self._old_pin)
        if check and serving:
            check(charter)
        if self._credentials and (charter.multi_party or charter.counter != "etcd"):
            raise ConfigurationError(
                "leave out --counter: only etcd takes credentials, and in multi-party mode only "
                "from its keeper"
            )
        if not self._open(stored):
            raise LockedError(
                "the database has no share for your recovery key; put the right key in the "
                "profile, give a replaced one to --old-recovery-key, or leave this to the others"
            )

    def _connect(self, address: Address | None = None) -> Admin:
        profile = self._profile.at(address) if address else self._profile
        either = _next_build.accepting(profile, *profile.policy.mrenclave, self._measurement)
        try:
            return Admin(either)
        except Error as error:
            if error.sqlstate != _UNKNOWN_CLIENT or self._old_identity is None:
                raise
        return Admin(replace(either, identity=self._old_identity))

    def _check_profile(self) -> None:
        profile = Profile.load(self._file)
        builds = (profile.next_mrenclave,) if profile.next_mrenclave else profile.policy.mrenclave
        if self._measurement not in builds or profile.database_id != self._profile.database_id:
            message = f"{self._file} no longer names the build, so the approval is withdrawn"
            raise _FinalError(
                OperationalError(message if self._take_share_back() else self._too_late())
            )
        self._profile = profile

    def _watch_old_build(self, admin: Admin) -> None:
        if self._attempt:
            raise self._spent("the host has gone back to the old build")
        if admin.evidence.database_id is None:
            self.state = "the old build is locked or empty; `sealite unlock` unlocks it"
            return
        slots = {slots.digest for slots in admin.verified_key_slots()}
        if slots != self._slots:  # A rekey or an unlock makes new ones too.
            if _count_upgrades(admin) != self._upgrades:
                raise self._spent("the database has had another upgrade; see `sealite audit`")
            self._slots = slots
        self.state = f"the host has yet to start build {self._measurement.hex()}"

    def _meet_new_build(self, admin: Admin) -> Outcome | None:
        """The other owners can finish the upgrade between any two commands, which is no failure."""
        pinned = self._profile.database_id
        try:
            if admin.evidence.database_id is None:
                self._give_share(admin)
        except _FinalError:
            if admin.status().database_id != pinned:
                raise
        if admin.status().database_id == pinned:
            return Outcome(pinned, acted=self._attempt is not None)
        self.state = "your share is in, and the new build waits for the other owners'"
        return None

    def _give_share(self, admin: Admin) -> None:
        nonce = admin.challenge().nonce
        if self._attempt not in (None, nonce):
            raise self._spent("the attempt has failed, or the host has restarted the new build")
        if self._delivered:
            return
        shares = self._open(stored := admin.verified_key_slots())
        if not shares:
            raise LockedError(
                "the new build has key slots that the old one was not seen to serve; have the "
                "host start the old build, or check with the owners and run `sealite upgrade`"
            )
        check_recovery_key(admin, self._profile)
        if self._credentials:
            admin.stage_credentials(self._credentials)
        admin.offer_archive_credentials(self._archive_credentials, stored)
        self._require_archive_credentials(admin, stored)
        self._attempt, self._share_at = nonce, admin.address
        try:
            with explaining_counter_errors():
                admin.release(shares)
        except Error as error:
            # After a lost connection the next poll finds out, and wrong shares wait for more.
            if error.sqlstate and not isinstance(error, LockedError):
                raise _FinalError(error) from None
            raise
        self._delivered = True

    def _require_archive_credentials(self, admin: Admin, stored: Sequence[KeySlots]) -> None:
        """An attempt without them would fail, and spend every owner's approval."""
        archive = admin.archive()
        has_some = any(slots.has_archive for slots in stored)
        is_same = has_some and self._old_pin in (None, archive.pin)
        if archive.pin and not is_same and not archive.is_staged:
            raise ArchiveError(
                "your share is kept back until the new build has the access key for its new "
                "archive; an owner gives it by `sealite upgrade --archive-credentials`"
            )

    def _open(self, stored: Sequence[KeySlots]) -> dict[bytes, bytes]:
        seen = (slots for slots in stored if slots.digest in self._slots)
        return {slots.digest: share for slots in seen if (share := slots.shares.open(self._keys))}

    def _take_share_back(self) -> bool:
        if self._attempt is None:
            return True
        with contextlib.suppress(Error), self._connect(self._share_at) as admin:
            # Only the enclave that got the share, in the same attempt, has that challenge.
            if admin.challenge().nonce == self._attempt:
                return admin.release(_NO_SHARE).state == "locked"
        return False

    def _too_late(self) -> str:
        return (
            "the approval is withdrawn, but your share had been given, and could not be taken "
            f"back. Ask the other owners whether the upgrade went ahead. {_SHARE_LEFT}"
        )

    def _spent(self, cause: str) -> _FinalError:
        message = f"the approval is spent: {cause}. Approve again if the owners still agree"
        return _FinalError(
            OperationalError(f"{message}. {_SHARE_LEFT}" if self._attempt else message)
        )


def _count_upgrades(admin: Admin) -> int:
    return sum(act.act == "upgrade" for act in admin.audit())
