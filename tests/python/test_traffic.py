"""Streaming and pipelining, by the round trips and bytes that they take."""

import dataclasses

import pytest

from sealite._channel import Channel
from sealite._session import Session

ROWS = "select value, zeroblob(?) from generate_series(1, ?)"


@dataclasses.dataclass
class Traffic:
    round_trips: int = 0
    received_bytes: int = 0


@pytest.fixture
def db(connect):
    db = connect()
    db.execute("create table t(x)")
    return db


@pytest.fixture
def traffic(db, monkeypatch):
    traffic, exchange, receive_now = Traffic(), Session.exchange, Channel.receive_now

    def counted_exchange(*arguments, **options):
        traffic.round_trips += 1
        return exchange(*arguments, **options)

    def counted_receive(channel):
        data = receive_now(channel)
        traffic.received_bytes += len(data)
        return data

    monkeypatch.setattr(Session, "exchange", counted_exchange)
    monkeypatch.setattr(Channel, "receive_now", counted_receive)
    return traffic


def test_a_prepared_statement_takes_one_round_trip_with_its_begin(db, traffic):
    for sql in ("insert into t values (?)", "select ?"):
        db.execute(sql, (1,))
        db.rollback()
        traffic.round_trips = 0
        db.execute(sql, (2,)).fetchall()
        assert traffic.round_trips == 1


def test_the_first_row_does_not_bring_the_rest(db, traffic):
    assert db.execute(ROWS, (1000, 10**9)).fetchone() == (1, bytes(1000))
    assert traffic.received_bytes < 100_000


@pytest.mark.parametrize(("row_bytes", "rows"), [(100, 50_000), (10_000, 2000)])
def test_a_cursor_reads_little_ahead(db, traffic, row_bytes, rows):
    ahead = 0
    for number, _ in db.execute(ROWS, (row_bytes, rows)):
        ahead = max(ahead, traffic.received_bytes - number * (row_bytes + 25))
    assert number == rows
    assert ahead < 1.1 * 2**20
    assert traffic.round_trips < 50


def test_executemany_sends_thousands_of_rows_in_a_round_trip(db, traffic):
    cursor = db.executemany("insert into t values (?)", ((n,) for n in range(50_000)))
    assert cursor.rowcount == 50_000
    assert traffic.round_trips <= 12


def test_executemany_does_not_wait_for_the_end_of_its_iterator(db, traffic):
    def rows():
        yield from [(bytes(1000),)] * 1000
        assert db.total_changes > 700

    assert db.executemany("insert into t values (?)", rows()).rowcount == 1000
