"""`sealite export`: the database as a plain SQLite file."""

import argparse
import sys

from sealite.admin import Admin
from sealite_command.options import Commands, add_profile_option, chosen_profile
from sealite_command.owners import printing_warnings
from sealite_command.progress import progress_bar
from sealite_command.signals import unwind_on_termination


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "export",
        help="write the database to a plain SQLite file",
        description="Write one snapshot of the database to a plain, unencrypted SQLite file,\n"
        "which only you can read. The server keeps serving.",
        epilog="example:\n  sealite export --profile demo/profile.toml copy.db",
    )
    add_profile_option(parser)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument(
        "file", metavar="FILE", nargs="?", help="the file to write, or - for standard output"
    )
    what.add_argument(
        "--approve", metavar="PARTY", help="in multi-party mode: agree that PARTY may export once"
    )
    parser.add_argument("--force", action="store_true", help="replace FILE if it exists")
    return parser


def run(options: argparse.Namespace) -> int:
    from sealite.transfer import export_file, export_stream  # Other commands start faster.

    profile = chosen_profile(options)
    if options.approve:
        with Admin(profile) as admin:
            count, threshold = admin.approve_export(options.approve), admin.charter().threshold
        print(f"approved by {count} of the {threshold} parties that it takes")
        return 0
    if options.file == "-" and sys.stdout.isatty():
        options.usage_error("standard output is a terminal; redirect it, or name a file")
    with unwind_on_termination(), printing_warnings(), progress_bar("exporting") as progress:
        if options.file == "-":
            export_stream(profile, sys.stdout.buffer, on_progress=progress)
        else:
            export_file(profile, options.file, force=options.force, on_progress=progress)
    return 0
