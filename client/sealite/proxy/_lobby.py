"""Bounds the number of clients that have not yet given the password, and their time."""

import contextlib
import socket
import threading
import time

PLACES = 128

_TIMEOUT_S = 30
_FAIR_CHANCE_S = 2


class Lobby:
    """A client is sent away by shutting down its socket, which ends its thread's wait."""

    def __init__(self) -> None:
        self._entered_at: dict[socket.socket, float] = {}  # The oldest is first.
        self._changed = threading.Condition()

    def enter(self, client: socket.socket) -> None:
        """Waits for a place. Silent peers give theirs up, so they cannot keep others out."""
        with self._changed:
            while len(self._entered_at) >= PLACES:
                self.send_away(after_s=_FAIR_CHANCE_S)
                self._changed.wait(_FAIR_CHANCE_S / 10)
            self._entered_at[client] = time.monotonic()

    def leave(self, client: socket.socket) -> None:
        with self._changed:
            del self._entered_at[client]
            self._changed.notify()

    def send_away(self, after_s: float = _TIMEOUT_S) -> None:
        with self._changed:
            for client, entered_at in self._entered_at.items():
                if time.monotonic() - entered_at < after_s:
                    break
                with contextlib.suppress(OSError):
                    client.shutdown(socket.SHUT_RDWR)
