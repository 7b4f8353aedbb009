"""The sockets on which the proxy listens. No other machine can reach them."""

import contextlib
import os
import socket
import struct
from collections.abc import Iterator
from pathlib import Path

from sealite._files import PRIVATE
from sealite.errors import ConfigurationError

_LOOPBACK = "127.0.0.1"
_CREDENTIALS = struct.Struct("iII")  # The process, the user and the group.


def on_loopback(port: int, option: str) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK, port), backlog=socket.SOMAXCONN)
    except OSError as error:
        raise ConfigurationError(
            f"cannot listen on {_LOOPBACK}:{port}: {os.strerror(error.errno or 0)}; "
            f"choose another port with {option}"
        ) from None


@contextlib.contextmanager
def in_directory(directory: Path, port: int) -> Iterator[socket.socket]:
    """A Unix socket, under the name that PostgreSQL's drivers make of a directory and a port."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = directory.stat()
    if status.st_uid != os.geteuid() or status.st_mode & 0o077:
        raise ConfigurationError(
            f"other users can reach {directory}; give --socket a directory of your own with "
            "mode 700, or one that does not exist yet"
        )
    path = directory.absolute() / f".s.PGSQL.{port}"
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            _remove_if_abandoned(path)
            listener.bind(str(path))
        except OSError as error:
            raise ConfigurationError(
                f"cannot listen on {path}: {error.strerror or error}; "
                "choose another --socket or --port"
            ) from None
        try:
            path.chmod(PRIVATE)
            listener.listen(socket.SOMAXCONN)
            yield listener
        finally:
            path.unlink(missing_ok=True)


def address_of(listener: socket.socket) -> str:
    name = listener.getsockname()
    return name if isinstance(name, str) else f"{name[0]}:{name[1]}"


def is_another_user(client: socket.socket) -> bool:
    """Only a Unix socket can tell. This check holds even if its mode has been widened."""
    if client.family != socket.AF_UNIX:
        return False
    credentials = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return bool(_CREDENTIALS.unpack(credentials)[1] != os.geteuid())


def _remove_if_abandoned(path: Path) -> None:
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as probe:
            try:
                probe.connect(str(path))
            except ConnectionRefusedError:
                path.unlink()
