"""`sealite procedure`: defines, lists and drops stored procedures while the server serves."""

import argparse
import sys
from pathlib import Path

from sealite._settings import read_text
from sealite.admin import Admin
from sealite_command.options import Commands, add_action, add_profile_option, chosen_profile


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "procedure",
        help="define, list or drop stored procedures",
        description="A procedure is `name(parameter TYPE, ...) AS statement; ...`. Any client\n"
        "runs it by `CALL name(...)`, as one transaction, and gets its last statement's rows.",
        epilog="example:\n"
        "  echo 'note(body TEXT) AS insert into notes values (caller(), :body)' |\n"
        "      sealite procedure define -",
    )
    add_profile_option(parser)
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    define = add_action(
        actions, "procedure define note.sql", _define, "add a procedure, or replace it"
    )
    define.add_argument("file", metavar="FILE", help="the definition, or - for standard input")
    add_action(actions, "procedure drop note", _drop, "remove a procedure").add_argument(
        "name", metavar="NAME"
    )
    add_action(actions, "procedure list", _list, "print every definition")
    return parser


def run(options: argparse.Namespace) -> int:
    options.action(options)
    return 0


def _define(options: argparse.Namespace) -> None:
    piped = options.file == "-"
    definition = sys.stdin.read() if piped else read_text(Path(options.file), "procedure")
    with Admin(chosen_profile(options)) as admin:
        admin.define_procedure(definition)
    print("defined")


def _drop(options: argparse.Namespace) -> None:
    with Admin(chosen_profile(options)) as admin:
        admin.drop_procedure(options.name)
    print(f"dropped {options.name}")


def _list(options: argparse.Namespace) -> None:
    with Admin(chosen_profile(options)) as admin:
        for definition in admin.procedures():
            print(definition.strip(), end="\n\n")
