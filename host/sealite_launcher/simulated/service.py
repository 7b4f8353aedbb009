"""Lets the server reach the simulated platform, over loopback: that works under Gramine too."""

import contextlib
import hmac
import os
import socket
from functools import partial
from typing import Self

from sealite_launcher.simulated.platform import Platform
from sealite_launcher.threads import start_thread

_TOKEN_BYTES = 32
_REPORT_DATA_BYTES = 64
_REQUEST_TIMEOUT_S = 10


class PlatformService:
    """Any local user can connect, so it answers only the holder of a token made for this start."""

    def __init__(self, platform: Platform) -> None:
        self._platform = platform
        self._token = os.urandom(_TOKEN_BYTES)
        self._listener = socket.create_server(("127.0.0.1", 0))
        host, port = self._listener.getsockname()
        self.environment = {
            "SEALITE_PLATFORM": f"{host}:{port}",
            "SEALITE_PLATFORM_TOKEN": self._token.hex(),
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)  # Closing alone would not wake accept().
        self._listener.close()

    def start(self) -> None:
        """Begin to answer. Requests that came earlier have waited."""
        start_thread(self._accept)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                start_thread(partial(self._answer, connection))

    def _answer(self, connection: socket.socket) -> None:
        connection.settimeout(_REQUEST_TIMEOUT_S)
        with contextlib.suppress(OSError), connection, connection.makefile("rb") as request:
            token = request.read(_TOKEN_BYTES)
            kind = request.read(1)
            report_data = request.read(_REPORT_DATA_BYTES)
            if not hmac.compare_digest(token, self._token) or len(report_data) < _REPORT_DATA_BYTES:
                return
            if kind == b"Q":
                reply = self._platform.quote(report_data)
            elif kind == b"K":
                reply = self._platform.sealing_key()
            elif kind == b"M":
                reply = self._platform.measurement
            else:
                return
            connection.sendall(len(reply).to_bytes(4) + reply)
