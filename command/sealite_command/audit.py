"""`sealite audit`: the record of administrative acts."""

import argparse
import dataclasses
import json

from sealite.admin import Admin
from sealite_command.options import Commands, add_profile_option, chosen_profile
from sealite_command.owners import host_time


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "audit",
        help="list the administrative acts",
        description="List each administrative act, oldest first. The enclave vouches for the acts\n"
        "and their order; the times are the host's word.",
        epilog="example:\n  sealite audit --profile alice.toml",
    )
    add_profile_option(parser)
    parser.add_argument("--json", action="store_true", help="print an object for each act")
    return parser


def run(options: argparse.Namespace) -> int:
    with Admin(chosen_profile(options)) as admin:
        acts = admin.audit()
    width = max((len(act.actor) for act in acts), default=0)
    for act in acts:
        if options.json:
            print(json.dumps(dataclasses.asdict(act)))
        else:
            # One line for each act, whatever its author put in a procedure's text.
            detail = "".join(c if c.isprintable() else " " for c in " ".join(act.detail.split()))
            print(f"{host_time(act.time)}  {act.actor:{width}}  {act.act}  {detail}".rstrip())
    return 0
