"""Dates give the answers of Django's own back end, and in UTC without calling Python."""

import hashlib
import random
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from django import db
from django.db.backends.sqlite3 import _functions
from django.db.models import DateField, DurationField, F, Max, TimeField, Value, Window
from django.db.models import ExpressionWrapper as Typed
from django.db.models.functions import MD5, Coalesce, Extract, Random, Trunc, TruncDate, TruncTime
from django.test import override_settings
from django.utils import timezone
from shop.models import Customer, Event

DATE_PARTS = ("year", "iso_year", "quarter", "month", "week", "day", "week_day", "iso_week_day")
DATE_UNITS = ("year", "quarter", "month", "week", "day")
CLOCK = ("hour", "minute", "second")
AT, DAY, LASTS = F("at"), F("day"), F("lasts")
WITH_PARAMETER = Coalesce("at", Value(datetime(2001, 8, 3, 4, 5, 6, 7, UTC)))

PARTS = [
    *(Extract("at", part) for part in DATE_PARTS + CLOCK),
    *(Extract("day", part) for part in DATE_PARTS),
    *(Extract("opens", part) for part in CLOCK),
    *(Trunc("at", unit) for unit in DATE_UNITS + CLOCK),
    *(Trunc("at", unit, DateField()) for unit in DATE_UNITS),
    *(Trunc("at", unit, TimeField()) for unit in CLOCK),
    *(Trunc("day", unit) for unit in DATE_UNITS),
    *(Trunc("opens", unit) for unit in CLOCK),
    *(TruncDate("at"), TruncTime("at"), TruncTime(WITH_PARAMETER)),
    Trunc(WITH_PARAMETER, "quarter"),
    *(AT - F("until"), DAY - F("last_day"), F("opens") - F("closes"), WITH_PARAMETER - AT),
]
ARITHMETIC = [
    *(AT + LASTS, LASTS + AT, AT - LASTS, DAY + LASTS, DAY - LASTS, WITH_PARAMETER + LASTS),
    *(AT + timedelta(microseconds=1), DAY - timedelta(hours=1), DAY + timedelta(hours=-1)),
    *(start + LASTS - timedelta(hours=13) + timedelta(hours=12) for start in (AT, DAY)),
    *(Extract(AT + LASTS, "week"), (AT + LASTS) - F("until"), AT + (F("until") - AT)),
    Window(Max("at")) + timedelta(days=1),
    *(
        Typed(scaled, DurationField())
        for factor in (3, -0.3, Decimal("1.5"))
        for scaled in (LASTS * factor, factor * LASTS, LASTS / factor)
    ),
]


def moments(first_year, last_year):
    chance = random.Random(1)
    for year in (first_year, 1600, 1900, 1969, 1970, 2000, *range(2020, 2028), last_year):
        for month, day in (1, 1), (1, 3), (2, 28), (3, 1), (6, 30), (12, 29), (12, 31):
            yield datetime(year, month, day, tzinfo=UTC)
            yield datetime(year, month, day, 23, 59, 59, 999_999, UTC)
    start = datetime(first_year, 1, 1, tzinfo=UTC)
    for _ in range(100):
        days = chance.randrange(365 * (last_year - first_year))
        yield start + timedelta(days, chance.randrange(86_400), chance.randrange(10**6))


def add_events(first_year=1, last_year=9999):
    chance = random.Random(2)
    starts = list(moments(first_year, last_year))
    events = [Event(id=1)]
    for number, at in enumerate(starts, 2):
        until = chance.choice(starts)
        lasts = timedelta(microseconds=chance.randint(-1, 1) * 10 ** chance.randrange(15))
        events.append(Event(number, at, until, at.date(), until.date(), at.time(), until.time()))
        events[-1].lasts = lasts
    for alias in db.connections:
        Event.objects.using(alias).bulk_create(events)


def counting_calls(query):
    """The rows, and how often Django's SQL functions ran."""
    calls = 0

    def count(frame, event, _):
        nonlocal calls
        calls += event == "call" and frame.f_code.co_filename == _functions.__file__

    sys.setprofile(count)
    try:
        rows = list(query)
    finally:
        sys.setprofile(None)
    return rows, calls


def compare(expressions):
    """Checks the values as SQLite gives them, and returns the number of calls here."""
    query = Event.objects.order_by("id").values_list(*expressions)

    def raw_rows(alias):
        with db.connections[alias].cursor() as cursor:
            yield from cursor.execute(*query.query.get_compiler(alias).as_sql())

    expected = list(raw_rows("plain"))
    rows, calls = counting_calls(raw_rows("default"))
    for row, expected_row in zip(rows, expected, strict=True):
        for expression, ours, theirs in zip(expressions, row, expected_row, strict=True):
            assert repr(ours) == repr(theirs), expression
    return calls


