"""`sealite credentials`: the keeper of a multi-party database's counter gives access to it."""

import argparse

from sealite.admin import Admin
from sealite_command.options import Commands, add_profile_option, chosen_profile
from sealite_command.owners import chosen_credentials


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "credentials",
        help="give the enclave etcd's credentials, as the counter's keeper",
        description="Attest the server, and give it etcd's credentials for the next create,\n"
        "unlock, restore or rekey. In multi-party mode no party may know them.",
        epilog="example:\n  sealite credentials --profile keeper.toml \\\n"
        "      'etcd://10.0.0.1:2379?ca=ca.crt&server_name=etcd&cert=c.crt&key=c.key'",
    )
    parser.add_argument("counter", metavar="URI", help="etcd://HOST:PORT,...?OPTIONS")
    add_profile_option(parser)
    return parser


def run(options: argparse.Namespace) -> int:
    credentials = chosen_credentials(options)
    if not credentials:
        options.usage_error("only etcd takes credentials")
    with Admin(chosen_profile(options)) as admin:
        admin.stage_credentials(credentials)
    print("the enclave holds the credentials until it uses them, or stops")
    return 0
