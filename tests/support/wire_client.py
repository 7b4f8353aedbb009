"""PostgreSQL's extended protocol, message by message, with the types that the server describes."""

import struct
from dataclasses import dataclass, field

from sealite._channel import Channel
from sealite._messages import SYNC, describe_portal, execute, query, startup
from sealite._replies import split_row
from support.network import message

TYPES = {
    "unspecified": 0,
    "bool": 16,
    "bytea": 17,
    "int8": 20,
    "int4": 23,
    "text": 25,
    "json": 114,
    "float8": 701,
    "varchar": 1043,
    "date": 1082,
    "time": 1083,
    "timestamp": 1114,
    "timestamptz": 1184,
    "numeric": 1700,
    "uuid": 2950,
}
_NAMES = {number: name for name, number in TYPES.items()}


def _list(code, items):
    return struct.pack(f">H{len(items)}{code}", len(items), *items)


def parse(sql, name=b"", types=""):
    numbers = [TYPES[word] for word in types.split()]
    return message(b"P", b"%s\0%s\0" % (name, sql.encode()) + _list("I", numbers))


def bind(values=(), name=b"", results=(), portal=b"", formats=None):
    """By default, as node-postgres does: strings in text format, and bytes in binary."""
    formats = [isinstance(value, bytes) for value in values] if formats is None else formats
    body = b"%s\0%s\0" % (portal, name) + _list("H", formats) + struct.pack(">H", len(values))
    for value in values:
        data = value.encode() if isinstance(value, str) else value
        body += b"\xff" * 4 if data is None else struct.pack(">I", len(data)) + data
    return message(b"B", body + _list("H", results))


@dataclass
class Answer:
    parameters: str = ""
    """The names of their types, with spaces between."""
    descriptions: list = field(default_factory=list)
    """Likewise, for each RowDescription."""
    rows: list = field(default_factory=list)
    error: dict = field(default_factory=dict)

    @property
    def columns(self):
        return self.descriptions[-1] if self.descriptions else ""

    @property
    def sqlstate(self):
        return self.error.get("C")

    def check(self):
        assert not self.error, self.error
        return self

    def take(self, kind, body):
        if kind == b"t":
            self.parameters = " ".join(_NAMES[n] for (n,) in struct.iter_unpack(">I", body[2:]))
        elif kind == b"T":
            names, rest = [], body[2:]
            while rest:
                rest = rest.split(b"\0", 1)[1]
                names.append(_NAMES[int.from_bytes(rest[6:10])])
                rest = rest[18:]
            self.descriptions.append(" ".join(names))
        elif kind == b"D":
            self.rows.append(tuple(split_row(body)))
        elif kind == b"E":
            self.error = {part[0]: part[1:] for part in body.decode().split("\0") if part}


class WireClient:
    def __init__(self, profile):
        self._channel = Channel(profile)
        self._received = bytearray()
        self._exchange(startup({})).check()

    def close(self):
        self._channel.close()

    def _exchange(self, request):
        received, answer = self._received, Answer()
        self._channel.send(request, received.extend)
        while True:
            while len(received) < 5 or len(received) <= int.from_bytes(received[1:5]):
                received += self._channel.receive()
            end = 1 + int.from_bytes(received[1:5])
            kind, body = bytes(received[:1]), bytes(received[5:end])
            del received[:end]
            if kind == b"Z":
                return answer
            answer.take(kind, body)

    def send(self, *messages):
        return self._exchange(b"".join(messages) + SYNC)

    def simple(self, sql):
        return self._exchange(query(sql))

    def describe(self, sql, name=b"", types=""):
        return self.send(parse(sql, name, types), message(b"D", b"S%s\0" % name))

    def untyped(self, sql, *values):
        """Runs a statement as node-postgres does."""
        return self.send(parse(sql), bind(values, results=[0]), describe_portal(b""), execute(b""))

    def described(self, sql, *values):
        """Runs a statement as lib/pq does: it asks for the types, and sends all as text."""
        self.describe(sql).check()
        return self.send(bind(values, formats=[]), execute(b""))