def test_parts_and_differences():
    add_events()
    assert compare(PARTS) == 0


def test_arithmetic():
    add_events(10, 9990)
    assert compare(ARITHMETIC) == 0


def test_other_spellings_of_a_time():
    """Now() writes milliseconds, and other programs add an offset, which Django ignores."""
    for alias in db.connections:
        with db.connections[alias].cursor() as cursor:
            for end in (".000", ".120", ".5", ".1234567", "+01:00", ".25-05"):
                cursor.execute(
                    "insert into shop_event(at, until, lasts) values (%s, %s, 7)",
                    [f"2024-12-31 23:59:59{end}", "2000-01-01 00:00:00"],
                )
    assert compare(PARTS + ARITHMETIC) == 0


def test_without_time_zones():
    add_events(2000, 2030)
    with override_settings(USE_TZ=False):
        assert compare([Extract("at", "hour"), Trunc("at", "week"), TruncDate("at")]) == 0


def test_lookups_and_updates():
    add_events(2000, 2030)
    events = Event.objects.order_by("id")
    for query in (
        events.filter(at__date=date(2024, 12, 31), at__time__gt=time(12)).values_list("id"),
        events.filter(at__month=2, day__week_day__in=[1, 7], opens__hour=0).values_list("id"),
        events.filter(until__lt=AT + timedelta(days=30)).values_list("id"),
        events.datetimes("at", "month"),
        events.dates("day", "year"),
        events.values("at__year").annotate(due=Max("at") + timedelta(days=1)).order_by("due"),
    ):
        expected = list(query.using("plain"))
        assert expected
        assert counting_calls(query) == (expected, 0)

    def update(alias):
        yield events.using(alias).update(until=AT + LASTS)
        yield from events.using(alias).values_list("until")

    assert counting_calls(update("default")) == (list(update("plain")), 0)


def test_another_zone_calls_back_for_each_row():
    add_events(2000, 2030)
    with timezone.override(ZoneInfo("Asia/Kathmandu")):
        calls = compare([Extract("at", "minute"), Trunc("at", "day"), TruncTime("at")])
    assert calls >= 3 * Event.objects.count()


def test_rare_functions_call_back():
    Customer.objects.bulk_create([Customer(name="Ada"), Customer(name="Bo")])
    rows, calls = counting_calls(
        Customer.objects.filter(name__iregex="^a").values_list(MD5("name"))
    )
    assert (rows, calls) == ([(hashlib.md5(b"Ada").hexdigest(),)], 3)
    with db.connection.cursor() as cursor:
        cursor.executemany("insert into shop_customer(name) values (reverse(%s))", iter(["x", "y"]))
    assert Customer.objects.count() == 4


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        (AT + timedelta(days=3_000_000), "date value out of range"),
        (DAY - timedelta(days=3_000_000), "date value out of range"),
        (Typed(LASTS / 0, DurationField()), "division by zero"),
    ],
)
def test_what_python_refuses_is_an_error(expression, cause):
    Event.objects.create()
    assert list(Event.objects.values_list(expression, flat=True)) == [None]
    Event.objects.create(at=timezone.now(), day=date.today(), lasts=timedelta(1))
    with pytest.raises(db.OperationalError, match=cause):
        list(Event.objects.values_list(expression))


def test_a_divided_duration_can_be_added():
    start = datetime(2024, 1, 1, tzinfo=UTC)
    Event.objects.create(at=start, lasts=timedelta(hours=1))
    halfway = AT + Typed(LASTS / 2, DurationField())
    assert Event.objects.values_list(halfway, flat=True).get() == start + timedelta(minutes=30)


def test_random_numbers_are_sqlites():
    add_events()
    query = Event.objects.order_by("?").values_list(Random(), flat=True)
    assert "RAND()" not in str(query.query)
    numbers = list(query)
    assert len(set(numbers)) == len(numbers)
    assert 0 <= min(numbers) < 0.2 < 0.8 < max(numbers) < 1


@pytest.mark.long
def test_every_day_of_every_kind_of_year():
    years = [1, 100, 200, 300, 400, 1582, 1900, 2100, *range(2000, 2028)]
    days = [date(year, 1, 1) + timedelta(day) for year in years for day in range(366)]
    for alias in db.connections:
        with db.transaction.atomic(alias), db.connections[alias].cursor() as cursor:
            cursor.executemany("insert into shop_event(day) values (%s)", [[day] for day in days])
    parts = [Extract("day", part) for part in DATE_PARTS]
    units = [Trunc("day", unit) for unit in DATE_UNITS]
    assert compare([*parts, *units, DAY + timedelta(days=1)]) == 0
