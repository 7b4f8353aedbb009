"""A client that sends exactly the messages that a test chooses, and reads only when asked."""

import contextlib
import struct

from sealite import Profile, _messages
from sealite._channel import Channel


class Peer:
    def __init__(self, profile, *, native=True, start=True):
        self.channel = Channel(Profile.load(profile))
        self._received = bytearray()
        self.errors = []  # The SQLSTATE and the message of each, in one string.
        self.cancel_key = None
        if start:
            self.send(_messages.startup({"sealite.native": int(native)}))
            self.until("Z")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.channel.close()

    def send(self, *messages):
        self.channel.send(b"".join(messages), self._received.extend)

    def query(self, sql):
        self.send(_messages.query(sql))
        return self.until("Z")

    def until(self, last=None):
        """The types of the replies up to one of type `last`, or else to the connection's end."""
        kinds = ""
        with contextlib.suppress(OSError):
            while not (last and kinds.endswith(last)):
                kinds += self._next()
        return kinds

    def _next(self):
        while len(self._received) < 5 or len(self._received) <= int.from_bytes(self._received[1:5]):
            self._received += self.channel.receive()
        kind, size = struct.unpack_from(">cI", self._received)
        body = bytes(self._received[5 : 1 + size])
        del self._received[: 1 + size]
        if kind == b"E":
            fields = {field[:1]: field[1:].decode(errors="replace") for field in body.split(b"\0")}
            self.errors.append(f"{fields[b'C']} {fields[b'M']}")
        elif kind == b"K":
            self.cancel_key = body
        return kind.decode()
