"""Making a database, empty or from an earlier one, and pinning its id.

The enclave announces the id beforehand. An owner notes it beside the profile before approving, and
so can tell later, after a crash or once the others have approved, that this is the database meant.
"""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from nacl.public import PrivateKey

from sealite._files import replace_file
from sealite._next_build import settled
from sealite._search import find
from sealite.admin._archive import ArchiveOffer
from sealite.admin._backup_file import Backup
from sealite.admin._commands import Admin, Progress, Status
from sealite.admin._shares import ShareList
from sealite.errors import ConfigurationError, DatabaseError, LockedError, OperationalError
from sealite.keys import key_sha256, load_recovery_key
from sealite.profile import Profile

_NOT_AUTHORIZED = "42501"


@dataclass(frozen=True)
class Outcome:
    database_id: bytes | None
    """None while the server waits for more owners."""
    acted: bool = True
    """False if it had been done already."""
    threshold: int = 1


@dataclass(frozen=True)
class Succession:
    """One owner's part in a restore or an adoption."""

    noun: str
    shares: ShareList
    keys: Sequence[PrivateKey]
    credentials: bytes = field(repr=False)
    archive_credentials: ArchiveOffer

    def carry_out(
        self, admin: Admin, command: str, upload: Callable[[], Iterable[bytes]] | None = None
    ) -> Outcome:
        charter = admin.charter()
        threshold = max(charter.threshold, self.shares.threshold)
        if threshold > len(charter.owners):
            raise ConfigurationError(
                f"this {self.noun} takes {threshold} owners, and the server's charter has "
                f"{len(charter.owners)}; restore under a charter that names enough of its owners"
            )
        if self.credentials:
            admin.stage_credentials(self.credentials)
        admin.offer_archive_credentials(self.archive_credentials)
        if admin.approve(command, self.shares.open(self.keys)) < threshold:
            return Outcome(None, threshold=threshold)
        try:
            return Outcome(admin.perform(command, upload() if upload else None).database_id)
        except LockedError as error:
            error.args = (
                f"the {self.noun} does not open yet ({error}); the approvals are used up, and more "
                "of the owners of its time must be among those who approve again, with "
                "--old-recovery-key if they have replaced their key since",
            )
            raise


def create(
    profile_file: str | os.PathLike[str],
    credentials: bytes = b"",
    archive_credentials: ArchiveOffer = None,
) -> Outcome:
    """Have an empty server make a database. With several parties, each calls this."""
    profile = Profile.load(profile_file)
    if profile.database_id is not None:
        raise ConfigurationError(
            f"{profile_file} is for database {profile.database_id.hex()} already; a new database "
            "takes a new profile"
        )

    def act(admin: Admin, command: str) -> Outcome:
        if credentials:
            admin.stage_credentials(credentials)
        admin.offer_archive_credentials(archive_credentials)
        charter = admin.charter()
        if charter.multi_party and admin.approve(command) < charter.threshold:
            return Outcome(None, threshold=charter.threshold)
        return Outcome(admin.perform(command).database_id)

    return give_birth(profile, Path(profile_file), "CREATE", act)


def restore(
    profile_file: str | os.PathLike[str],
    backup: Backup,
    *,
    old_counter: str | None = None,
    old_recovery_keys: Sequence[Path] = (),
    credentials: bytes = b"",
    archive_credentials: ArchiveOffer = None,
    on_progress: Progress | None = None,
) -> Outcome:
    """Approve this backup in the place of the profile's database. The last owner needed sends it.

    `old_counter` is where the backup's counter is, if the new charter has another, or `lost`.
    """
    profile = Profile.load(profile_file)
    words = ["RESTORE", backup.digest.hex(), (profile.database_id or backup.database_id).hex()]
    if old_counter:
        words.append("LOST" if old_counter == "lost" else f"AT {old_counter.encode().hex()}")
    keys = recovery_keys(profile, old_recovery_keys)
    succession = Succession("backup", backup.shares, keys, credentials, archive_credentials)
    act = functools.partial(succession.carry_out, upload=lambda: backup.pieces(on_progress))
    return give_birth(profile, Path(profile_file), " ".join(words), act)


