"""`sealite backup`: writes a sealed backup, or checks one."""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import BinaryIO

from sealite._files import PRIVATE, sync
from sealite.admin import Admin, Backup, verify_backup
from sealite.errors import ConfigurationError
from sealite_command.options import Commands, add_profile_option, chosen_profile
from sealite_command.owners import add_made_by_option, backup_signer, host_time, printing_warnings
from sealite_command.progress import progress_bar
from sealite_command.signals import unwind_on_termination


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "backup",
        help="write or check an encrypted backup",
        description="Write one consistent state of the database to FILE while the server keeps\n"
        "serving. It takes as many owners to restore it as to unlock the server.\n"
        "The profile is an owner's, or that of a user with the role backup.",
        epilog="examples:\n  sealite backup monday.backup --profile alice.toml\n"
        "  sealite backup --verify monday.backup --profile alice.toml",
    )
    parser.add_argument("file", metavar="FILE", help="a new file, or - for standard output")
    add_profile_option(parser)
    parser.add_argument(
        "--verify", action="store_true", help="check every byte of FILE instead; needs no server"
    )
    parser.add_argument("--force", action="store_true", help="replace FILE if it exists")
    add_made_by_option(parser)
    return parser


def run(options: argparse.Namespace) -> int:
    path = Path(options.file)
    if options.verify:
        print(f"ok: {path}: {_summary(checked_backup(path, backup_signer(options)))}")
    elif options.file == "-":
        if sys.stdout.isatty():
            options.usage_error("a backup is binary; send it to a file or a pipe")
        _download(options, sys.stdout.buffer)
    else:
        print(f"{path}: {_summary(_write(options, path))}")
    return 0


def _write(options: argparse.Namespace, path: Path) -> Backup:
    """The file appears only once it is whole, has been read back, and is on the disk."""
    if path.exists() and not (options.force and path.is_file()):
        raise ConfigurationError(f"{path} exists; choose another name, or add --force")
    if not path.parent.is_dir():
        raise ConfigurationError(f"{path.parent} is not a directory; make it first")
    signer = backup_signer(options)
    with (
        unwind_on_termination(),
        tempfile.TemporaryDirectory(prefix=".sealite-backup-", dir=path.parent) as directory,
    ):
        draft = Path(directory, path.name)
        draft.touch(PRIVATE)
        with draft.open("wb") as file:
            _download(options, file)
        backup = checked_backup(draft, signer)
        sync(draft)
        draft.replace(path)
    sync(path.parent)
    return backup


def _download(options: argparse.Namespace, file: BinaryIO) -> None:
    with (
        printing_warnings(),
        Admin(chosen_profile(options)) as admin,
        progress_bar("backup") as show,
    ):
        admin.backup(file.write, show)
    file.flush()


def checked_backup(path: Path, database_id: bytes) -> Backup:
    with progress_bar("verify") as show:
        return verify_backup(path, database_id, show)


def _summary(backup: Backup) -> str:
    return (
        f"database {backup.database_id.hex()}, {backup.size} bytes, made {host_time(backup.time)}; "
        f"{backup.shares.threshold} of {len(backup.shares.boxes)} owners can restore it"
    )
