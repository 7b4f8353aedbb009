"""The asynchronous connection."""

import asyncio
import functools
import itertools
import sqlite3
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from typing import Any, Self, TypeVar

import sealite
from sealite._attempts import DEFAULT_ATTEMPTS, Attempts
from sealite._statement import Parameters
from sealite._values import TextFactory
from sealite.aio._cancellation import Effect
from sealite.aio._cursor import Cursor
from sealite.aio._pending import pending
from sealite.aio._worker import Worker
from sealite.connection import ProfileSource
from sealite.cursor import RowFactory

_T = TypeVar("_T")


def _forwarded(name: str) -> Callable[..., Coroutine[Any, Any, Any]]:
    async def call(self: "Connection", /, *arguments: Any, **options: Any) -> Any:
        method = getattr(self._db, name)
        return await self._worker.run(functools.partial(method, *arguments, **options))

    call.__name__ = name
    call.__doc__ = f"As `sealite.Connection.{name}`."
    return call


class Connection:
    """As `sealite.Connection`, which it runs in a thread of its own. `connect` makes one.

    Tasks may share it, and then share its transaction. `async with` closes it, without a commit.
    """

    def __init__(self, worker: Worker, db: sealite.Connection, iter_chunk_size: int) -> None:
        self._worker = worker
        self._db = db
        self._iter_chunk_size = iter_chunk_size
        self._is_closed = False

    @property
    def in_transaction(self) -> bool:
        return self._db.in_transaction

    @property
    def total_changes(self) -> int:
        return self._db.total_changes

    @property
    def autocommit(self) -> bool | int:
        return self._db.autocommit

    @property
    def isolation_level(self) -> str | None:
        return self._db.isolation_level

    @isolation_level.setter
    def isolation_level(self, level: str | None) -> None:
        if level is not None:
            self._db.isolation_level = level
        elif self.in_transaction and self.autocommit is not True:
            raise sealite.ProgrammingError(
                "setting isolation_level to None commits, which would block the event loop; "
                "await set_isolation_level(None) instead"
            )
        else:
            self._db._isolation_level = None

    @property
    def row_factory(self) -> RowFactory | None:
        return self._db.row_factory

    @row_factory.setter
    def row_factory(self, factory: RowFactory | None) -> None:
        self._db.row_factory = factory

    @property
    def text_factory(self) -> TextFactory:
        return self._db.text_factory

    @text_factory.setter
    def text_factory(self, factory: TextFactory) -> None:
        self._db.text_factory = factory

    async def set_autocommit(self, mode: bool | int) -> None:
        await self._worker.run(lambda: setattr(self._db, "autocommit", mode), Effect.COMMIT)

    async def set_isolation_level(self, level: str | None) -> None:
        await self._worker.run(lambda: setattr(self._db, "isolation_level", level), Effect.COMMIT)

    @pending
    async def cursor(self) -> Cursor:
        return self._cursor()

    @pending
    async def execute(self, sql: str, parameters: Parameters | None = None) -> Cursor:
        return await self._cursor().execute(sql, parameters)

    @pending
    async def executemany(self, sql: str, parameters: Iterable[Parameters]) -> Cursor:
        return await self._cursor().executemany(sql, parameters)

    @pending
    async def executescript(self, sql_script: str) -> Cursor:
        return await self._cursor().executescript(sql_script)

    @pending
    async def execute_fetchall(self, sql: str, parameters: Parameters | None = None) -> list[Any]:
        return await self._cursor()._execute_fetchall(sql, parameters)

    @pending
    async def execute_insert(self, sql: str, parameters: Parameters | None = None) -> Any:
        """Gives a row that holds the new rowid."""

        def work() -> Any:
            rowid = self._db.execute(sql, () if parameters is None else parameters).lastrowid
            if not self.row_factory:
                return (rowid,)
            return self._db.execute('SELECT ? AS "last_insert_rowid()"', (rowid,)).fetchone()

        return await self._worker.run(work, Effect.SEVERAL)

    async def commit(self) -> None:
        await self._worker.run(self._db.commit, Effect.COMMIT)

    async def rollback(self) -> None:
        await self._worker.run(self._db.rollback, Effect.RELEASE)

    async def transact(
        self, work: Callable[[Self], Awaitable[_T]], /, *, attempts: int = DEFAULT_ATTEMPTS
    ) -> _T:
        """As `sealite.Connection.transact`, for a function that is awaited."""
        steps = Attempts(self._db, attempts)
        while True:
            try:
                await self._worker.run(steps.begin)
                result = await work(self)
                await self._worker.run(steps.commit, Effect.COMMIT)
                return result
            except GeneratorExit:  # The task is being collected, and can await nothing.
                raise
            except BaseException as error:
                undo = functools.partial(steps.undo, error)
                if self._is_closed or not await self._worker.run(undo, Effect.RELEASE):
                    raise

    async def interrupt(self) -> None:
        """Make the running statement fail. Cancelling its task is the safer way."""
        await asyncio.to_thread(self._db.interrupt)

    async def iterdump(self, **options: Any) -> AsyncIterator[str]:
        lines = self._db.iterdump(**options)  # A generator, which has run nothing yet.

        def next_lines() -> list[str]:
            return list(itertools.islice(lines, max(self._iter_chunk_size, 1)))

        while chunk := await self._worker.run(next_lines):
            for line in chunk:
                yield line

    async def backup(self, target: sqlite3.Connection, **options: Any) -> None:
        """As `sealite.Connection.backup`. Open the target with `check_same_thread=False`."""
        local: Any = target._db if isinstance(target, Connection) else target
        await self._worker.run(lambda: self._db.backup(local, **options))

    create_aggregate = _forwarded("create_aggregate")
    create_collation = _forwarded("create_collation")
    create_function = _forwarded("create_function")
    create_window_function = _forwarded("create_window_function")
    enable_load_extension = _forwarded("enable_load_extension")
    load_extension = _forwarded("load_extension")
    serialize = _forwarded("serialize")
    set_authorizer = _forwarded("set_authorizer")
    set_progress_handler = _forwarded("set_progress_handler")
    set_trace_callback = _forwarded("set_trace_callback")

    async def close(self) -> None:
        """Close without committing, after the calls that are already waiting."""
        if self._is_closed:
            return
        self._is_closed = True
        try:
            await self._worker.run(self._db.close, Effect.RELEASE)
        finally:
            self._worker.stop()

    def stop(self) -> None:
        """As `close`, without waiting for it, and with no need of a loop."""
        self._is_closed = True
        self._worker.stop()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __del__(self) -> None:
        if not self._is_closed:
            self.stop()
            warnings.warn(f"unclosed {self!r}", ResourceWarning, stacklevel=1, source=self)

    def _cursor(self) -> Cursor:
        return Cursor(self, self._db.cursor())


@pending
async def connect(
    profile: ProfileSource, *, iter_chunk_size: int = 64, **options: Any
) -> Connection:
    """Attest the server and connect. The options are those of `sealite.connect`."""
    worker = Worker()
    options["check_same_thread"] = False  # Attributes are read in the loop's thread.

    def work() -> sealite.Connection:
        worker.db = sealite.connect(profile, **options)
        return worker.db

    try:
        return Connection(worker, await worker.run(work), iter_chunk_size)
    except BaseException:
        worker.stop()
        raise
