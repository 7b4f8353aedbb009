"""TATP: seven short transactions on a register of subscribers, four fifths of them reads."""

import random
import re
import string
from pathlib import Path

from benchmarks.harness.measure import Options
from benchmarks.transactions.suite import Rows, Suite, assignments, loader, uneven, write_scripts

_BY_NUMBER = "(select s_id from subscriber where sub_nbr = printf('%015d', :s))"
_READS = {
    "get_subscriber_data": (35, "select * from subscriber where s_id = :s"),
    "get_new_destination": (
        10,
        "select numberx from special_facility sf join call_forwarding cf using (s_id, sf_type)"
        " where sf.s_id = :s and sf_type = :kind and is_active = 1"
        " and start_time <= :start and :until < end_time",
    ),
    "get_access_data": (
        35,
        "select data1, data2, data3, data4 from access_info where s_id = :s and ai_type = :kind",
    ),
}
_WRITES = {
    "update_subscriber_data": (2, "call update_subscriber_data(:s, :kind, :bit, :byte)"),
    "update_location": (
        14,
        "update subscriber set vlr_location = :number where sub_nbr = printf('%015d', :s)",
    ),
    "insert_call_forwarding": (
        2,
        "insert or ignore into call_forwarding"
        " select s_id, sf_type, :start, :until, printf('%015d', :number) from special_facility"
        f" where s_id = {_BY_NUMBER} and sf_type = :kind",
    ),
    "delete_call_forwarding": (
        2,
        "delete from call_forwarding"
        f" where s_id = {_BY_NUMBER} and sf_type = :kind and start_time = :start",
    ),
}
_PROCEDURE = """update_subscriber_data(s INTEGER, kind INTEGER, bit INTEGER, byte INTEGER) AS
update subscriber set bit_1 = :bit where s_id = :s;
update special_facility set data_a = :byte where s_id = :s and sf_type = :kind;"""
_CONDITIONS = {
    "a forwarding has its facility": (
        "select s_id, sf_type from call_forwarding"
        " except select s_id, sf_type from special_facility"
    )
}


def suite(options: Options, directory: Path) -> Suite:
    subscribers = options.scaled(100_000, least=200)
    inputs = assignments(
        s=uneven(65535, 1, subscribers),
        kind="random(1, 4)",
        start="8 * random(0, 2)",
        until="random(1, 24)",
        bit="random(0, 1)",
        byte="random(0, 255)",
        number="random(1, 4294967295)",
    )
    mix = {name: (weight, f"{inputs}{sql};") for name, (weight, sql) in (_READS | _WRITES).items()}
    return Suite(
        "TATP",
        f"{subscribers:,} subscribers",
        loader(directory, Path(__file__).parent, _population(subscribers), _PROCEDURE),
        _CONDITIONS,
        write_scripts(directory, mix),
        ["".join(_probe(sql, s) for s in range(1, 50)) for _, sql in _READS.values()],
    )


def _probe(sql: str, subscriber: int) -> str:
    values = {"s": subscriber, "kind": 1, "start": 8, "until": 9}
    return re.sub(r":(\w+)", lambda name: str(values[name[1]]), sql) + ";"


def _population(subscribers: int) -> Rows:
    chance = random.Random(1)

    def letters(count: int) -> str:
        return "".join(chance.choices(string.ascii_uppercase, k=count))

    def kinds() -> list[int]:
        return sorted(chance.sample((1, 2, 3, 4), chance.randint(1, 4)))

    for s in range(1, subscribers + 1):
        flags = (chance.getrandbits(bits) for bits in (1, 4, 8) for _ in range(10))
        locations = (chance.randrange(1, 2**32) for _ in range(2))
        yield "subscriber", (s, f"{s:015}", *flags, *locations)
        for kind in kinds():
            yield "access_info", (s, kind, *chance.randbytes(2), letters(3), letters(5))
        for kind in kinds():
            active = int(chance.random() < 0.85)
            yield "special_facility", (s, kind, active, *chance.randbytes(2), letters(5))
            for start in sorted(chance.sample((0, 8, 16), chance.randint(0, 3))):
                number = f"{chance.randrange(10**15):015}"
                yield "call_forwarding", (s, kind, start, start + chance.randint(1, 8), number)
