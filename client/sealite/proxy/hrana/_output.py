"""A response's body, which leaves as it is made, so that memory does not grow with it."""

from collections.abc import Callable

_HELD_BYTES = 1 << 20
_DUE_BYTES = 1 << 16


class Output:
    """What follows the latest `hold` waits, up to a bound, so that an error can replace it."""

    def __init__(self, send: Callable[[bytes], None]) -> None:
        self._send = send
        self._buffer = bytearray()
        self._held_from: int | None = None

    def write(self, data: bytes) -> None:
        self._buffer += data
        if self._held_from is not None and len(self._buffer) - self._held_from > _HELD_BYTES:
            self._held_from = None
        if self._held_from is None and len(self._buffer) > _DUE_BYTES:
            self._send(self.take())

    def hold(self) -> None:
        if len(self._buffer) > _DUE_BYTES:
            self._send(self.take())
        self._held_from = len(self._buffer)

    def retract(self) -> bool:
        """Drops what was written since `hold`, unless some of that has left."""
        if self._held_from is None:
            return False
        del self._buffer[self._held_from :]
        return True

    def take(self) -> bytes:
        data = bytes(self._buffer)
        self._buffer.clear()
        return data
