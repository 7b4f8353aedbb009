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


def has_quoted_field(block: str, delimiter: str) -> bool:
    """Whether a field opens and closes its quotes on one line, which a stray quote does not."""
    inside = rf"[^{re.escape(delimiter)}\r\n]"
    return bool(re.search(rf'(?<!{inside})"(?:[^"\r\n]|"")*+"(?!{inside})', block))


def review_quotes(
    text: Text, line: int, fields: list[str], delimiter: str, shows_quoting: bool
) -> str | None:
    """Raises if the record is likelier to be several rows, and gives a note if it only could be."""
    record = delimiter.join(fields)
    if "\n" not in record and "\r" not in record:
        return None
    rows = [row.split(delimiter) for row in _LINE.findall(record)]
    spanning = [field for field in fields if count_lines(field)]
    # Text often has a comma or a semicolon in it, and hardly ever a tab.
    tabbed = delimiter == "\t" and any("\t" in field for field in spanning)
    problem = f'has a quote (") that closes only on line {line + count_lines(record)}'
    note = f"{text.place(line)} {problem}, so those lines became one row. {IF_QUOTES_ARE_TEXT}"

    doubles_quotes = any('"' in field for field in spanning)
    if doubles_quotes or len(rows) < 2 or any(len(row) != len(fields) for row in rows):
        return note if tabbed else None
    are_numbers = [
        [Column.is_number(value) for value in column if not NO_VALUE.fullmatch(value.strip())]
        for field, column in zip(fields, zip(*rows, strict=True), strict=True)
        if not count_lines(field)
    ]
    if any(any(column) and not all(column) for column in are_numbers):
        return note if tabbed else None
    # In prose a space follows the mark, as in an address.
    is_meant = shows_quoting or all(
        field.count(delimiter) == field.count(f"{delimiter} ") for field in spanning
    )
    has_numbers = any(len(column) > 1 and all(column) for column in are_numbers)
    if tabbed or (has_numbers and not is_meant):
        raise text.error(
            line,
            f"{problem}, although each of those lines looks like a row. {IF_QUOTES_ARE_TEXT}; "
            "if the field has line ends in it, pass --quoting",
        )
    return note
