"""Messages that no driver sends: each gets an error, and the server lives."""

import contextlib
import struct

import pytest

from sealite._channel import Channel
from support.network import message

STARTUP = struct.pack(">II", 9, 3 << 16) + b"\0"


def parse(sql, name=b""):
    return message(b"P", name + b"\0" + sql + b"\0\0\0")


def bind(portal=b""):
    return message(b"B", portal + b"\0\0" + bytes(6))


def execute(portal=b"", rows=0):
    return message(b"E", portal + b"\0" + struct.pack(">I", rows))


def replies(server, sent, startup=STARTUP):
    """The type of each reply after the start-up, or for an error its SQLSTATE."""
    received = bytearray()
    with contextlib.closing(Channel(server.load_profile())) as channel:
        channel.send(startup + sent + message(b"X"), received.extend)
        with contextlib.suppress(OSError):
            while True:
                received += channel.receive()
    found = []
    while received:
        kind, size = struct.unpack_from(">cI", received)
        body, received = received[5 : 1 + size], received[1 + size :]
        found.append(body.split(b"\0C")[1][:5].decode() if kind == b"E" else kind.decode())
    return found[found.index("Z") + 1 :] if "Z" in found else found


SYNC = message(b"S")


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (message(b"Q", b"no terminator"), ["08P01", "Z"]),
        (message(b"Q", b" ; -- nothing\0"), ["I", "Z"]),
        (message(b"P", b"\0select 1\0\0\5") + bind() + SYNC, ["08P01", "Z"]),
        (parse(b"select 1; select 2") + SYNC, ["42P14", "Z"]),
        (parse(b"select 1", b"a") * 2 + SYNC, ["1", "42P05", "Z"]),
        (parse(b"select $1") + bind() + execute() + SYNC, ["1", "08P01", "Z"]),
        (parse(b"select $1") + message(b"B", bytes(5) + b"\1\0\0\1\0") + SYNC, ["1", "08P01", "Z"]),
        (bind() + SYNC, ["26000", "Z"]),
        (execute(b"absent") + SYNC, ["34000", "Z"]),
        (message(b"D", b"?\0") + SYNC, ["08P01", "Z"]),
        (message(b"F"), ["08P01"]),
        (b"Q\0\0\0\3", ["08P01"]),
        (b"Q\x7f\xff\xff\xff", ["08P01"]),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else " ".join(value),
)
def test_mistakes(server, sent, expected):
    assert replies(server, sent) == expected
    assert server.sql("select 1") == [(1,)]


def test_portals_of_one_statement_run_side_by_side(server):
    sent = parse(b"values (1), (2), (3)") + bind(b"a") + bind(b"b") + message(b"C", b"S\0")
    sent += execute(b"a", 2) + message(b"D", b"Pb\0") + execute(b"a") + execute(b"b") + SYNC
    assert "".join(replies(server, sent)) == "1223DDsTDCDDDCZ"


def test_start_up(server):
    assert replies(server, b"", struct.pack(">II", 9, 2 << 16) + b"\0") == ["0A000"]
    assert replies(server, SYNC, struct.pack(">II", 9, 3 << 16 | 2) + b"\0") == ["Z"]
    options = b"options\0-c sealite.natif=1\0\0"
    assert replies(server, b"", struct.pack(">II", 8 + len(options), 3 << 16) + options) == [
        "22023"
    ]


@pytest.mark.parametrize(
    "sql",
    [
        "select " + "abs(" * 990 + "1" + ")" * 990,
        "select " + "+".join(["1"] * 999),
        " union all ".join(["select 1"] * 500),
        "select json_valid('" + "[" * 5000 + "')",
        "select '" + "a" * 40000 + "' like '" + "%a" * 20000 + "'",
        "select '" + "a" * 8000 + "' like '" + "%a" * 4000 + "'",
    ],
    ids=["calls", "sum", "compound", "json", "like too long", "like"],
)
def test_sql_at_sqlites_limits_fits_a_threads_stack(shared_instance, sql):
    assert replies(shared_instance, message(b"Q", sql.encode() + b"\0"))[-1] == "Z"


def test_rows_never_differ_from_what_the_statement_was_described_as(server, db):
    db.executescript("create table p(price real, quantity int); insert into p values (2.5, 7)")
    change = message(b"Q", b"alter table p drop price; alter table p add price real\0")
    sent = parse(b"select * from p", b"s") + message(b"D", b"Ss\0") + SYNC
    run = message(b"B", b"\0s\0" + bytes(6)) + execute() + SYNC
    assert replies(server, sent + run + change + run)[-10:] == [*"2DCZCCZ2", "0A000", "Z"]
