"""A CSV file's rows, checked and ready for COPY.

One regular expression matches a run of rows that are well formed and fit the columns' types. Those
go to the server as they are. The rest of a block goes through the `csv` module.
"""

import re
from collections.abc import Iterator, Sequence

from sealite.transfer._csv_layout import Layout, Record, is_blank, read_records
from sealite.transfer._csv_quotes import IF_QUOTES_ARE_TEXT, review_quotes
from sealite.transfer._csv_types import Column
from sealite.transfer._text import Text, count_lines


class Rows:
    def __init__(self, text: Text, layout: Layout, columns: Sequence[Column]) -> None:
        self._text = text
        self._layout = layout
        self._dialect = layout.dialect
        self._columns = columns
        self.count = self.blank_rows = 0
        self.doubt: str | None = None
        """A note on the first quoted field that could also be several rows."""

    def blocks(self, decimal_commas: Sequence[bool]) -> Iterator[str]:
        """From the first row on. The columns learn from a block before it is yielded."""
        self._text.rewind(self._layout.data_line)
        self.count = self.blank_rows = 0
        commas = any(decimal_commas)
        verbatim = not (self._dialect.spaced or (commas and self._dialect.delimiter == ","))
        line = self._text.line
        while block := self._text.read_block():
            # COPY would take a quote for quoting.
            candidates = block.partition('"')[0] if self._dialect.quoting is False else block
            match = self._plain_rows(commas).match(candidates) if verbatim else None
            plain = match[0] if match else ""
            pieces = plain.split('"')
            if self._dialect.quoting is None and count_lines("".join(pieces[1::2])):
                self._review(read_records(self._text, plain, line, self._dialect))
            rest = block[len(plain) :]
            records = self._records(rest, line + count_lines(plain)) if rest else []
            self._learn(records)
            self.count += "".join(pieces[::2]).count("\n") + len(records)
            if plain or records:
                plain = plain.replace(",", ".") if commas else plain
                yield plain + self._rewrite(records, decimal_commas)
            line = self._text.line

    def line_of(self, sent_line: int) -> int:
        """The line of the file that became this line of what `blocks` yielded."""
        self._text.rewind(self._layout.data_line)
        line = self._text.line
        while block := self._text.read_block():
            for start, fields in self._records(block, line):
                sent_line -= 1 + "".join(fields).count("\n")
                if sent_line <= 0:
                    return start
            line = self._text.line
        return line

    def _plain_rows(self, decimal_commas: bool) -> re.Pattern[str]:
        """With `decimal_commas`, they are the only commas in what this matches."""
        stop = '",' if decimal_commas else '"'
        mark = re.escape(self._dialect.delimiter)
        fields = [
            rf'(?:{pattern}|"(?:{pattern}|)"|)'
            if (pattern := column.pattern)
            else rf'(?:[^{mark}{stop}\r\n]++|"[^{stop}]*+(?:""[^{stop}]*+)*"|)'
            for column in self._columns
        ]
        filled = rf'(?=[{mark}" \t]*+\S)'
        return re.compile(rf"(?:{filled}{mark.join(fields)}\r?\n)*")

    def _records(self, block: str, line: int) -> list[Record]:
        layout, width = self._layout, len(self._columns)
        records = read_records(self._text, block, line, self._dialect)
        if self._dialect.quoting is None and '"' in block:
            self._review(records)
        filled = [record for record in records if not is_blank(record[1])]
        self.blank_rows += len(records) - len(filled)
        for line, fields in filled:
            if len(fields) != width:
                if len(fields) < width or not is_blank(fields[width:]):
                    count = f"{len(fields)} fields" if len(fields) > 1 else "one field"
                    mark = self._dialect.delimiter
                    quoted = any(mark in field or count_lines(field) for field in fields)
                    raise self._text.error(
                        line,
                        f"has {count} between {mark!r}, but line "
                        f"{layout.first_line} has {width}; mend the row, or if the table starts "
                        "further down, pass --skip and the number of lines above it"
                        + (f". {IF_QUOTES_ARE_TEXT}" if quoted else ""),
                    )
                del fields[width:]
        return filled

    def _review(self, records: list[Record]) -> None:
        dialect = self._dialect
        for line, fields in records:
            note = review_quotes(self._text, line, fields, dialect.delimiter, dialect.shows_quoting)
            self.doubt = self.doubt or note

    def _learn(self, records: list[Record]) -> None:
        for index, column in enumerate(self._columns):
            if column.pattern:
                column.learn([line for line, _ in records], [row[index] for _, row in records])

    def _rewrite(self, records: list[Record], decimal_commas: Sequence[bool]) -> str:
        for index, column in enumerate(self._columns):
            if decimal_commas[index]:
                for _, fields in records:
                    fields[index] = column.with_point(fields[index])
        between = f'"{self._dialect.delimiter}"'
        return "".join(
            '"' + "\0".join(fields).replace('"', '""').replace("\0", between) + '"\n'
            for _, fields in records
        )