def recovery_keys(profile: Profile, old: Sequence[Path] = ()) -> list[PrivateKey]:
    identities = [profile.identity, *(replace(profile.identity, recovery_key=key) for key in old)]
    return [load_recovery_key(identity) for identity in identities]


def check_recovery_key(admin: Admin, profile: Profile) -> None:
    """Shares go to the key in the charter, so a wrong one must show before they are needed.

    It passes a user, who has no share, and an owner whose key is not at hand.
    """
    file = profile.identity.recovery_key
    if file is None or not file.exists():
        return
    try:
        listed = admin.charter().recovery_keys.get(key_sha256(profile.identity))
    except DatabaseError as error:
        if error.sqlstate != _NOT_AUTHORIZED:
            raise
        return
    if listed and listed != bytes(load_recovery_key(profile.identity).public_key):
        raise ConfigurationError(
            f"the charter's recovery key for you is not {file}, so you could not unlock; put the "
            "charter's key in the profile (one that it replaced goes in --old-recovery-key), or "
            "correct the charter"
        )


def _check_restored(admin: Admin, database_id: bytes, command: str) -> None:
    """The announced id goes to whatever is made first, which need not be what was approved."""
    births = [act.detail for act in admin.audit() if act.act in ("create", "restore", "adopt")]
    if births[-1:] != [f"SEALITE {command}"]:
        raise OperationalError(
            f"the server has database {database_id.hex()}, which other owners made, but not by "
            f"this {'adoption' if command.startswith('ADOPT') else 'restore'}; ask them what it "
            "holds. Your profile is unchanged"
        )


def _cradle(command: str, noted: Sequence[str], profile: Profile) -> tuple[Admin, Status]:
    """A session with the profile's first server, if that is empty or has had this very birth."""
    with contextlib.ExitStack() as on_failure:
        admin = on_failure.enter_context(Admin(profile.at(profile.addresses[0])))
        status = _check_cradle(admin, command, noted)
        on_failure.pop_all()
    return admin, status


def _check_cradle(admin: Admin, command: str, noted: Sequence[str]) -> Status:
    status = admin.status()
    # Under a multi-party charter, no fewer than k parties can have made it.
    by_parties = command == "CREATE" and admin.charter().multi_party
    if status.database_id and (by_parties or f"{status.database_id.hex()} {command}" in noted):
        if command != "CREATE":
            _check_restored(admin, status.database_id, command)
    elif status.state != "empty":
        which = f"database {status.database_id.hex()}" if status.database_id else "a locked one"
        raise OperationalError(
            f"the server is not empty: it has {which}. If another owner made that, confirm "
            "its id with them and give it to `sealite accept`; else serve an empty directory"
        )
    return status


def give_birth(
    profile: Profile, file: Path, command: str, act: Callable[[Admin, str], Outcome]
) -> Outcome:
    profile = settled(profile)  # The note of an upgrade names the id that is about to change.
    notes = file.with_name(f"{file.name}.approved")
    noted = notes.read_text().splitlines() if notes.exists() else []
    unpinned = replace(profile, database_id=None, next_mrenclave=None)
    attempt = functools.partial(_cradle, command, noted)
    admin, status = find(unpinned, attempt, lambda late: late[0].close())
    with admin:
        if status.database_id:
            outcome = Outcome(status.database_id, acted=False)
        else:
            check_recovery_key(admin, profile)
            announced = admin.challenge().database_id
            noted.append(f"{announced.hex()} {command}")
            replace_file(notes, "".join(f"{line}\n" for line in dict.fromkeys(noted)).encode())
            outcome = act(admin, command)
            # An earlier attempt may turn out to have succeeded, and it need not have been ours.
            if outcome.database_id not in (None, announced):
                return give_birth(profile, file, command, act)
            if outcome.database_id and command != "CREATE":  # Even the id proves nothing.
                give_birth(profile, file, command, act)
    if outcome.database_id:
        replace(profile, database_id=outcome.database_id).save(file)
        notes.unlink(missing_ok=True)
    return outcome
