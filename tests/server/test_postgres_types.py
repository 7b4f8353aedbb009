"""Values between SQLite's five kinds and PostgreSQL's types."""

import random
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest
from psycopg import errors
from psycopg.types.json import Jsonb

chance = random.Random(1)
MOMENTS = [datetime.min, datetime.max, datetime(2000, 2, 29), datetime(1999, 12, 31, 23, 59, 59)]
MOMENTS += [datetime.min + (datetime.max - datetime.min) * chance.random() for _ in range(40)]
DECIMALS = [Decimal(text) for text in ("0", "-1.10", "1e4", "1e-300", "-inf", str(2**63 - 1))]
DECIMALS += [
    Decimal(chance.randrange(-(10**15), 10**15)).scaleb(-chance.randrange(30)) for _ in range(40)
]
EAST = timezone(timedelta(hours=5, minutes=30))
VALUES = {
    "boolean": [True, False],
    "smallint": [0, -(2**15), 2**31 - 1, 2**63 - 1],
    "double precision": [0.1, -1e308, 5e-324],
    "numeric(30, 2)": DECIMALS,
    "date": [moment.date() for moment in MOMENTS],
    "time": [moment.time() for moment in MOMENTS],
    "timestamp(6)": MOMENTS,
    "timestamp with time zone": [moment.replace(tzinfo=EAST) for moment in MOMENTS[2:]],
    "varchar(9)": ["007", "é"],
    "bytea": [b"", b"\\x00\0"],
    "uuid": [UUID(int=1), UUID(int=chance.getrandbits(128))],
}
either_format = pytest.mark.parametrize("binary", [False, True], ids=["text", "binary"])


def column(postgres, sql, **options):
    return [(type(value), value) for (value,) in postgres.execute(sql, **options)]


@pytest.mark.parametrize("declared", VALUES)
def test_each_type_comes_back_as_it_went(postgres, db, declared):
    values = [*VALUES[declared], None]
    rows = [(value,) for value in values]
    postgres.execute(f"create table t(x {declared})")
    for placeholder in ("%t", "%b"):
        postgres.cursor().executemany(f"insert into t values ({placeholder})", rows)
    with postgres.cursor().copy("copy t from stdin") as copy:
        for row in rows:
            copy.write_row(row)
    with postgres.cursor().copy("copy t to stdout") as copy:
        dumped = b"".join(copy)
    with postgres.cursor().copy("copy t from stdin") as copy:
        copy.write(dumped)

    expected = [(type(value), value) for value in values] * 6
    assert column(postgres, "select * from t") == expected
    assert column(postgres, "select * from t", binary=True) == expected
    stored = db.execute("select * from t").fetchall()
    assert stored == stored[: len(values)] * 6


@either_format
def test_json(postgres, binary):
    postgres.execute("create table t(x jsonb)")
    postgres.execute("insert into t values (%t), (%b)", (Jsonb({"a": [1]}), Jsonb(2)))
    assert postgres.execute("select * from t", binary=binary).fetchall() == [({"a": [1]},), (2,)]


def test_sqlite_understands_the_parameters(postgres):
    sql = "select datetime(%b), date(%b, '+1 day'), 2 * 3 > %b, 2 * 3 > %t"
    values = (datetime(2024, 1, 1, tzinfo=EAST), date(2024, 2, 28), *[Decimal("5.5")] * 2)
    assert postgres.execute(sql, values).fetchone() == ("2023-12-31 18:30:00", "2024-02-29", 1, 1)


@pytest.mark.parametrize("placeholder", ["%t", "%b"])
def test_a_long_decimal_keeps_its_digits_in_a_text_column(postgres, placeholder):
    long = "-12345678901234567890.000123"
    postgres.execute("create table t(x text)")
    postgres.execute(f"insert into t values ({placeholder})", (Decimal(long),))
    assert postgres.execute("select * from t").fetchall() == [(long,)]


@pytest.mark.parametrize(
    ("declared", "literal", "expected"),
    [
        ("bool", "'TRUE'", True),
        ("date", "'2024-02-29 00:00:00'", date(2024, 2, 29)),
        ("time", "'01:02'", time(1, 2)),
        ("datetime", "'2024-02-29T01:02:03.5-01:00'", datetime(2024, 2, 29, 2, 2, 3, 500000)),
        ("timestamptz", "'2024-02-29'", datetime(2024, 2, 29, tzinfo=UTC)),
        ("uuid", "zeroblob(16)", UUID(int=0)),
        ("interval", "'1 day'", "1 day"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_spellings(postgres, declared, literal, expected):
    postgres.execute(f"create table t(x {declared}); insert into t values ({literal})")
    for binary in (False, True):
        assert postgres.execute("select * from t", binary=binary).fetchall() == [(expected,)]


def test_a_value_that_does_not_fit_is_an_error(postgres):
    for declared, literals in {
        "int": ["1.5", "'word'", "x'01'"],
        "real": ["'word'"],
        "numeric": ["''"],
        "bool": ["2", "0.5", "'maybe'"],
        "date": ["'2023-02-29'", "'2024-01-01 00:00:01'", "20240101"],
        "time": ["'24:00:01'"],
        "timestamp": ["1700000000", "'now'"],
        "uuid": ["'abc'", "x'00'"],
        "bytea": ["'\\x00'"],
    }.items():
        for literal in literals:
            postgres.execute(f"create table t(x {declared}); insert into t values ({literal})")
            for binary in (False, True):
                with pytest.raises(errors.DatatypeMismatch, match=r"column 1 .* CAST it"):
                    postgres.execute("select * from t", binary=binary)
            postgres.execute("select cast(x as text) from t; drop table t")


@either_format
def test_expressions_take_the_type_of_their_values(postgres, binary):
    sql = "select count(*), avg(value), 'a', x'00', null from generate_series(1, 2)"
    assert postgres.execute(sql, binary=binary).fetchall() == [(2, 1.5, "a", b"\0", None)]
    assert column(postgres, "values (null), (1)", binary=binary) == [(type(None), None), (int, 1)]


def test_expressions_of_mixed_values(postgres):
    assert column(postgres, "values (1), (0.5)") == [(Decimal, 1), (Decimal, 0.5)]
    assert column(postgres, "values (1), (x'00'), ('a')") == [
        (str, "1"),
        (str, "\\x00"),
        (str, "a"),
    ]
    with pytest.raises(errors.DatatypeMismatch, match="earlier values"):
        postgres.execute("values (1), (0.5)", binary=True)
    with pytest.raises(errors.DatatypeMismatch, match="earlier values"):
        postgres.execute("select value from generate_series(1, 10000) union all select 0.5")


def test_a_described_statement_keeps_its_promise(postgres):
    postgres.pgconn.prepare(b"s", b"select count(*)")
    promised = postgres.pgconn.describe_prepared(b"s").ftype(0)
    result = postgres.pgconn.exec_prepared(b"s", [], result_format=1)
    assert (promised, result.ftype(0), result.get_value(0, 0)) == (20, 20, (1).to_bytes(8))
