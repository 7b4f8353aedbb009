"""`sealite status`: how a server on this host is doing. It takes no key."""

import argparse
import json
from pathlib import Path

from sealite_command.options import Commands


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "status",
        help="show a server's state and health, on its host",
        description="Show the status of the server on DIR. The exit status is 0 if it is\n"
        "healthy, 14 if it waits for its owners, 13 without its counter, 12 if another copy took\n"
        "over, and otherwise 1. None of this is attested: for that, see `sealite attest`.",
        epilog="examples:\n  sealite status /var/lib/sealite\n  sealite status demo --json",
    )
    parser.add_argument("directory", metavar="DIR", type=Path)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print one JSON object")
    form.add_argument("--quiet", action="store_true", help="print nothing, as a health check")
    return parser


def run(options: argparse.Namespace) -> int:
    from sealite_launcher.monitoring.metrics import family
    from sealite_launcher.monitoring.status import read_status

    status = read_status(options.directory)
    problem, reason = status.health()
    facts = {
        "state": status.state,
        "healthy": not problem,
        "problem": reason if problem else None,
        "port": status.port,
        "counter_reachable": status.counter_reachable,
        "last_backup_age_seconds": status.last_backup_age_seconds,
        **{
            name: number
            for name, number in status.numbers.items()
            if not name.startswith(("fault", "failed_end", "anchor", "refusals"))
        },
    }
    refusals = family(status.numbers, "refusals")
    if options.json:
        print(json.dumps({**facts, "refusals": refusals}, indent=2))
    elif not options.quiet:
        facts["refusals"] = ", ".join(f"{kind} {n}" for kind, n in refusals.items() if n) or None
        for name, value in facts.items():
            if value is not None:
                shown = ("no", "yes")[value] if isinstance(value, bool) else value
                print(f"{name.replace('_', ' '):23} {shown}")
    return problem
