"""The asynchronous cursor."""

import asyncio
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

import sealite
from sealite._columns import Description
from sealite._statement import Parameters
from sealite.aio._cancellation import Effect, effect_of
from sealite.cursor import RowFactory

if TYPE_CHECKING:
    from sealite.aio._connection import Connection


class Cursor:
    """As `sealite.Cursor`. `async for` takes `iter_chunk_size` rows from its thread at a time."""

    def __init__(self, connection: "Connection", cursor: sealite.Cursor) -> None:
        self.connection = connection
        self.iter_chunk_size = connection._iter_chunk_size
        self._cursor = cursor
        self._worker = connection._worker
        self._rows: deque[Any] = deque()  # Fetched, and not yet handed out.
        self._error: Exception | None = None  # What follows those rows.
        self._is_cancelled = False

    @property
    def description(self) -> Description | None:
        return self._cursor.description

    @property
    def rowcount(self) -> int:
        return self._cursor.rowcount

    @property
    def lastrowid(self) -> int | None:
        return self._cursor.lastrowid

    @property
    def arraysize(self) -> int:
        return self._cursor.arraysize

    @arraysize.setter
    def arraysize(self, size: int) -> None:
        self._cursor.arraysize = size

    @property
    def row_factory(self) -> RowFactory | None:
        return self._cursor.row_factory

    @row_factory.setter
    def row_factory(self, factory: RowFactory | None) -> None:
        self._cursor.row_factory = factory

    async def execute(self, sql: str, parameters: Parameters | None = None) -> Self:
        values = () if parameters is None else parameters
        return await self._start(lambda: self._cursor.execute(sql, values), effect_of(sql))

    async def executemany(self, sql: str, parameters: Iterable[Parameters]) -> Self:
        return await self._start(
            lambda: self._cursor.executemany(sql, self._worker.while_wanted(parameters)),
            Effect.SEVERAL,
        )

    async def executescript(self, sql_script: str) -> Self:
        # The script would do this itself, but a cancellation could not tell how far it had got.
        db = self._cursor.connection
        if db.autocommit == sealite.LEGACY_TRANSACTION_CONTROL and db.in_transaction:
            await self.connection.commit()
        return await self._start(lambda: self._cursor.executescript(sql_script), Effect.SEVERAL)

    async def callproc(self, name: str, parameters: Sequence[Any] = ()) -> Sequence[Any]:
        await self._start(lambda: self._cursor.callproc(name, parameters), Effect.STATEMENT)
        return parameters

    async def fetchone(self) -> Any:
        return next(iter(await self._fetch(1)), None)

    async def fetchmany(self, size: int | None = None) -> list[Any]:
        return await self._fetch(self.arraysize if size is None else size)

    async def fetchall(self) -> list[Any]:
        return await self._fetch(None)

    async def close(self) -> None:
        self._forget_rows()
        result = self._cursor._result
        if result and result.portal and not self.connection._is_closed:
            await self._worker.run(self._cursor.close, Effect.RELEASE)
        else:  # Nothing is open on the server, so this need not wait for other tasks' calls.
            self._cursor._closed = True

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        if not self._rows:
            await self._read_ahead(max(self.iter_chunk_size, 1))
        for row in self._take(1):
            return row
        raise StopAsyncIteration

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _execute_fetchall(self, sql: str, parameters: Parameters | None) -> list[Any]:
        """As one call, so that no other task's comes between, and the thread is woken once."""
        rows: list[Any] = []

        def work() -> None:
            self._cursor.execute(sql, () if parameters is None else parameters)
            if self._cursor.description:
                rows.extend(self._worker.while_wanted(self._cursor))

        await self._start(work, effect_of(sql))
        return rows

    async def _start(self, work: Callable[[], object], effect: Effect) -> Self:
        self._forget_rows()
        await self._run(work, effect)
        return self

    async def _run(self, work: Callable[[], object], effect: Effect) -> None:
        try:
            await self._worker.run(work, effect, self._cursor)
        except asyncio.CancelledError:
            self._forget_rows()
            self._is_cancelled = True
            raise

    def _forget_rows(self) -> None:
        # A cancelled call may still be adding to the old one.
        self._rows, self._error, self._is_cancelled = deque(), None, False

    async def _fetch(self, count: int | None) -> list[Any]:
        if count is not None and count < 0:
            raise ValueError("the number of rows must not be negative")
        if count is None or count > len(self._rows):
            await self._read_ahead(None if count is None else count - len(self._rows))
        return self._take(count)

    async def _read_ahead(self, count: int | None) -> None:
        if self._is_cancelled:
            raise sealite.OperationalError(
                "a call on this cursor was cancelled, and with it the rest of its rows; "
                "run the query again"
            )
        if self._error:
            return
        rows, wanted = self._rows, itertools.islice(self._cursor, count)
        try:
            await self._run(lambda: rows.extend(self._worker.while_wanted(wanted)), Effect.NONE)
        except Exception as error:
            self._error = error

    def _take(self, count: int | None) -> list[Any]:
        available = len(self._rows)
        if self._error and (count is None or count > available):
            error = self._error
            self._forget_rows()
            raise error
        taken = available if count is None else min(available, count)
        return [self._rows.popleft() for _ in range(taken)]
