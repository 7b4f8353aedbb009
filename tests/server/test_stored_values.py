"""What PostgreSQL's clients make of values that other programs have stored."""

from datetime import UTC, date, datetime, time

import pytest
from psycopg import errors


def at(microsecond=0):
    return datetime(2024, 1, 2, 3, 4, 5, microsecond)


MOMENTS = {
    "2024-01-02 03:04:05.1234567": at(123457),  # .NET
    "2024-01-02T04:04:05.1234564+01:00": at(123456),
    "2024-01-02 03:04:05.123456789+00:00": at(123457),  # Go
    "2024-01-02T03:04:05.000000001Z": at(),
    "2024-01-01 19:04:05.5 -0800 PST": at(500000),
    "2024-01-02 08:49:05 +0545 +0545 m=+0.000021": at(),
    "2024-01-02 03:04:05.123 +00:00": at(123000),  # Sequelize
    "2024-01-02T03:04:05.123Z": at(123000),  # JavaScript
    "2024-01-02 03:04:05+00": at(),  # Java
    "2024-01-02T04:04:05+01:00[Europe/Paris]": at(),
    "2024-01-02T03:04:05Z[UTC]": at(),
    "2024-01-02T08:34:05.000+0530": at(),
    "2024-01-02 03:04:05 UTC": at(),  # Ruby
    "2024-01-02t03:04:05,25z": at(250000),
    "2024-01-02 03:04:04.9999999": at(),
    "9999-12-31 23:59:59.9999999": datetime.max,
}
NO_MOMENTS = [
    "2024-01-02 03:04:05 CET",
    "2024-01-02 03:04:05+00 BC",
    "2024-01-02 03:04:05 +0000 BC",
    "2024-01-02 03:04:05[Europe/Paris]",
    "2024-01-02 03:04:05+053",
    "2024-01-02 03:04:05+",
    "2024-01-02T",
]


def read(postgres, db, declared, values):
    """The values as a client gets them, which must be the same in text and in binary."""
    db.executescript(f"drop table if exists t; create table t(x {declared})")
    db.executemany("insert into t values (?)", [(value,) for value in values])
    text, binary = (postgres.execute("select x from t", binary=each) for each in (False, True))
    rows = text.fetchall()
    assert rows == binary.fetchall()
    return [value for (value,) in rows]


def test_timestamps_as_programs_write_them(postgres, db):
    assert read(postgres, db, "datetime", MOMENTS) == list(MOMENTS.values())
    in_utc = [moment.replace(tzinfo=UTC) for moment in MOMENTS.values()]
    assert read(postgres, db, "timestamptz", MOMENTS) == in_utc


def test_dates_and_times_as_programs_write_them(postgres, db):
    days = ["2024-01-02 +01", "2024-01-02 00:00:00-08:00", "2024-01-02 00:00:00.000 +00:00"]
    assert read(postgres, db, "date", days) == [date(2024, 1, 2)] * 3
    times = ["03:04:05+00", "23:59:59.999999999"]
    assert read(postgres, db, "time", times) == [time(3, 4, 5), time.max]


@pytest.mark.parametrize("text", NO_MOMENTS)
def test_a_moment_that_cannot_be_told_is_an_error(postgres, db, text):
    with pytest.raises(errors.DatatypeMismatch):
        read(postgres, db, "timestamp", [text])


@pytest.mark.parametrize("declared", ["MULTIPOINT", "pointz", "Fingerprint"])
@pytest.mark.parametrize("value", [b"\0\xff", "word", 7])
def test_a_name_that_merely_contains_int(postgres, db, declared, value):
    assert read(postgres, db, declared, [value]) == [value]


@pytest.mark.parametrize("declared", ["POINT", "geometry", "MONEY"])
def test_an_unknown_type_is_text_unless_it_holds_blobs(postgres, db, declared):
    def described_first(sql):
        postgres.pgconn.prepare(b"", sql)
        postgres.pgconn.describe_prepared(b"")
        return postgres.pgconn.exec_prepared(b"", [], result_format=1)

    assert read(postgres, db, declared, [7, "word"]) == ["7", "word"]
    assert described_first(b"select x from t").get_value(0, 0) == b"7"
    assert read(postgres, db, declared, [None, b"\0\xff"]) == [None, b"\0\xff"]
    assert b"CAST it AS BLOB" in described_first(b"select x from t").error_message
    assert described_first(b"select cast(x as blob) from t").get_value(1, 0) == b"\0\xff"


def test_the_names_of_integers(postgres):
    names = ["INT", "int(11)", "UNSIGNED BIG INT", "INT2", "UInt64", "tinyint(1)", "BIGINTEGER"]
    columns = ", ".join(f"c{index} {name}" for index, name in enumerate(names))
    postgres.execute(f"create table t({columns}, x floating point)")
    described = [column.type_display for column in postgres.execute("select * from t").description]
    assert described == ["int8"] * len(names) + ["float8"]
