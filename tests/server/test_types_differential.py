"""Random queries give the same rows with untyped text as SQLite gives with the real values."""

import contextlib
import os
import random
import sqlite3

from support.wire_client import WireClient

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "300"))
SCHEMA = """
create table a(id integer primary key, i int, f real, b boolean, s text, x blob);
create table z(i text, f boolean, b blob, s real, x int);
insert into a values (1, 2, 0.5, 1, '10', x'00'), (2, 10, -1.25, 0, 'true', x'ff'),
                     (3, null, null, null, '9', null);
insert into z values ('2', 1, x'ff', 2.5, 9), ('007', 0, x'00', 0.5, 2);
"""
# The two tables give the same names different types.
COLUMNS = {
    "a": dict(zip("IFBSX", "ifbsx", strict=True)),
    "z": dict(zip("SBXFI", "ifbsx", strict=True)),
}
VALUES = {
    "I": [2, 9, 10, -1],
    "F": [0.5, 2.5, -1.25],
    "B": [True, False],
    "S": ["10", "9", "true", "007"],
    "X": [b"\0", b"\xff"],
}
DESCRIBED = {"I": "int8", "F": "float8", "B": "bool", "S": "text", "X": "bytea"}

# A capital is an expression of that type, and T is of any one. After $ it may be a parameter.
ANY_TYPE = [
    "coalesce( $T , T )",
    "case when $B then T else $T end",
    "iif( $B , $T , T )",
    "nullif( T , $T )",
    "max( T , $T )",
    "QUERY",
]
FORMS = {
    "I": ["( I + $I * 2 )", "( $I - I )", "length( S )", "abs( I )", "( I % 3 | $I )"],
    "F": ["( F * $F )", "( - F + I )", "round( $F , $I )", "cast( $F as real )"],
    "B": [
        "( T < $T )",
        "( $T = T or not B )",
        "( T in ( $T , $T ) )",
        "( T not between $T and $T and B )",
        "( T is not $T )",
        "( ( T , I ) >= ( $T , $I ) )",
        "( I + 1 > $I = B )",
    ],
    "S": ["( S || $S )", "substr( S , $I )", "upper( $S )"],
    "X": ["substr( X , 1 )", "cast( $X as blob )"],
}


class Query:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.values = []
        self.kind = self.chance.choice("IFBSX")
        self.sql = self.select(self.kind, [], 3, "{}")

    def select(self, kind, scopes, depth, result):
        table, alias = self.chance.choice("az"), f"t{len(scopes)}"
        inner = [*scopes, (table, alias)]
        source = self.chance.choice([table, f"(select * from {table})"])
        value = result.format(self.expression(kind, inner, depth, local=True))
        return f"select {value} from {source} {alias} where {self.expression('B', inner, depth)}"

    def expression(self, kind, scopes, depth, local=False):
        chance = self.chance
        if depth == 0 or chance.random() < 0.2:
            table, alias = scope = scopes[-1] if local else chance.choice(scopes)
            bare = scope is scopes[-1] and chance.random() < 0.5
            return ("" if bare else f"{alias}.") + COLUMNS[table][kind]
        general = chance.random() < 0.3
        shared = kind if general else chance.choice("IFBSX")
        words = []
        for word in chance.choice(ANY_TYPE if general else FORMS[kind]).split():
            wanted = word.removeprefix("$").replace("T", shared)
            if word == "QUERY":
                words.append(f"({self.select(kind, scopes, depth - 1, '{}')})")
            elif wanted not in VALUES:
                words.append(word)
            elif word.startswith("$") and chance.random() < 0.7:
                self.values.append(chance.choice(VALUES[wanted]))
                words.append(f"${len(self.values)}")
            else:
                words.append(self.expression(wanted, scopes, depth - 1, local))
        return " ".join(words)


def spelled(value):
    return "\\x" + value.hex() if isinstance(value, bytes) else str(value).lower()


def decoded(kind, text):
    read = {"I": int, "F": float, "B": b"t".__eq__, "S": bytes.decode}
    return text if text is None else read.get(kind, lambda x: bytes.fromhex(x[2:].decode()))(text)


def test_random_queries(server):
    with (
        contextlib.closing(sqlite3.connect(":memory:")) as plain,
        contextlib.closing(WireClient(server.load_profile())) as client,
    ):
        plain.executescript(SCHEMA)
        client.simple(SCHEMA).check()
        with_rows = 0
        for seed in range(ROUNDS):
            query = Query(seed)
            expected = plain.execute(query.sql.replace("$", "?"), query.values).fetchall()
            described = client.describe(query.sql).columns
            answer = client.described(query.sql, *map(spelled, query.values))
            found = answer.error or [(decoded(query.kind, text),) for (text,) in answer.rows]
            assert (described, found) == (DESCRIBED[query.kind], expected), (seed, query.sql)
            with_rows += bool(expected and query.values)
        assert with_rows > ROUNDS / 4
