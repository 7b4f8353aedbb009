"""The SEALITE commands, one method for each. docs/reference/protocol.md lists them."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from nacl.public import PrivateKey

from sealite import _messages
from sealite._pins import digest_of
from sealite._replies import Reply, split_row
from sealite._session import Session, administrative_session, check_database
from sealite.admin._archive import (
    ArchiveCredentials,
    ArchiveOffer,
    ArchiveStatus,
    explaining_archive_errors,
    offered,
)
from sealite.admin._column_names import ColumnName, Columns, parse_columns
from sealite.admin._key_slots import KeySlots
from sealite.admin._signature import sign
from sealite.attestation import Evidence
from sealite.errors import (
    AttestationError,
    ConfigurationError,
    DatabaseError,
    LockedError,
    OperationalError,
    ProgrammingError,
    StaleDataError,
    TamperError,
)
from sealite.keys import key_sha256, load_recovery_key
from sealite.profile import Address, Profile, as_profile

Progress = Callable[[int, int], None]
"""Takes how much is done, and the total."""

_UNRECORDED = "SL002"


class UnrecordedWarning(RuntimeWarning):
    """The server sent a backup or an export that it could not add to the audit record yet."""


@dataclass(frozen=True)
class Status:
    state: str
    """`empty`, `locked` or `serving`."""
    database_id: bytes | None


@dataclass(frozen=True)
class Charter:
    """What the server says of the charter that it was built with."""

    owners: tuple[str, ...]
    recovery_keys: Mapping[bytes, bytes]
    """By the digest of each owner's key."""
    threshold: int
    multi_party: bool
    counter: str
    oblivious: bool | None = None
    """None unless the server is serving."""
    archive_pin: bytes | None = None
    """As in `ArchiveStatus`. Known only to the `check` of a waiting upgrade."""


@dataclass(frozen=True)
class Challenge:
    nonce: bytes
    database_id: bytes
    """The database's, or the one that it will get."""


@dataclass(frozen=True)
class Act:
    time: int
    """A Unix time, by the host's clock."""
    actor: str
    act: str
    detail: str


@dataclass(frozen=True)
class User:
    name: str
    key_sha256: bytes
    rights: str
    """The role, and then each grant."""


@dataclass(frozen=True)
class CipherChange:
    """None stands for a plain column."""

    name: ColumnName
    definition: str
    """The table's present one."""
    old: bytes | None = field(repr=False)
    new: bytes | None = field(repr=False)
    label: str | None

    def arguments(self) -> str:
        table, column = (name.encode() for name in self.name)
        label = self.label.encode() if self.label else None
        parts = (table, digest_of(self.definition), column, self.old, self.new, label)
        return " ".join("NONE" if part is None else part.hex() for part in parts)


