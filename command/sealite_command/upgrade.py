"""`sealite upgrade`: an owner approves the new build that the host has started."""

import argparse
from pathlib import Path

from sealite import admin
from sealite_command.options import Commands, add_profile_option, chosen_profile_file, hexadecimal
from sealite_command.owners import (
    add_credentials_option,
    add_old_keys_option,
    chosen_credentials,
    describe,
)


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "upgrade",
        help="move the database to a new build or charter",
        description="Once the host has started a new build, attest it and give it your share of\n"
        "the master key. With enough shares it replaces that key, which shuts out the old\n"
        "build. Every owner runs this afterwards too, to pin the new build alone.",
        epilog="example:\n  sealite upgrade v2 --profile alice.toml",
    )
    parser.add_argument("build", metavar="BUILD", help="a build that you made, or its MRENCLAVE")
    add_profile_option(parser)
    add_old_keys_option(parser)
    add_credentials_option(parser, "to replace the old ones")
    return parser


def run(options: argparse.Namespace) -> int:
    outcome = admin.upgrade(
        chosen_profile_file(options),
        _measurement(options),
        options.old_recovery_keys,
        chosen_credentials(options),
    )
    print(describe(outcome, "upgraded"))
    return 0


def _measurement(options: argparse.Namespace) -> bytes:
    if Path(options.build).is_dir():
        from sealite_manifest.build import Build

        return Build.load(Path(options.build)).measurement
    try:
        measurement = hexadecimal(32)(options.build)
    except argparse.ArgumentTypeError as error:
        options.usage_error(f"{error}, nor a build's directory")
    return measurement
