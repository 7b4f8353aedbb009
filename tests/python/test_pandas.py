"""pandas gets from Sealite what it gets from SQLite, through an engine or a plain connection."""

import datetime
import sqlite3

import pandas as pd
import pytest
import sqlalchemy
from pandas.testing import assert_frame_equal

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

FRAME = pd.DataFrame(
    {
        "integer": [-(2**63), 0, 2**63 - 1],
        "nullable": pd.array([1, None, 3], dtype="Int64"),
        "real": [0.1, float("nan"), float("inf")],
        "naïve text": ["żółć 😀", None, "it's"],
        "flag": [True, False, True],
        "moment": pd.to_datetime(["2024-02-29 01:02:03", None, "1999-12-31 23:59:59"]),
        "day": [datetime.date(2024, 2, day) for day in (1, 2, 3)],
        "clock": [datetime.time(hour, 30) for hour in (1, 2, 3)],
    }
)


@pytest.fixture(params=["engine", "connection"])
def both(request, empty, connect):
    if request.param == "connection":
        yield connect(), sqlite3.connect(":memory:")
    else:
        engine = sqlalchemy.create_engine(f"sealite:///{empty.profile}")
        yield engine, sqlalchemy.create_engine("sqlite://")
        engine.dispose()


@pytest.mark.parametrize("method", [None, "multi"])
def test_to_sql_and_read_sql(both, method):
    def round_trip(db):
        for if_exists in ("fail", "replace", "append"):
            assert FRAME.to_sql("t", db, if_exists=if_exists, method=method, chunksize=2) == 3
        return pd.read_sql("select * from t", db, index_col="index", parse_dates=["moment"])

    ours, theirs = map(round_trip, both)
    assert_frame_equal(ours, theirs)
    exact = ["integer", "real", "naïve text", "moment"]
    assert_frame_equal(ours[exact][3:], FRAME[exact], check_names=False, check_dtype=False)


def test_reading_in_chunks_with_parameters(both):
    db, _ = both
    pd.DataFrame({"n": range(5000)}).to_sql("t", db, index=False)
    chunks = list(pd.read_sql("select n from t where n >= ?", db, params=(500,), chunksize=2000))
    assert [len(chunk) for chunk in chunks] == [2000, 2000, 500]
    assert list(pd.concat(chunks)["n"]) == list(range(500, 5000))


def test_a_failed_to_sql_leaves_the_same_rows(both):
    def remains(db):
        pd.DataFrame({"n": [1]}).to_sql("t", db, index=False)
        with pytest.raises(pd.errors.DatabaseError):
            pd.DataFrame({"n": [2, []]}).to_sql("t", db, index=False, if_exists="append")
        return pd.read_sql("select n from t", db)

    assert_frame_equal(*map(remains, both))
