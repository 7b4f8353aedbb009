"""What a cancelled call may leave behind.

Its caller never learns how far it got, so a transaction must not go on with an unknown part in it.

1. A transaction that the call began is rolled back.
2. An earlier transaction goes on if the call is known to have changed nothing.
3. Otherwise that transaction is rolled back, and every statement fails until the caller rolls back
   too. The same holds if SQLite has rolled it back, as it does for an interrupted write.
4. A commit or a rollback that has started is not interrupted.
"""

import contextlib
import enum

import sealite
from sealite._statement import keyword_of, rolls_back

_INTERRUPTED = "57014"


class Effect(enum.Enum):
    """What a call can do to a transaction."""

    NONE = enum.auto()
    STATEMENT = enum.auto()
    """One statement, which changes nothing if it is interrupted."""
    SEVERAL = enum.auto()
    """Several, some of which may have run."""
    COMMIT = enum.auto()
    RELEASE = enum.auto()
    """It gives something up, and so runs even if it is cancelled before its turn."""

    @property
    def is_interruptible(self) -> bool:
        return self not in (Effect.COMMIT, Effect.RELEASE)


def effect_of(sql: object) -> Effect:
    if isinstance(sql, str) and rolls_back(sql):
        return Effect.RELEASE
    if isinstance(sql, str) and keyword_of(sql) in ("COMMIT", "END"):
        return Effect.COMMIT
    return Effect.STATEMENT


def has_only_read(cursor: sealite.Cursor) -> bool:
    """Whether the cursor's last statement was a query that ran."""
    result = cursor._result
    return result is not None and result.statement.readonly and result.statement.has_columns


def settle(
    db: sealite.Connection, effect: Effect, was_in_transaction: bool, error: BaseException | None
) -> None:
    """Apply the rules, once the call has ended with this error or none."""
    link = db._link
    if effect is Effect.RELEASE:
        return
    if not was_in_transaction:
        if link.in_transaction:
            link.fail_transaction()
            link.ends_lost_transaction("ROLLBACK")
    elif not link.in_transaction:
        if error:
            link.fail_transaction()
    elif effect is Effect.SEVERAL or (effect is Effect.STATEMENT and not _is_interrupt(error)):
        link.fail_transaction()


def discard_rows(cursor: sealite.Cursor) -> None:
    """Unread rows hold a snapshot, and keep SQLite interrupted."""
    cursor._abandon()
    with contextlib.suppress(sealite.Error):
        cursor.connection._link.executor.flush()


def _is_interrupt(error: BaseException | None) -> bool:
    return isinstance(error, sealite.Error) and error.sqlstate == _INTERRUPTED
