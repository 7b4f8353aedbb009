"""`sealite setting`: lists and changes what the owners have chosen for every session."""

import argparse

from sealite.admin import Admin
from sealite_command.options import Commands, add_profile_option, chosen_profile


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "setting",
        help="list or change the owners' settings",
        description="List the settings, show NAME, or set it to VALUE. With foreign_keys on,\n"
        "every session starts with foreign keys enforced, and only owners can turn them off.\n"
        "Turning it on ends the sessions of those who are not owners.",
        epilog="examples:\n  sealite setting\n  sealite setting foreign_keys on",
    )
    parser.add_argument(
        "name", metavar="NAME", nargs="?", choices=("foreign_keys",), help="foreign_keys"
    )
    parser.add_argument(
        "value", metavar="VALUE", nargs="?", type=str.lower, choices=("on", "off"), help="on or off"
    )
    add_profile_option(parser)
    return parser


def run(options: argparse.Namespace) -> int:
    with Admin(chosen_profile(options)) as admin:
        if options.value:
            admin.set_setting(options.name, options.value)
            print(options.name, options.value)
            return 0
        for name, value in admin.settings().items():
            if options.name in (None, name):
                print(name, value)
    return 0
