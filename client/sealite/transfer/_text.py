"""A text file, read in blocks of whole lines."""

import codecs
import io
import json
import os
import re
from typing import BinaryIO

from sealite.admin import Progress
from sealite.errors import DataError, OperationalError, ProgrammingError

BLOCK_CHARACTERS = 1 << 16

# A decoder's error does not say which line it is in. Half a surrogate pair marks the place.
_MARKING, _UNDECODED = "sealite.mark", "\udc00"
codecs.register_error(_MARKING, lambda error: (_UNDECODED, getattr(error, "end", 0)))
_UTF_16 = re.compile(r"\0[^\0]\0[^\0]\0")  # As it looks in an encoding of single bytes.


def count_lines(text: str) -> int:
    returns = text.count("\r") - text.count("\r\n") if "\r" in text else 0
    return text.count("\n") + returns


def _detect_encoding(start: bytes) -> str:
    """A stray NUL among the first bytes looks like UTF-16, in which the file has no words."""
    encoding = json.detect_encoding(start)
    is_guess = encoding.endswith(("-be", "-le"))
    if is_guess and b"\n" in start and not re.search("[\r\n ]", start.decode(encoding, "replace")):
        return "utf-8"
    return encoding


class Text:
    """Line ends stay as they are. Without an `encoding`, the file is some form of Unicode."""

    def __init__(
        self, file: BinaryIO, name: str, encoding: str | None, on_progress: Progress
    ) -> None:
        self.name = name
        self._file = file
        self._size = os.fstat(file.fileno()).st_size
        self._on_progress = on_progress
        file.seek(0)
        start = file.read(BLOCK_CHARACTERS)
        named = None if start.startswith(codecs.BOM_UTF8) else encoding
        self._encoding = named or _detect_encoding(start)
        if named:
            self._remedy = "name another --encoding, or mend the line"
        elif self._encoding == "utf-8":
            self._remedy = "name the file's encoding, as in --encoding windows-1252"
        else:
            self._remedy = "the file starts in that encoding, so mend the line"
        try:
            self._reader = io.TextIOWrapper(file, self._encoding, _MARKING, newline="")
        except LookupError:
            raise ProgrammingError(
                f"{encoding} is not an encoding; try utf-8, utf-16 or windows-1252"
            ) from None
        self.rewind()

    def rewind(self, line: int = 1) -> None:
        self._reader.seek(0)
        self.line = 1
        """The number of the next line."""
        while self.line < line and self.read_line():
            pass

    def read_line(self) -> str:
        return self._read(0)

    def read_block(self, size: int = BLOCK_CHARACTERS) -> str:
        block = self._read(size)
        self._on_progress(self._file.tell(), self._size)
        return block

    def contains(self, phrase: str) -> bool:
        """Looks through the whole file, and rewinds it. The phrase is within one line."""
        found = any(phrase in block for block in iter(lambda: self._read(BLOCK_CHARACTERS), ""))
        self.rewind()
        return found

    def place(self, line: int) -> str:
        return f"{self.name}: line {line}"

    def error(self, line: int, problem: str) -> DataError:
        return DataError(f"{self.place(line)} {problem}")

    def _read(self, size: int) -> str:
        try:
            text = self._reader.read(size) + self._reader.readline()
        except OSError as error:  # During an upload, it would pass for a lost connection.
            raise OperationalError(f"cannot read {self.name}: {error.strerror}") from None
        except UnicodeError:  # UTF-16 without its byte order mark
            text = _UNDECODED
        self._check(text)
        if self.line == 1:
            text = text.removeprefix("\ufeff")
        # The last line counts even without its end, so that rewinding to the next one passes it.
        self.line += count_lines(text) + (text[-1:] not in "\r\n")
        return text

    def _check(self, text: str) -> None:
        if (at := text.find("\0")) >= 0:
            problem = (
                "has a NUL beside each letter, as UTF-16 has; pass --encoding utf-16"
                if _UTF_16.search(text)
                else "has a NUL character, which cannot be imported as text; remove it"
            )
        elif (at := text.find(_UNDECODED)) >= 0:
            problem = f"is not text in {self._encoding.removesuffix('-sig')}; {self._remedy}"
        else:
            return
        raise self.error(self.line + count_lines(text[:at]), problem)
