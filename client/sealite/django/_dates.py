"""Dates and times in SQLite's own SQL, with the answers of Django's Python functions.

Django stores `YYYY-MM-DD`, `HH:MM:SS[.ffffff]`, or both with a space between, and a duration as
microseconds. SQLite's functions round to milliseconds, which can carry into the next day. So they
are given only the whole seconds, and the fraction is read apart.
"""

import re
from collections.abc import Sequence
from typing import Any

Sql = tuple[str, Sequence[Any]]
"""A fragment of SQL as Django passes it around, with its parameters."""

_DAY_US = 86_400_000_000
_YEAR_1_S = -62_135_596_800
_YEAR_10000_S = 253_402_300_800
# More days than lie between any two dates. Adding them makes SQLite's division round down.
_ALL_DAYS = 4_000_000

_WHOLE = "substr({x}, 1, 19)"
_WHOLE_TIME = "substr({x}, 1, 8)"


def _number(code: str, value: str = _WHOLE) -> str:
    return f"(strftime('%{code}', {value}) + 0)"  # CAST would bring an affinity.


def _fraction_us(start: int) -> str:
    return f"CAST(round(('0' || substr({{x}}, {start}, 7)) * 1e6) AS INTEGER)"


def _fraction_text(microseconds: str) -> str:
    return f"replace(printf('.%06d', {microseconds}), '.000000', '')"


def _failure(cause: str) -> str:
    """Outside a trigger SQLite has no RAISE, but its error for a bad JSON path quotes the path."""
    return f"json_extract('0', '{cause}')"


_DATETIME_US = f"(unixepoch({_WHOLE}) * 1000000 + {_fraction_us(20)})"
_TIME_US = f"(unixepoch({_WHOLE_TIME}) * 1000000 + {_fraction_us(9)})"
# An ISO week belongs to the year of its Thursday.
_THURSDAY = f"{_WHOLE}, '-3 days', 'weekday 4'"
_CLOCK = {"hour": "H", "minute": "M", "second": "S"}
_CLOCK_STARTS = {"hour": "%H:00:00", "minute": "%H:%M:00", "second": "%H:%M:%S"}

EXTRACT = {
    "year": _number("Y"),
    "iso_year": _number("Y", _THURSDAY),
    "quarter": f"(({_number('m')} + 2) / 3)",
    "month": _number("m"),
    "week": f"(({_number('j', _THURSDAY)} + 6) / 7)",
    "day": _number("d"),
    "week_day": f"({_number('w')} + 1)",
    "iso_week_day": f"(({_number('w')} + 6) % 7 + 1)",
    **{unit: _number(code) for unit, code in _CLOCK.items()},
}
EXTRACT_FROM_TIME = {unit: _number(code, _WHOLE_TIME) for unit, code in _CLOCK.items()}
TRUNCATE_TO_DATE = {
    "year": f"strftime('%Y-01-01', {_WHOLE})",
    "quarter": f"date({_WHOLE}, 'start of month', ((1 - {_number('m')}) % 3) || ' months')",
    "month": f"strftime('%Y-%m-01', {_WHOLE})",
    "week": f"date({_WHOLE}, '-6 days', 'weekday 1')",
    "day": f"date({_WHOLE})",
}
TRUNCATE_TO_TIME = {unit: f"strftime('{form}', {_WHOLE})" for unit, form in _CLOCK_STARTS.items()}
TRUNCATE_TO_DATETIME = {
    **{unit: f"({date} || ' 00:00:00')" for unit, date in TRUNCATE_TO_DATE.items()},
    **{unit: f"strftime('%Y-%m-%d {form}', {_WHOLE})" for unit, form in _CLOCK_STARTS.items()},
}
DATE_OF = TRUNCATE_TO_DATE["day"]
TIME_OF = f"(time({_WHOLE}) || {_fraction_text(_fraction_us(20))})"
SCALE = {
    "*": "(({a}) * ({b}))",
    "/": f"CASE WHEN ({{b}}) = 0 AND ({{a}}) IS NOT NULL THEN {_failure('division by zero')} "
    "ELSE ({a}) * 1.0 / ({b}) END",
}


def fill(template: str, **parts: Sql) -> tuple[str, tuple[Any, ...]]:
    """Put fragments in the places that name them, and repeat their parameters as often."""
    places = re.findall(r"{(\w+)}", template)
    sql = template.replace("%", "%%").format(**{name: part[0] for name, part in parts.items()})
    return sql, tuple(value for name in places for value in parts[name][1])


def difference(left: Sql, right: Sql, *, of_times: bool) -> Sql:
    microseconds = _TIME_US if of_times else _DATETIME_US
    return fill("({a} - {b})", a=fill(microseconds, x=left), b=fill(microseconds, x=right))


def shift(start: Sql, steps: Sequence[tuple[str, Sql]]) -> Sql:
    """Add or subtract durations in turn. As in Python, a date moves only by whole days."""
    durations = {f"d{index}": duration for index, (_, duration) in enumerate(steps)}
    total, days = f"({_DATETIME_US} + {-_YEAR_1_S * 1_000_000}", "(0"
    for name, (sign, _) in zip(durations, steps, strict=True):
        step = f"CAST({{{name}}} AS INTEGER)"
        total += f" {sign} {step}"
        days += f" {sign} (({step} + {_ALL_DAYS * _DAY_US}) / {_DAY_US} - {_ALL_DAYS})"
    total, days = f"{total})", f"{days})"
    shifted = (
        f"CASE WHEN {total} NOT BETWEEN 0 AND {(_YEAR_10000_S - _YEAR_1_S) * 1_000_000 - 1} "
        f"THEN {_failure('date value out of range')} "
        f"WHEN length({{x}}) = 10 THEN date({{x}}, {days} || ' days') "
        f"ELSE datetime({total} / 1000000 - {-_YEAR_1_S}, 'unixepoch') "
        f"|| {_fraction_text(f'{total} % 1000000')} END"
    )
    # SQLite 3.40 misnames this one day.
    return fill(f"replace({shifted}, '0300-02-29', '0300-03-01')", x=start, **durations)
