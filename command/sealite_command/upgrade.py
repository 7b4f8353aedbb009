"""`sealite upgrade`: an owner approves a new build, once the host has started it or beforehand."""

import argparse
import sys
import time
from functools import partial
from pathlib import Path

from sealite import admin
from sealite.errors import ConfigurationError, OperationalError
from sealite.keys import identity_in
from sealite.profile import Profile
from sealite_command.access_key import add_access_key_option, chosen_access_key
from sealite_command.hosting import until_stopped
from sealite_command.options import (
    Commands,
    add_profile_option,
    chosen_profile_file,
    measurement_of,
    seconds,
)
from sealite_command.owners import (
    add_credentials_option,
    add_old_keys_option,
    chosen_credentials,
    describe,
    print_accept_command,
    warn_unless_protected,
)


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "upgrade",
        help="move the database to a new build or charter",
        description="Once the host has started a new build, attest it and give it your share of\n"
        "the master key. With enough shares it replaces that key, which shuts out the old\n"
        "build. Every owner runs this afterwards too, to pin the new build alone.\n\n"
        "With --wait, run it while the old build still serves. It keeps running, and does all\n"
        "of that when the new build appears. Stopping it withdraws the approval.",
        epilog="examples:\n  sealite upgrade v2 --profile alice.toml\n"
        "  sealite upgrade v2 --profile alice.toml --wait",
    )
    parser.add_argument("build", metavar="BUILD", help="a build that you made, or its MRENCLAVE")
    add_profile_option(parser)
    parser.add_argument(
        "--wait", action="store_true", help="approve now, for when the host starts BUILD"
    )
    parser.add_argument(
        "--interval", metavar="SECONDS", type=seconds, help="of --wait (default: 1)"
    )
    parser.add_argument(
        "--old-identity",
        metavar="D/NAME",
        type=Path,
        help="for --wait: your keys in the old charter, if the new one replaces them",
    )
    add_old_keys_option(parser)
    add_credentials_option(parser, "to replace the old ones")
    add_access_key_option(parser, "if the new charter has another archive")
    return parser


def run(options: argparse.Namespace) -> int:
    if not options.wait and (options.interval or options.old_identity):
        options.usage_error("--interval and --old-identity need --wait")
    file, measurement = chosen_profile_file(options), measurement_of(options.build, options)
    credentials, access_key = chosen_credentials(options), chosen_access_key(options)
    _review(Path(options.build) / "charter.toml")
    if options.wait:
        build, check = Path(options.build), None
        if build.is_dir():
            _check_owner(build, Profile.load(file))
            check = partial(_check_charter, build, access_key)
        old = options.old_identity
        approval = admin.WaitingUpgrade(
            file,
            measurement,
            options.old_recovery_keys,
            credentials,
            old_identity=old and identity_in(old.parent, old.name),
            check=check,
            archive_credentials=access_key,
        )
        outcome = _wait(approval, measurement, options.interval or 1.0)
    else:
        outcome = admin.upgrade(
            file, measurement, options.old_recovery_keys, credentials, access_key
        )
    print(describe(outcome, "upgraded"))
    if outcome.database_id:
        print_accept_command(f"--build {measurement.hex()}")
        warn_unless_protected(file)
    return 0


def _review(file: Path) -> None:
    """A build that is named by its measurement alone has no charter to show."""
    from sealite_manifest.charter import Charter

    charter = Charter.load(file) if file.is_file() else None
    if charter and charter.archive:
        print(charter.archive.describe(), file=sys.stderr)
    if charter and (disclosure := charter.disclosure()):
        print(f"warning: {disclosure}", file=sys.stderr)


def _check_owner(build: Path, profile: Profile) -> None:
    """The new build turns away an owner whom it does not know, and by then the server is down."""
    from sealite_manifest.charter import Charter, Owner

    owners = Charter.load(build / "charter.toml").owners
    if all(owner != Owner.of(owner.name, profile.identity) for owner in owners):
        raise ConfigurationError(
            f"the charter of {build} has no owner with the profile's key and recovery key; put "
            "that charter's keys in the profile, or leave the upgrade to its owners"
        )


def _check_charter(build: Path, access_key: admin.ArchiveOffer, old: admin.Charter) -> None:
    """Refuses a build that could never take over, as far as the old one tells of its charter."""
    from sealite_manifest.charter import Charter

    new = Charter.load(build / "charter.toml")
    if (new.oblivious is not None) != old.oblivious:
        contrast = "is oblivious, but the database is not"
        if old.oblivious:
            contrast = "is not oblivious, but the database is"
        raise ConfigurationError(
            f"the charter of {build} {contrast}; use a charter of the same mode, and change the "
            "mode by an export and an import"
        )
    if new.counter.kind != old.counter:
        raise ConfigurationError(
            f"the charter of {build} pins a counter of the kind {new.counter.kind}, but the "
            f"database's is of the kind {old.counter}; keep the counter, or change it by a backup "
            "and a restore"
        )
    if len(new.owners) < old.threshold:
        raise ConfigurationError(
            f"the charter of {build} has fewer owners than the {old.threshold} whose shares the "
            "upgrade takes; upgrade twice: first lower the threshold, and then remove the owners"
        )
    if new.archive and new.archive.digest() != old.archive_pin:
        _check_access_key(old, access_key)


def _check_access_key(old: admin.Charter, access_key: admin.ArchiveOffer) -> None:
    """A key in the environment may be the old archive's, so it serves only for a first one."""
    if not callable(access_key) or (not old.archive_pin and access_key()):
        return
    change = "changes the archive" if old.archive_pin else "has an archive"
    if len(old.owners) == 1:
        raise ConfigurationError(
            f"the new charter {change}; give its writer's access key by --archive-credentials"
        )
    print(
        f"warning: the new charter {change}, so your share will be kept back, with the server "
        "down, until somebody gives --archive-credentials",
        file=sys.stderr,
    )


def _wait(approval: admin.WaitingUpgrade, measurement: bytes, interval_s: float) -> admin.Outcome:
    """Only changes are printed."""
    with until_stopped():
        print_accept_command(f"--next {measurement.hex()}")
        last = ""
        while (outcome := approval.poll()) is None:
            if approval.state != last:
                print(f"waiting: {approval.state}", flush=True)
            last = approval.state
            time.sleep(interval_s)
        return outcome
    approval.withdraw()
    raise OperationalError("stopped, so the approval is withdrawn")
