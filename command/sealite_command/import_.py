"""`sealite import`: a SQLite file, a SQL script or a CSV file into the database."""

import argparse
import sys

from sealite.errors import ProgrammingError
from sealite_command.options import Commands, add_profile_option, chosen_profile
from sealite_command.progress import progress_bar
from sealite_command.signals import unwind_on_termination

_CSV_OPTIONS = ("table", "delimiter", "decimal", "skip", "header", "quoting")


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "import",
        help="load a SQLite file, a SQL script or a CSV file",
        description="Load a SQLite file, a SQL script or a CSV file in one transaction:\n"
        "all of it, or nothing. The file is never changed.",
        epilog="example:\n  sealite import --profile demo/profile.toml shop.db\n"
        "  sealite import --profile demo/profile.toml --table orders 'March orders.csv'",
    )
    add_profile_option(parser)
    parser.add_argument("file", metavar="FILE", help="the file to load, or - for standard input")
    parser.add_argument(
        "--format", choices=("sqlite", "sql", "csv"), help="if the file's name does not say"
    )
    parser.add_argument(
        "--encoding", metavar="NAME", help="such as windows-1252 (default: UTF-8 or UTF-16)"
    )
    csv = parser.add_argument_group("options for CSV", argument_default=argparse.SUPPRESS)
    csv.add_argument("--table", metavar="NAME", help="new or existing (default: the file's name)")
    csv.add_argument(
        "--delimiter",
        metavar="MARK",
        type=lambda mark: "\t" if mark in ("tab", "\\t") else mark,
        help="a character, or tab (default: whichever of , ; | and tab fits)",
    )
    csv.add_argument("--decimal", metavar="MARK", help="the decimal mark: . or ,")
    csv.add_argument("--skip", metavar="N", type=int, help="ignore the first N lines, as a title")
    csv.add_argument(
        "--no-header", dest="header", action="store_false", help="the first row is data"
    )
    csv.add_argument(
        "--quoting",
        action=argparse.BooleanOptionalAction,
        help='whether " can enclose a field (default: yes, unless it joins likely rows)',
    )
    return parser


def run(options: argparse.Namespace) -> int:
    from sealite.transfer import CsvOptions, import_file  # Other commands start faster.

    chosen = {name: getattr(options, name) for name in _CSV_OPTIONS if name in options}
    try:
        csv = CsvOptions(**chosen) if chosen else None
    except ProgrammingError as error:
        options.usage_error(str(error))
    with unwind_on_termination(), progress_bar("importing") as progress:
        report = import_file(
            chosen_profile(options),
            options.file,
            format=options.format,
            encoding=options.encoding,
            csv=csv,
            on_progress=progress,
        )
    for note in report.notes:
        print(f"note: {note}", file=sys.stderr)
    if report.columns:
        columns = ", ".join(f"{name} {kind}" for name, kind in report.columns.items())
        # The import is committed, so a name that the locale lacks must not fail the command.
        encoding = sys.stdout.encoding
        print("columns:", columns.encode(encoding, "replace").decode(encoding))
    print(f"imported {report.rows} {'row' if report.rows == 1 else 'rows'}")
    return 0
