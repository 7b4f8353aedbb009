"""TPC-C's first rows."""

import itertools
import random
from dataclasses import dataclass

from benchmarks.transactions.suite import Rows

DISTRICTS = 10
_SYLLABLES = ("BAR", "OUGHT", "ABLE", "PRI", "PRES", "ESE", "ANTI", "CALLY", "ATION", "EING")
_NAMES = ["".join(parts) for parts in itertools.product(_SYLLABLES, repeat=3)]
_PAID = 1000  # By each customer, so far.
_TIME = 1_700_000_000


@dataclass(frozen=True)
class Size:
    warehouses: int
    items: int
    customers: int
    """In each district."""

    @property
    def names(self) -> int:
        return min(len(_NAMES), self.customers)

    @property
    def delivered(self) -> int:
        return self.customers * 7 // 10


class _Chance(random.Random):
    def text(self, shortest: int, longest: int) -> str:
        return self.randbytes(longest // 2 + 1).hex()[: self.randint(shortest, longest)]

    def address(self) -> tuple[str, ...]:
        places = (self.text(10, 20) for _ in range(3))
        return *places, self.text(2, 2), f"{self.randrange(10_000):04}11111"

    def brand(self) -> str:
        return self.text(18, 42) + ("ORIGINAL" if self.random() < 0.1 else self.text(8, 8))


def population(size: Size) -> Rows:
    chance = _Chance(1)
    text, number = chance.text, chance.randint
    yield from (("last_name", row) for row in enumerate(_NAMES))
    for item in range(1, size.items + 1):
        yield "item", (item, number(1, 10_000), text(14, 24), number(100, 10_000), chance.brand())
    paid = size.customers * _PAID
    for w in range(1, size.warehouses + 1):
        yield "warehouse", (w, text(6, 10), *chance.address(), number(0, 2000), DISTRICTS * paid)
        for item in range(1, size.items + 1):
            yield "stock", (w, item, number(10, 100), text(240, 240), 0, 0, 0, chance.brand())
        for d in range(1, DISTRICTS + 1):
            account = number(0, 2000), paid, size.customers + 1
            yield "district", (w, d, text(6, 10), *chance.address(), *account)
            yield from _customers(chance, size, w, d)
            yield from _orders(chance, size, w, d)


def _customers(chance: _Chance, size: Size, w: int, d: int) -> Rows:
    text, number = chance.text, chance.randint
    for c in range(1, size.customers + 1):
        name = c - 1 if c <= size.names else (number(0, 255) | number(0, 999)) % size.names
        person = text(8, 16), "OE", _NAMES[name], *chance.address(), text(16, 16), _TIME
        credit = "BC" if chance.random() < 0.1 else "GC", 5_000_000, number(0, 5000)
        yield "customer", (w, d, c, *person, *credit, -_PAID, _PAID, 1, 0, text(300, 500))
        yield "history", (w, d, c, w, d, _TIME, _PAID, text(12, 24))


def _orders(chance: _Chance, size: Size, w: int, d: int) -> Rows:
    number = chance.randint
    for o, c in enumerate(chance.sample(range(1, size.customers + 1), size.customers), 1):
        lines, delivered = number(5, 15), o <= size.delivered
        yield "orders", (w, d, o, c, _TIME, number(1, 10) if delivered else None, lines, 1)
        if not delivered:
            yield "new_order", (w, d, o)
        for line in range(1, lines + 1):
            state = (_TIME, 5, 0) if delivered else (None, 5, number(1, 999_999))
            yield (
                "order_line",
                (w, d, o, line, number(1, size.items), w, *state, chance.text(24, 24)),
            )
