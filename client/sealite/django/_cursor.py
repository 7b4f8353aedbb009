"""A cursor that takes Django's placeholders. Django's own derives from `sqlite3.Cursor`."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Self

from django.db.backends.sqlite3.base import SQLiteCursorWrapper

import sealite
from sealite._statement import Parameters


class Cursor(sealite.Cursor):
    def execute(self, sql: str, parameters: Parameters | None = None, /) -> Self:
        if parameters is None:
            return super().execute(sql)
        return super().execute(self._with_markers(sql, parameters), parameters)

    def executemany(self, sql: str, rows: Iterable[Parameters], /) -> Self:
        self._check_idle()
        self._drawing = True  # The rows may be this cursor's own.
        try:
            rows = iter(rows)
            first = list(itertools.islice(rows, 1))
        finally:
            self._drawing = False
        sql = self._with_markers(sql, first[0] if first else ())
        return super().executemany(sql, itertools.chain(first, rows))

    def _with_markers(self, sql: str, parameters: Parameters) -> str:
        names = list(parameters) if isinstance(parameters, Mapping) else None
        return str(SQLiteCursorWrapper.convert_query(self, sql, param_names=names))
