"""`sealite extension`: where the loadable extension is, wherever Sealite was installed."""

import argparse

from sealite._installation import vfs_extension
from sealite_command.options import Commands


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    return commands.add_parser(
        "extension",
        help="print the path of the loadable SQLite extension",
        description="Print the path of libsealite_vfs.so, which gives a program sealed storage\n"
        "with no server.",
        epilog="examples:\n  sealite extension\n  sqlite3 -cmd \".load '$(sealite extension)'\"",
    )


def run(_: argparse.Namespace) -> int:
    print(vfs_extension())
    return 0
