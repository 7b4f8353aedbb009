"""`sealite verify`: the server checks every stored block."""

import argparse

from sealite.admin import Admin
from sealite_command.options import Commands, add_profile_option, chosen_profile
from sealite_command.progress import print_above_bar, progress_bar


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "verify",
        help="have the server check every stored block",
        description="Have the server read and authenticate every stored block, while it keeps\n"
        "serving. Lists each damaged block, and then exits with status 10.",
        epilog="example:\n  sealite verify --profile demo/profile.toml",
    )
    add_profile_option(parser)
    return parser


def run(options: argparse.Namespace) -> int:
    checked = 0

    def note(done: int, total: int) -> None:
        nonlocal checked
        checked = done
        show(done, total)

    with Admin(chosen_profile(options)) as admin, progress_bar("verify", " blocks") as show:
        admin.verify(note, lambda detail: print_above_bar(f"damaged: {detail}"))
    print(f"ok: {checked} blocks checked, none damaged")
    return 0
