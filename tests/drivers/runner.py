"""Talks to a runner: a process that carries out requests through one driver.

Each request and each reply is a line of JSON. A value is null, or a pair of its kind and its text.

| op                      | Has                                        | Reply |
| connect                 | host, port, user, password, database, tls, | -     |
|                         | zone; without a host the PG* variables     |       |
| query                   | sql, values                                | rows  |
| cursor                  | sql, values, size                          | rows  |
| pool                    | sql, values, size: so many times at once   | rows  |
| execute                 | sql, values                                | count |
| batch                   | sql, batch: a list of lists of values      | -     |
| begin, commit, rollback |                                            | -     |
| cancel                  | sql, which is cancelled at the next line   | -     |

Any reply may be {"error": SQLSTATE, "message": ...} instead. The driver's own errors are "driver".
"""

import json
import subprocess
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal
from uuid import UUID


@dataclass(frozen=True)
class Error:
    sqlstate: str
    message: str = field(default="", compare=False)


class Runner:
    def __init__(self, command, env):
        self.program = command[0]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8", env=env
        )

    def close(self):
        self._process.terminate()
        self._process.communicate()

    def send(self, op, values=(), batch=(), **fields):
        fields |= {"op": op, "values": _encode(values), "batch": [_encode(row) for row in batch]}
        print(json.dumps(fields), file=self._process.stdin, flush=True)

    def receive(self):
        """An Error, the rows, the count or None."""
        line = self._process.stdout.readline()
        assert line, "the runner has ended"
        reply = json.loads(line)
        if "error" in reply:
            return Error(reply["error"], reply["message"])
        if "rows" in reply:
            return [tuple(map(_decode, row)) for row in reply["rows"]]
        return reply.get("count")

    def ask(self, op, **fields):
        self.send(op, **fields)
        return self.receive()


def _encode(values):
    kinds = {bool: "bool", int: "int", float: "float", str: "text", Decimal: "decimal"}
    kinds |= {UUID: "uuid", date: "date", time: "time"}

    def encode(value):
        if isinstance(value, bytes):
            return ["bytes", value.hex()]
        if isinstance(value, dict):
            return ["json", json.dumps(value)]
        if isinstance(value, datetime):
            return ["instant" if value.tzinfo else "timestamp", value.isoformat()]
        return [kinds[type(value)], json.dumps(value) if isinstance(value, bool) else str(value)]

    return [None if value is None else encode(value) for value in values]


def _decode(value):
    """The width of a number may differ: PostgreSQL's sum of integers is a numeric. A truth stays a
    pair, since Python takes it for a number, and so does what only the driver can spell."""
    if value is None:
        return None
    kind, text = value
    readers = {"number": Decimal, "text": str, "bytes": bytes.fromhex, "json": json.loads}
    return readers[kind](text) if kind in readers else (kind, text)
