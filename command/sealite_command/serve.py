"""`sealite serve`: the production launcher, in the foreground."""

import argparse
import socket
import sys
from pathlib import Path

from sealite.errors import ConfigurationError
from sealite_command.hosting import (
    add_operation_options,
    chosen_counter,
    chosen_operation,
    host_and_port,
    until_stopped,
)
from sealite_command.options import Commands


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "serve",
        help="run a build on a host",
        description="Run BUILD on the data in DIR until SIGTERM. Prints `listening HOST:PORT`,\n"
        "and then `state STATE` at each change. Creating and unlocking are left to the owners.",
        epilog="example:\n"
        "  sealite serve v1 /var/lib/sealite --listen 0.0.0.0:5432 \\\n"
        "      --counter tpm:device:/dev/tpmrm0",
    )
    parser.add_argument("build", metavar="BUILD", type=Path)
    parser.add_argument("directory", metavar="DIR", type=Path)
    parser.add_argument(
        "--listen",
        metavar="HOST:PORT",
        type=host_and_port,
        required=True,
        help="port 0 picks a free one",
    )
    parser.add_argument(
        "--counter",
        metavar="URI",
        help="file:PATH, etcd://HOST:PORT,... or tpm:TCTI (default: the file DIR/counter)",
    )
    parser.add_argument(
        "--await",
        dest="awaited",
        choices=("unlock", "restore"),
        help="leave the data unopened, and wait for the owners to do this",
    )
    add_operation_options(parser)
    return parser


def run(options: argparse.Namespace) -> int:
    from sealite_launcher.log import say
    from sealite_launcher.production import serve
    from sealite_manifest.build import Build

    counter = chosen_counter(options)
    build = Build.load(options.build)
    host, port = _numeric(options.listen[0]), options.listen[1]
    with (
        until_stopped(),
        serve(
            build,
            options.directory,
            f"{host}:{port}",
            counter,
            options.awaited,
            chosen_operation(options),
        ) as server,
    ):
        say(f"listening {host}:{server.port()}", sys.stdout)
        for state in server.states():
            say(f"state {state}", sys.stdout)
    return 0


def _numeric(host: str) -> str:
    """The enclave looks up no names."""
    try:
        family, *_, address = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)[0]
    except (socket.gaierror, UnicodeError):
        raise ConfigurationError(f"--listen: {host} does not resolve; give an address") from None
    return f"[{address[0]}]" if family == socket.AF_INET6 else str(address[0])
