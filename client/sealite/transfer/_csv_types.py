"""The type of a CSV column: the narrowest that loses nothing of any value so far."""

import re
from collections.abc import Sequence
from decimal import Decimal

_EXACT_DIGITS = 15
"""A double keeps any number of this many digits."""
_DOUBLE_DIGITS = 17
"""Programs write a double with up to this many."""
PROOF_OF_DOUBLES = 1000
"""After this many longer numbers that were all doubles, a column's others go by their length."""
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_GROUPED = r"-?[1-9][0-9]{0,2}\.[0-9]{3}"
_NUMERAL = re.compile(r"[\s$€£(+-]*+\d[\d\s.,'eE+]*+[\s$€£%)]*+")


def _integers(digits: int) -> str:
    return rf"-?[1-9][0-9]{{0,{digits - 1}}}+|0"


class Column:
    """A value that matches `pattern` cannot change the type. `learn` must see all others."""

    def __init__(self, name: str, decimal: str | None, points_may_group: bool) -> None:
        self.name = name
        self.doubt: tuple[int, str] | None = None
        """A line, and a value such as 1.234, until another shows what the point means."""
        self.obstacle: tuple[int, str] | None = None
        """The line and the value that made it text, if it looked like a column of numbers."""
        self._mark = decimal or "."
        self._points_may_group = points_may_group
        self._empty = self._integer = self._real = True
        self._doubles = 0
        self._number = re.compile(
            rf"-?(?:0|[1-9][0-9]*)(?:[{self._mark}][0-9]+(?:[eE][+-]?[0-9]{{1,3}})?"
            r"|[eE][+-][0-9]{1,3})?"
        )

    @property
    def type(self) -> str:
        if self._empty or not (self._integer or self._real):
            return "TEXT"
        return "INTEGER" if self._integer else "REAL"

    @property
    def is_taken_for_doubles(self) -> bool:
        return self.type == "REAL" and self._doubles >= PROOF_OF_DOUBLES

    @property
    def pattern(self) -> str | None:
        """None if it is text, and so may hold anything."""
        if self._empty:
            return "(?!)"
        if self._integer:
            return _integers(_EXACT_DIGITS if self._real else 18)
        if not self._real:
            return None
        if self.doubt:
            return f"{_GROUPED}|{_integers(_EXACT_DIGITS)}"
        digits = _DOUBLE_DIGITS if self.is_taken_for_doubles else _EXACT_DIGITS
        mark = f"[{self._mark}]"
        large = rf"(?![0-9{self._mark}]{{{digits + 2}}})[1-9][0-9]{{0,14}}+{mark}[0-9]++"
        small = rf"0{mark}(?=[0-9])0{{0,9}}+[0-9]{{0,{digits}}}+"
        return rf"-?(?:{large}|{small})(?:[eE][+-][0-9][0-9]|)|{_integers(_EXACT_DIGITS)}"

    def keep_as_text(self) -> None:
        self._empty = self._integer = self._real = False

    def learn(self, lines: Sequence[int], values: Sequence[str]) -> None:
        known = re.compile(f"{self.pattern}|").fullmatch
        for line, value in zip(lines, values, strict=True):
            if known(value):
                continue
            self._integer = self._integer and _is_integer(value)
            self._real = self._real and self._is_real(value)
            first, self._empty = self._empty, False
            if not (self._integer or self._real):
                self.doubt = None
                if not first or 2 * sum(map(self.is_number, values)) >= sum(map(bool, values)):
                    self.obstacle = line, value
                return
            self._doubles += sum(map(str.isdigit, value.lstrip("-0.,"))) > _EXACT_DIGITS
            if self._points_may_group and not _INTEGER.fullmatch(value):
                self._points_may_group = bool(re.fullmatch(_GROUPED, value))
                self.doubt = (self.doubt or (line, value)) if self._points_may_group else None

    @staticmethod
    def is_number(value: str) -> bool:
        """To a person, in any style."""
        return bool(_NUMERAL.fullmatch(value))

    def with_point(self, value: str) -> str:
        """A number as SQLite reads it."""
        return value.replace(self._mark, ".") if self._number.fullmatch(value) else value

    def _is_real(self, value: str) -> bool:
        if not self._number.fullmatch(value):
            return False
        value = value.replace(self._mark, ".")
        if value.lstrip("-").isdigit():
            return len(value.lstrip("-")) <= _EXACT_DIGITS
        # Programs write a double in its shortest form, or with all of 17 or 19 digits.
        number = float(value)
        if repr(number) == value:
            return True
        written = Decimal(value)
        digits = len(written.as_tuple().digits)
        return written in (Decimal(repr(number)), Decimal(f"{number:.{digits - 1}e}"))


def _is_integer(value: str) -> bool:
    return bool(_INTEGER.fullmatch(value)) and -(2**63) <= int(value) < 2**63
