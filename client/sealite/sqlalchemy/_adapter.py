"""`sealite.aio` as the DB-API that SQLAlchemy calls from its greenlets.

SQLAlchemy has such adapters of its own, but they are private, and differ between 2.0 and 2.1.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from sqlalchemy.engine import AdaptedConnection
from sqlalchemy.util import await_only

import sealite
from sealite import aio
from sealite._session import Session
from sealite._statement import Parameters


class StreamingCursor:
    """Fetches rows when they are asked for."""

    def __init__(self, cursor: aio.Cursor) -> None:
        self._cursor = cursor

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cursor, name)

    def execute(self, sql: str, parameters: Parameters | None = None) -> None:
        await_only(self._cursor.execute(sql, parameters))

    def executemany(self, sql: str, rows: Iterable[Parameters]) -> None:
        await_only(self._cursor.executemany(sql, rows))

    def fetchone(self) -> Any:
        return next(iter(self.fetchmany(1)), None)

    def fetchmany(self, size: int | None = None) -> list[Any]:
        return await_only(self._cursor.fetchmany(size))

    def fetchall(self) -> list[Any]:
        return await_only(self._cursor.fetchall())

    def close(self) -> None:
        await_only(self._cursor.close())

    async def _async_soft_close(self) -> None:
        """SQLAlchemy calls this before a result leaves its greenlet."""


class BufferedCursor(StreamingCursor):
    """Fetches all rows at once, since SQLAlchemy reads them where nothing can be awaited."""

    def __init__(self, cursor: aio.Cursor) -> None:
        super().__init__(cursor)
        self._rows: deque[Any] = deque()

    def execute(self, sql: str, parameters: Parameters | None = None) -> None:
        self._rows.clear()
        self._rows.extend(await_only(self._cursor._execute_fetchall(sql, parameters)))

    def fetchmany(self, size: int | None = None) -> list[Any]:
        count = min(self._cursor.arraysize if size is None else size, len(self._rows))
        return [self._rows.popleft() for _ in range(count)]

    def fetchall(self) -> list[Any]:
        return self.fetchmany(len(self._rows))

    def close(self) -> None:
        self._rows.clear()


class Connection(AdaptedConnection):
    """Besides the DB-API, it has what listeners for SQLite's `connect` event commonly use."""

    def __init__(self, connection: aio.Connection) -> None:
        self._connection: Any = connection

    @property
    def _session(self) -> Session:
        db: sealite.Connection = self._connection._db
        return db._session

    @property
    def isolation_level(self) -> str | None:
        level: str | None = self._connection.isolation_level
        return level

    @isolation_level.setter
    def isolation_level(self, level: str | None) -> None:
        await_only(self._connection.set_isolation_level(level))

    def cursor(self, server_side: bool = False) -> StreamingCursor:
        return (StreamingCursor if server_side else BufferedCursor)(self._connection._cursor())

    def execute(self, sql: str, parameters: Parameters | None = None) -> StreamingCursor:
        cursor = self.cursor()
        cursor.execute(sql, parameters)
        return cursor

    def create_function(self, *arguments: Any, **options: Any) -> None:
        await_only(self._connection.create_function(*arguments, **options))

    def create_aggregate(self, *arguments: Any, **options: Any) -> None:
        await_only(self._connection.create_aggregate(*arguments, **options))

    def commit(self) -> None:
        await_only(self._connection.commit())

    def rollback(self) -> None:
        await_only(self._connection.rollback())

    def close(self) -> None:
        await_only(self._connection.close())

    def terminate(self) -> None:
        """The pool calls this for a cancelled task, and from the garbage collector."""
        self._connection.stop()


class Module:
    """The `sealite` module, with another `connect`."""

    def __getattr__(self, name: str) -> Any:
        return getattr(sealite, name)

    def connect(
        self,
        *arguments: Any,
        async_creator_fn: Callable[..., Awaitable[aio.Connection]] = aio.connect,
        **options: Any,
    ) -> Connection:
        return Connection(await_only(async_creator_fn(*arguments, **options)))
