"""`sealite unlock`: an owner gives a locked server a share of its key, once or whenever needed."""

import argparse
import time
from pathlib import Path

from sealite import admin
from sealite.errors import ConfigurationError, Error
from sealite.keys import load_recovery_key
from sealite.profile import Profile
from sealite_command.hosting import until_stopped
from sealite_command.options import Commands, add_profile_option, chosen_profile_file, seconds
from sealite_command.owners import add_credentials_option, chosen_credentials, describe


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "unlock",
        help="unlock a server that has lost its sealing key",
        description="Attest a locked server and give it your share of the master key. It serves\n"
        "once enough owners have. Only the build that the owners last approved gets a share.",
        epilog="examples:\n  sealite unlock --profile alice.toml\n"
        "  sealite unlock --profile alice.toml --watch",
    )
    add_profile_option(parser)
    parser.add_argument(
        "--watch", action="store_true", help="keep running, and unlock whenever it is locked"
    )
    parser.add_argument(
        "--interval", metavar="SECONDS", type=seconds, default=5.0, help="of --watch (default: 5)"
    )
    add_credentials_option(parser, "to replace those that have expired")
    return parser


def run(options: argparse.Namespace) -> int:
    file, credentials = chosen_profile_file(options), chosen_credentials(options)
    if not options.watch:
        print(describe(admin.unlock(file, credentials), "unlocked"))
        return 0

    # A mistake should show now, and not on the night when the key is needed.
    profile = Profile.load(file)
    load_recovery_key(profile.identity)
    if profile.database_id is None:
        raise ConfigurationError(
            "set the profile's database_id to the database to watch, with `sealite accept`"
        )
    with until_stopped():
        _watch(file, credentials, options.interval)
    return 0


def _watch(file: Path, credentials: bytes, interval_s: float) -> None:
    """The profile is read each time, so that an upgrade takes effect. Only changes are printed."""
    last = ""
    while True:
        try:
            line = describe(admin.unlock(file, credentials), "unlocked")
        except (Error, OSError) as error:
            line = f"not unlocked: {error}"
        if line != last:
            print(line, flush=True)
        last = line
        time.sleep(interval_s)
