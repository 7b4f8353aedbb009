"""`sealite keygen`: a person's keys, and the public entry by which a charter names an owner."""

import argparse
from pathlib import Path

from sealite.errors import ConfigurationError
from sealite.keys import create_identity, identity_in
from sealite_command.options import Commands


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "keygen",
        help="make an owner's keys",
        description="Make NAME.crt, the private NAME.key and NAME.recovery, and NAME.owner, the\n"
        "public entry for whoever writes the charter. No key is ever overwritten.",
        epilog="example:\n  sealite keygen alice --directory keys",
    )
    parser.add_argument("name", metavar="NAME")
    parser.add_argument(
        "--directory", metavar="D", type=Path, default=Path(), help="default: the current one"
    )
    return parser


def run(options: argparse.Namespace) -> int:
    from sealite_manifest.charter import NAME_RULE, Owner, is_owner_name

    name, directory = options.name, options.directory
    if not is_owner_name(name) or "/" in name:
        options.usage_error(f"NAME {NAME_RULE}, with no slash; see --directory")
    identity, entry = identity_in(directory, name), directory / f"{name}.owner"
    files = [*vars(identity).values(), entry]
    # A new key would not match the public files that were made from the lost one.
    for public, needed in ((identity.certificate, [identity.key]), (entry, files)):
        if public.exists() and (lost := [str(file) for file in needed if not file.exists()]):
            raise ConfigurationError(
                f"{public} exists without {' and '.join(lost)}; put back what is missing, or "
                "make new keys in another --directory"
            )
    kept = [file for file in files if file.exists()]
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    Owner.of(name, create_identity(directory, name)).save(entry)
    for file in files:
        print(f"{'kept' if file in kept else 'made'} {file}")
    return 0
