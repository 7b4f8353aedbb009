"""The DB-API cursor."""

import contextlib
import itertools
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

from sealite._columns import Description, converter_of, describe
from sealite._executor import Result
from sealite._link import Link
from sealite._statement import LEGACY_TRANSACTION_CONTROL, Parameters
from sealite._values import decode_row
from sealite.adaptation import Converter
from sealite.errors import OperationalError, ProgrammingError
from sealite.row import Row

if TYPE_CHECKING:
    from sealite.connection import Connection

RowFactory = Callable[["Cursor", tuple[Any, ...]], Any]


class Cursor:
    """As `sqlite3.Cursor`. Rows arrive as they are read, and cursors may take turns."""

    _result: Result | None = None
    _closed = True
    _drawing = False
    """Whether it is drawing parameters or a row, which may run the program's own code."""

    def __init__(self, connection: "Connection", /) -> None:
        if not hasattr(connection, "_usable"):
            raise TypeError(f"a cursor needs a sealite.Connection, not {type(connection).__name__}")
        self._check_idle()
        self.connection = connection
        self.arraysize = 1
        self.description: Description | None = None
        self.lastrowid: int | None = None
        self.rowcount = -1
        self.row_factory: RowFactory | None = None
        self._converters: Sequence[Converter | None] = ()
        self._closed = False

    def execute(self, sql: str, parameters: Parameters = (), /) -> Self:
        link = self._start(sql)
        if link.ends_lost_transaction(sql):
            return self
        self._drawing = True
        try:
            with link.running(sql) as executor:
                self._result = result = executor.execute(sql, parameters, self.connection._begin)
        finally:
            self._drawing = False
        if result.columns:
            self._describe(result)
        if result.statement.is_dml:
            self.rowcount = result.changes
        if result.statement.keyword:
            self.lastrowid = result.last_insert_rowid
        return self

    def executemany(self, sql: str, rows: Iterable[Parameters], /) -> Self:
        link = self._start(sql)
        self._drawing = True
        try:
            with link.running(sql) as executor:
                changes = executor.execute_many(sql, iter(rows), self.connection._begin)
        except OperationalError:
            self.connection._check_open()  # The iterator may have closed it.
            raise
        finally:
            self._drawing = False
        if changes is not None:
            self.rowcount = changes
        return self

    def executescript(self, sql: str, /) -> Self:
        _check_sql(sql)
        link = self._usable()
        if "\0" in sql:
            raise ValueError("embedded null character")
        if self.connection.autocommit == LEGACY_TRANSACTION_CONTROL:
            self.connection.commit()
        with link.running(sql, script=True) as executor:
            executor.execute_script(sql)
        return self

    def callproc(self, name: str, parameters: Sequence[Any] = (), /) -> Sequence[Any]:
        """Run `CALL "name"(?, ...)`, and leave its rows to fetch. No transaction is begun."""
        quoted = name.replace('"', '""')
        self.execute(f'CALL "{quoted}"({", ".join("?" * len(parameters))})', parameters)
        return parameters

    def fetchone(self) -> Any:
        return next(self, None)

    def fetchmany(self, size: int | None = None) -> list[Any]:
        return list(itertools.islice(self, self.arraysize if size is None else size))

    def fetchall(self) -> list[Any]:
        return list(self)

    def close(self) -> None:
        self._check_initialised()
        self._check_idle()
        link = self.connection._usable()
        self._abandon()
        self._closed = True
        with contextlib.suppress(OperationalError):  # A lost connection holds nothing open.
            link.executor.flush()

    def setinputsizes(self, sizes: object, /) -> None:
        """Required by DB-API 2.0. Does nothing."""

    def setoutputsize(self, size: object, column: object = None, /) -> None:
        """Required by DB-API 2.0. Does nothing."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        self._check_usable()
        result = self._result
        if result is None or (body := result.executor.next_row(result)) is None:
            raise StopIteration
        self._drawing = True
        try:
            row = decode_row(body, result.columns, self.connection.text_factory, self._converters)
        finally:
            self._drawing = False
        factory: object = self.row_factory
        if factory is sqlite3.Row:  # It accepts only that module's cursors.
            return Row(self, row)
        return self.row_factory(self, row) if self.row_factory else row

    def __del__(self) -> None:
        self._abandon()

    def _usable(self) -> Link:
        self._check_usable()
        return self.connection._up_to_date()

    def _check_usable(self) -> None:
        if self._closed:
            self._check_initialised()
            raise ProgrammingError("Cannot operate on a closed cursor.")
        self.connection._check_usable()
        if self._drawing:  # This runs for each row.
            self._check_idle()

    def _check_initialised(self) -> None:
        if not hasattr(self, "_converters"):
            raise ProgrammingError("Base Cursor.__init__ not called.")

    def _check_idle(self) -> None:
        if self._drawing:
            raise ProgrammingError(
                "Recursive use of cursors not allowed. This one is still drawing its parameters "
                "or a row; use another cursor, or fetch the rows into a list first."
            )

    def _start(self, sql: str) -> Link:
        _check_sql(sql)
        link = self._usable()
        self._abandon()
        self.description = None
        self.rowcount = -1
        return link

    def _describe(self, result: Result) -> None:
        detect_types = self.connection._detect_types
        self.description = describe(result.columns, detect_types)
        if detect_types:
            columns = zip(result.columns, result.declared_types, strict=True)
            self._converters = [converter_of(*column, detect_types) for column in columns]

    def _abandon(self) -> None:
        result, self._result = self._result, None
        if result:
            result.executor.abandon(result)


def _check_sql(sql: object) -> None:
    if not isinstance(sql, str):
        raise TypeError(f"the SQL must be str, not {type(sql).__name__}")
