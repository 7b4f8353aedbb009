"""Telling a field with line ends in it from rows that a stray quote has joined.

Many programs write tab-separated text with no quoting at all. A value there that starts with a
quote, and a later one that ends with an inch mark, look like one quoted field.
"""

import re

from sealite.transfer._csv_types import Column
from sealite.transfer._text import Text, count_lines

IF_QUOTES_ARE_TEXT = "If quotes in this file are only text, pass --no-quoting"
NO_VALUE = re.compile(r"|#.+|n/?a|nan|null|-+", re.IGNORECASE)
_LINE = re.compile(r"[^\r\n]+")


def review_quotes(text: Text, line: int, fields: list[str], delimiter: str) -> str | None:
    """Raises if the record is likelier to be several rows, and gives a note if it only could be."""
    record = delimiter.join(fields)
    if "\n" not in record and "\r" not in record:
        return None
    if any('"' in field and count_lines(field) for field in fields):  # It was doubled on purpose.
        return None
    rows = [row.split(delimiter) for row in _LINE.findall(record)]
    if len(rows) < 2 or any(len(row) != len(fields) for row in rows):
        return None
    numbers = [
        [Column.is_number(value) for value in column if not NO_VALUE.fullmatch(value.strip())]
        for column in zip(*rows, strict=True)
    ]
    # In a table, a column that is outside the quotes and has a number would have only numbers.
    plain = [kinds for kinds, field in zip(numbers, fields, strict=True) if not count_lines(field)]
    uneven = any(any(kinds) and not all(kinds) for kinds in plain)
    numbered = any(len(kinds) > 1 and all(kinds) for kinds in plain)
    problem = (
        f'has a quote (") that closes only on line {line + count_lines(record)}, although each of '
        "these lines could be a row"
    )
    # Text often has a comma or a semicolon in it, and hardly ever a tab.
    tabbed = delimiter == "\t" and len(fields) > 1
    if not uneven and (numbered or tabbed):
        advice = f"{IF_QUOTES_ARE_TEXT}; if the field has line ends in it, pass --quoting"
        raise text.error(line, f"{problem}. {advice}")
    if uneven and not tabbed:
        return None
    return f"{text.place(line)} {problem}, and they became one. {IF_QUOTES_ARE_TEXT}"
