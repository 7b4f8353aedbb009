"""Cutting a SQL script into statements."""

import re
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from sealite.transfer._text import BLOCK_CHARACTERS, Text

_QUOTED = r"""'[^']*+'|"[^"]*+"|`[^`]*+`|\[[^\]]*+\]"""
_COMMENT = r"--[^\n]*+|/\*.*?\*/"
_GAP = rf"[\s\ufeff]|{_COMMENT}"
# The bounds keep the matcher's stack small.
_BETWEEN = re.compile(rf"(?:;|{_GAP}){{0,4096}}", re.DOTALL)
_INSIDE = re.compile(rf"""(?:[^;'"`\[/-]++|{_QUOTED}|{_COMMENT}|-|/(?!\*)){{0,4096}}""", re.DOTALL)
_TOKEN = re.compile(rf"{_COMMENT}|(\w+|{_QUOTED}|[^\s\ufeff])", re.DOTALL)
_UNISTR = re.compile(rf"\bunistr\(('(?:[^']*+'')*[^']*+')\)|{_QUOTED}|{_COMMENT}", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:\\|u(00[01][0-9a-fA-F]))")


class Statement(NamedTuple):
    line: int
    sql: str

    def words(self) -> Iterator[str]:
        """Its tokens, in small letters and without quotes."""
        for token in _TOKEN.finditer(self.sql):
            if token[1]:
                yield token[1].strip("'\"`[]").lower()


def read_statements(text: Text) -> Iterator[Statement]:
    buffer = text.read_line()
    # Only the file's own kind of line end is translated. Any other is part of a value.
    newline = buffer[len(buffer.rstrip("\r\n")) :] or "\n"
    buffer = buffer.replace(newline, "\n")
    line, start = 1, 0
    while True:
        begin = _skip(_BETWEEN, buffer, start)
        line += buffer.count("\n", start, begin)
        if buffer.startswith(".", begin):
            raise text.error(line, "is a command of the shell; remove it, or use sealite shell")
        if end := _end_of_statement(buffer, begin):
            yield Statement(line, _without_unistr(buffer[begin:end]))
            line += buffer.count("\n", begin, end)
            start = end
        elif more := text.read_block(max(BLOCK_CHARACTERS, len(buffer) - begin)):
            buffer, start = buffer[begin:] + more.replace(newline, "\n"), 0
        else:
            break
    if begin < len(buffer) and not _end_of_statement(buffer + "\n;", begin):
        raise text.error(
            line, "begins a statement or a comment that never ends; the file may be cut short"
        )
    if begin < len(buffer):
        yield Statement(line, _without_unistr(buffer[begin:]))


def split_script(script: str) -> Iterator[str]:
    """The statements of a script that is in memory, as they are written."""
    end = 0
    while (begin := _skip(_BETWEEN, script, end)) < len(script):
        end = _end_of_statement(script, begin) or len(script)
        yield script[begin:end]


def _skip(pattern: re.Pattern[str], buffer: str, at: int) -> int:
    while (match := pattern.match(buffer, at)) and match.end() > at:
        at = match.end()
    return at


def _end_of_statement(buffer: str, begin: int) -> int | None:
    end = begin
    while buffer.startswith(";", end := _skip(_INSIDE, buffer, end)):
        end += 1
        if sqlite3.complete_statement(buffer[begin:end]):  # A trigger has several.
            return end
    return None


def _without_unistr(sql: str) -> str:
    """Newer shells dump control characters through a function that older servers lack."""

    def unescape(escape: re.Match[str]) -> str:
        return chr(int(escape[1], 16)) if escape[1] else "\\"

    def plain(token: re.Match[str]) -> str:
        literal = token[1]
        if not literal or "\\" in _ESCAPE.sub("", literal):
            return token[0]
        return "(" + _ESCAPE.sub(unescape, literal).replace("\0", "'||char(0)||'") + ")"

    return _UNISTR.sub(plain, sql) if "unistr(" in sql else sql