class Admin:
    """An attested session that, unlike `sealite.connect`, accepts an empty or locked server."""

    def __init__(self, profile: Profile | str | os.PathLike[str]) -> None:
        self._profile = as_profile(profile)
        self._attested = administrative_session(self._profile)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._attested.close()

    @property
    def evidence(self) -> Evidence:
        return self._attested.evidence

    @property
    def address(self) -> Address:
        """That of the profile's addresses which this session is with."""
        return self._attested.profile.addresses[0]

    @property
    def _session(self) -> Session:
        self._attested = self._attested.for_this_process()
        return self._attested

    def status(self) -> Status:
        return self._status_after("STATUS")

    def charter(self) -> Charter:
        rows = self._rows("CHARTER")
        threshold, multi_party, counter = rows[0][3:6]
        keys = {bytes.fromhex(row[1]): bytes.fromhex(row[2]) for row in rows}
        names = tuple(row[0] for row in rows)
        oblivious = self._session.state.padded if self.evidence.database_id else None
        return Charter(names, keys, int(threshold), multi_party == "1", counter, oblivious)

    def challenge(self) -> Challenge:
        [(nonce, database_id, *_)] = self._rows("CHALLENGE")
        return Challenge(bytes.fromhex(nonce), bytes.fromhex(database_id))

    def approve(self, command: str, share: bytes | None = None) -> int:
        """Sign a command for the server's present challenge. Returns how many owners have."""
        challenge, text = self.challenge(), f"SEALITE {command}".encode()
        terms = b"sealite approval\0" + challenge.nonce + challenge.database_id + text
        arguments = (text, *sign(self._profile.identity, terms), share or b"")
        [(count,)] = self._rows(f"APPROVE {' '.join(part.hex() for part in arguments)}")
        return int(count)

    def perform(self, command: str, upload: Iterable[bytes] | None = None) -> Status:
        """Run a creation, a restore or an adoption that has been approved."""
        request = _messages.query(f"SEALITE {command}")
        with explaining_archive_errors():
            return _status(self._session.exchange(request, may_commit=True, upload=upload).check())

    def stage_credentials(self, credentials: bytes) -> None:
        """The counter's, for the next attempt at a creation, unlock, restore or rekey."""
        self._rows(f"CREDENTIALS {credentials.hex()}")

    def stage_archive_credentials(self, credentials: ArchiveCredentials) -> None:
        """For the next attempt at a creation, restore, adoption, unlock, upgrade or rekey."""
        self._rows(f"ARCHIVE {credentials.encode().hex()}")

    def offer_archive_credentials(
        self, offer: ArchiveOffer, stored: Sequence[KeySlots] = ()
    ) -> None:
        """The server needs some if its charter has an archive, and the `stored` slots have none."""
        lacks = not any(slots.has_archive for slots in stored)
        if credentials := offered(offer, lambda: lacks and self.archive().state != "none"):
            self.stage_archive_credentials(credentials)

    def archive(self) -> ArchiveStatus:
        reply = self._session.exchange(_messages.query("SEALITE ARCHIVE"))
        if _is_unknown(reply):  # That build is older than archives.
            return ArchiveStatus("none")
        [(state, fault, pin, staged, *_)] = map(_texts, reply.check().rows)
        return ArchiveStatus(state, fault or None, bytes.fromhex(pin), staged == "1")

    def create(self, counter_credentials: bytes = b"") -> Status:
        """The enclave keeps the credentials under the master key. A file counter needs none."""
        return self._status_after(f"CREATE {counter_credentials.hex()}")

    def unlock(
        self,
        *,
        upgrade: bool = False,
        credentials: bytes = b"",
        old_keys: Sequence[PrivateKey] = (),
        archive_credentials: ArchiveOffer = None,
    ) -> Status:
        """Give the enclave this owner's shares. It stays locked until enough owners have.

        Only the build that the database's signed key slots name gets them, unless this is an
        `upgrade`. `credentials` replace the counter's, and `old_keys` are replaced recovery keys.
        """
        stored = self.verified_key_slots()
        running = self.evidence.report.mrenclave
        approved = [slots for slots in stored if upgrade or slots.measurement == running]
        if not approved:
            raise AttestationError(
                f"the server runs build {running.hex()}, and the database's key is for build "
                f"{stored[0].measurement.hex()}; have the host start that one. This one may be a "
                "retired build, so run `sealite upgrade` only if the owners have agreed on it"
            )
        keys = [load_recovery_key(self._profile.identity), *old_keys]
        shares = {slots.digest: share for slots in approved if (share := slots.shares.open(keys))}
        try:
            if not shares:
                raise LockedError(
                    "the database has no share for your recovery key, which therefore does not "
                    "open it; put the right key in the profile, give a replaced one to `sealite "
                    "upgrade --old-recovery-key`, or leave this to the other owners"
                )
            if credentials:
                self.stage_credentials(credentials)
            self.offer_archive_credentials(archive_credentials, approved)
            return self.release(shares)
        except (LockedError, StaleDataError):
            # After an interrupted upgrade, the slots that the counter names may be the others.
            if len(approved) < len(stored):
                raise LockedError(
                    "an upgrade was interrupted; finish it with `sealite upgrade`, or have the "
                    "host start the other build"
                ) from None
            raise

    def verified_key_slots(self) -> list[KeySlots]:
        """The server's key slots that the profile's database has signed. There is at least one."""
        pinned = self._profile.database_id
        if pinned is None:
            raise ConfigurationError(
                "set the profile's database_id to the database to unlock, with `sealite accept`"
            )
        if self.status().state == "empty":
            raise TamperError(
                f"the server has no data, so database {pinned.hex()} is not there; have the host "
                "put its files back, or restore a backup"
            )
        stored = [KeySlots.verify(slots) for slots in self.key_slots()]
        if ours := [slots for slots in stored if slots.database_id == pinned]:
            return ours
        found = ", ".join(slots.database_id.hex() for slots in stored) or "no database"
        raise TamperError(
            f"the server's key slots are those of {found}, another database than {pinned.hex()}; "
            "have the host put this database's files back. If the owners have restored a backup, "
            "ask one for the new id, and run `sealite accept`"
        )

    def key_slots(self) -> list[bytes]:
        return [bytes.fromhex(slots) for (slots,) in self._rows("SLOTS")]

    def source_key_slots(self) -> list[bytes]:
        """Those of each root in the directory that the host has put out for adoption."""
        return [bytes.fromhex(slots) for (slots,) in self._rows("SLOTS SOURCE")]

    def release(self, shares: Mapping[bytes, bytes]) -> Status:
        """Hand in opened shares, by the digest of the key slots that each is from."""
        pairs = (f"{digest.hex()} {share.hex()}" for digest, share in shares.items())
        with explaining_archive_errors():
            return self._status_after(f"RELEASE {' '.join(pairs)}")

    def rekey(self, on_progress: Progress | None = None) -> int:
        """Replace the master key, and then rewrite every block. Returns how many there are."""
        total = 0

        def report(row: bytes) -> None:
            nonlocal total
            done, total = map(int, _texts(row))
            if on_progress:
                on_progress(done, total)

        self._session.exchange(_messages.query("SEALITE REKEY"), on_row=report).check()
        return total

    def users(self) -> list[User]:
        return [User(name, bytes.fromhex(key), rights) for name, key, rights in self._rows("USERS")]

    def add_user(self, name: str, key_sha256: bytes, rights: bytes) -> None:
        """`rights` come from `compile_rights`."""
        self._change("USER ADD", name.encode(), key_sha256 + rights)

    def set_user(self, name: str, key_sha256: bytes, rights: bytes) -> None:
        """Add or replace a user. Their open sessions end."""
        self._change("USER SET", name.encode(), key_sha256 + rights)

    def revoke_user(self, name: str) -> None:
        self._change("USER REVOKE", name.encode())

    def procedures(self) -> list[str]:
        return [definition for (definition,) in self._rows("PROCEDURES")]

    def define_procedure(self, definition: str) -> None:
        """Add or replace `name(parameter TYPE, ...) AS statements`."""
        if not definition.strip() or "\0" in definition:
            raise ProgrammingError("the procedure's definition is empty, or is not text")
        self._change("PROCEDURE DEFINE", definition.encode())

    def drop_procedure(self, name: str) -> None:
        self._change("PROCEDURE DROP", name.encode())

    def settings(self) -> dict[str, str]:
        """The settings that owners choose for every session, by name."""
        return {row[0]: row[1] for row in self._rows("SETTINGS")}

    def set_setting(self, name: str, value: str) -> None:
        """Turning `foreign_keys` on ends the sessions of those who are not owners."""
        if name != "foreign_keys":
            raise ProgrammingError(f"there is no setting {name!r}; the only one is foreign_keys")
        if not isinstance(value, str) or value.lower() not in ("on", "off"):
            raise ProgrammingError(f"{name} is 'on' or 'off', not {value!r}")
        self._change(f"SET {name} {value.upper()}")

    def change_ciphers(
        self, changes: Sequence[CipherChange], on_progress: Callable[[int], None] | None = None
    ) -> dict[str, str]:
        """The server's part of `protect`, `rotate` and `unprotect`, which also check and pin.

        Returns the new definition of each table. `on_progress` gets the values done so far.
        """
        check_database(self.evidence, self._session.profile, administer=False)
        done: dict[str, int] = {}
        definitions: dict[str, str] = {}

        def take(row: bytes) -> None:
            kind, name, detail = _texts(row)
            if kind == "table":
                definitions[name] = detail
            elif on_progress:
                done[name] = int(detail)
                on_progress(sum(done.values()))

        reply = self._session.exchange(
            _messages.query(f"SEALITE PROTECT {' '.join(map(CipherChange.arguments, changes))}"),
            may_commit=True,
            on_row=take,
        )
        _checked(reply, "PROTECT")
        return definitions

    def purge(self) -> None:
        """Rewrite the database, so that no free page or statistic keeps a column's old values."""
        self._change("PURGE")

    def published(self) -> list[ColumnName]:
        return [ColumnName(*row) for row in self._rows("PUBLISHED")]

    def publish(self, columns: Columns) -> None:
        """Give the host these columns and their rowids, now and after each commit.

        Each table is an act of its own, so a refusal leaves the tables before it published.
        """
        self._change_tables("PUBLISH", columns)

    def unpublish(self, columns: Columns) -> None:
        self._change_tables("UNPUBLISH", columns)

    def audit(self) -> list[Act]:
        return [Act(int(time), *rest) for time, *rest in self._rows("AUDIT")]

    def verify(
        self, on_progress: Callable[[int, int], None], on_damage: Callable[[str], None]
    ) -> None:
        """Have the server check every stored block. Any damage ends in TamperError.

        `on_progress` gets the blocks checked and their total; `on_damage` gets a description.
        """

        def report(row: bytes) -> None:
            kind, checked, total, detail = _texts(row)
            if kind == "damaged":
                on_damage(detail)
            else:
                on_progress(int(checked), int(total))

        self._session.exchange(_messages.query("SEALITE VERIFY"), on_row=report).check()

    def backup(self, write: Callable[[bytes], object], on_progress: Progress | None = None) -> None:
        """Stream one snapshot to `write`, sealed under a key that is shared among the owners.

        Like `export`, it issues an UnrecordedWarning if the audit record lacks its entry.
        """
        self._download("BACKUP", write, on_progress)

    def export(self, write: Callable[[bytes], object], on_progress: Progress | None = None) -> None:
        """Stream one snapshot of the database to `write`, as an ordinary SQLite file.

        With several parties, enough of the others must have called `approve_export` first.
        """
        command = "EXPORT"
        if self._is_party():
            command = f"EXPORT TO {key_sha256(self._profile.identity).hex()}"
            self.approve(command)
        self._download(command, write, on_progress)

    def approve_export(self, party: str) -> int:
        """Agree that this party may export once. Returns how many parties have."""
        charter = self.charter()
        keys = dict(zip(charter.owners, charter.recovery_keys, strict=True))
        if not charter.multi_party or party not in keys:
            raise ProgrammingError(f"{party} is not a party of a multi-party charter")
        return self.approve(f"EXPORT TO {keys[party].hex()}")

    def _download(
        self, command: str, write: Callable[[bytes], object], on_progress: Progress | None
    ) -> None:
        done = 0

        def take(piece: bytes) -> None:
            nonlocal done
            try:
                write(piece)
            except OSError as error:  # Or it would pass for a lost connection.
                raise OperationalError(f"cannot write: {error.strerror or error}") from error
            done += len(piece)
            if on_progress:
                on_progress(done, self._session.state.transfer_bytes)

        reply = self._session.exchange(_messages.query(f"SEALITE {command}"), on_row=take).check()
        if _UNRECORDED in reply.notices:
            warnings.warn(reply.notices[_UNRECORDED], UnrecordedWarning, stacklevel=3)

    def _is_party(self) -> bool:
        """False for a user who may not ask, so that the refusal is of what they set out to do."""
        try:
            return self.charter().multi_party
        except DatabaseError as error:
            if error.sqlstate != "42501":
                raise
            return False

    def _change(self, command: str, *arguments: bytes) -> None:
        text = " ".join(["SEALITE", command, *(argument.hex() for argument in arguments)])
        _checked(self._session.exchange(_messages.query(text), may_commit=True), command)

    def _change_tables(self, command: str, columns: Columns) -> None:
        tables: dict[str, list[bytes]] = {}
        for table, column in parse_columns(columns):
            tables.setdefault(table, []).append(column.encode())
        for table, names in tables.items():
            self._change(command, table.encode(), *names)

    def _status_after(self, command: str) -> Status:
        return _status(self._session.exchange(_messages.query(f"SEALITE {command}")).check())

    def _rows(self, command: str) -> list[list[str]]:
        reply = self._session.exchange(_messages.query(f"SEALITE {command}"))
        return [_texts(row) for row in _checked(reply, command).rows]


def _checked(reply: Reply, command: str) -> Reply:
    """This client sends only commands that exist, so a server that lacks one is older."""
    if reply.error and str(reply.error).startswith("the user's name, role or grants are malformed"):
        reply.error.args = (
            "the user's name, role or grants are malformed, or the role is newer than the server's "
            "build; the owners can move it to a newer build with `sealite upgrade`",
        )
    if reply.error and _is_unknown(reply):
        reply.error.args = (
            "the server's build is older than this client, and has no command "
            f"SEALITE {command.split()[0]}; the owners can move it to a newer build with "
            "`sealite upgrade`",
        )
    return reply.check()


def _is_unknown(reply: Reply) -> bool:
    return str(reply.error).startswith("there is no such SEALITE command")


def _status(reply: Reply) -> Status:
    [(state, database_id)] = map(_texts, reply.rows)
    return Status(state, bytes.fromhex(database_id) or None)


def _texts(row: bytes) -> list[str]:
    return [(value or b"").decode(errors="replace") for value in split_row(row)]
