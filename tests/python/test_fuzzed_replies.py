"""Whatever a server sends, the client gives rows or one of its own errors."""

import collections
import random
import struct

import pytest

import sealite
from sealite._executor import Executor
from sealite._functions import Functions
from sealite._position import later
from sealite._replies import Decoder, Reply
from sealite._values import decode_row
from support.network import message


def column(name, declared_type):
    return name + declared_type + b"\0" + struct.pack("!IHIhiH", 0, 0, 17, -1, len(name), 1)


VALUES = [b"\1" + bytes(8), b"\2" + struct.pack("!d", 0.5), b"\3" + "é".encode(), b"\4\0"]
ROW = b"\0\5" + b"".join(len(value).to_bytes(4) + value for value in VALUES) + b"\xff" * 4
COLUMNS = (b"T", b"\0\5" + column(b"name", b"TEXT") * 5)
READY = (b"Z", b"I")
CONVERSATION = [
    *[(b"1", b""), (b"N", b"CSL001\0M1 0 ?\0\0"), (b"t", b"\0\0"), COLUMNS, READY],
    *[(b"2", b""), COLUMNS, (b"D", ROW), (b"S", b"sealite.changes\0001 2 3\0"), (b"s", b""), READY],
    *[(b"D", ROW), (b"C", b"SELECT 2\0"), (b"S", b"sealite.position\0001:%032d:2\0" % 0), READY],
]
SPARE = [(b"E", b"C23505\0Mwhy\0e2067\0\0"), (b"E", b"CSL010\0\0"), (b"K", bytes(8)), (b"n", b"")]
SPARE += [(b"S", b"sealite.transfer_bytes\0009\0"), (b"R", bytes(4)), (b"d", b"x")]


class Playback:
    """Stands for a session whose server sends `stream`, in pieces of any size."""

    is_open = True

    def __init__(self, stream, rng):
        self._decoder, self._stream, self._rng = Decoder(), stream, rng
        self.state = self._decoder.state

    def exchange(self, request, **_):
        reply = Reply()
        while not self._decoder.advance(reply):
            if not self._stream:
                raise sealite.OperationalError("the connection was lost")
            size = self._rng.randrange(1, 200)
            self._decoder.feed(self._stream[:size])
            self._stream = self._stream[size:]
        later(self.state.position, "")
        return reply


def read(stream, rng):
    executor, rows = Executor(Playback(stream, rng), 1, Functions()), []
    result = executor.execute("select ?", (1,))
    converters = rng.choice([(), [bytes] * len(result.columns)])
    while (body := executor.next_row(result)) is not None:
        rows.append(decode_row(body, result.columns, str, converters))
    return rows


def garbled(data, rng):
    at = rng.randrange(len(data) + 1)
    new = rng.choice([b"", b"\0", b"\xff" * 4, b" ", b"-", b"9" * 5000, rng.randbytes(1)])
    return data[:at] + new + data[at + rng.choice([0, 1, 1, 4, 1000]) :]


def mutated(rng):
    messages = list(CONVERSATION)
    for _ in range(rng.randrange(1, 4)):
        at = rng.randrange(len(messages))
        kind, body = messages[at]
        other = rng.choice(CONVERSATION + SPARE)
        changes = [[], [other, (kind, body)], [(other[0], body)], [(kind, garbled(body, rng))]]
        messages[at : at + 1] = rng.choices(changes, [2, 3, 1, 6])[0]
    stream = b"".join(message(*each) for each in messages)
    return garbled(stream, rng) if rng.random() < 0.1 else stream


def test_the_conversation_is_sound():
    stream = b"".join(message(*each) for each in CONVERSATION)
    assert read(stream, random.Random(1)) == [(0, 0.5, "é", b"\0", None)] * 2


@pytest.mark.parametrize("count", [12_000, pytest.param(1_000_000, marks=pytest.mark.long)])
def test_a_garbled_reply_is_never_a_crash(count):
    outcomes = collections.Counter()
    for seed in range(count):
        rng = random.Random(seed)
        try:
            read(mutated(rng), rng)
            outcomes["rows"] += 1
        except sealite.Error as error:
            outcomes[type(error).__name__] += 1
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert outcomes.keys() >= {"rows", "InterfaceError", "IntegrityError", "TamperError"}
