"""The steps of `transact`, for the connection and for its asynchronous twin.

1. An attempt that does not commit is rolled back.
2. Only SQLSTATE 40001 leads to another, and only if no part of this one can have committed.
3. The last of several takes the writer's turn before it reads, so that nobody can come between.
4. An error that rolls the transaction back fails the attempt, even if the function catches it.
"""

from typing import TYPE_CHECKING

from sealite._executor import Result
from sealite._server_errors import is_conflict
from sealite.errors import Error, OperationalError, ProgrammingError

if TYPE_CHECKING:
    from sealite.connection import Connection

DEFAULT_ATTEMPTS = 5


class Attempts:
    def __init__(self, db: "Connection", limit: int) -> None:
        if limit < 1:
            raise ValueError("attempts must be at least 1")
        self._db = db
        self._limit = limit
        self._count = 0
        self._owns_transaction = False
        # What `Link.possible_commits` is as long as the function itself sends no commit.
        self._expected_commits = 0
        self._earlier_results: list[Result] = []

    def begin(self) -> None:
        db = self._db
        db._link.check_one_transaction()  # That of a call around this one.
        # With autocommit=False a transaction is always open, and serves if nothing has run in it.
        if db.in_transaction and not (db.autocommit is False and db._link.has_only_begun):
            raise ProgrammingError(
                "transact() needs a transaction of its own, and one is open; "
                "commit or roll back first"
            )
        self._owns_transaction = True
        self._count += 1
        self._expected_commits = db._link.possible_commits
        self._earlier_results = db._link.executor.unfinished()
        if self._count > 1 and self._count == self._limit:
            db._roll_back()
            db._run("BEGIN IMMEDIATE")
        elif not db.in_transaction:
            db._run(db._begin or "BEGIN")
        db._link.expect_one_transaction(True)

    def commit(self) -> None:
        db = self._db
        db._link.check_one_transaction()
        db._link.expect_one_transaction(False)
        before = db._link.possible_commits
        try:
            db._commit()
        finally:
            self._expected_commits += db._link.possible_commits - before
        db._keep_one_open()

    def undo(self, error: BaseException) -> bool:
        """Roll back the attempt that `error` has ended, and say whether to make another."""
        db = self._db
        if not self._owns_transaction:
            return False
        self._owns_transaction = False
        db._link.expect_one_transaction(False)
        if is_conflict(error):
            self._end_cursors()
        try:
            db._roll_back()
        except Error:  # The caller needs `error`, which may say that a commit is in doubt.
            return False
        db._keep_one_open()
        if not is_conflict(error) or self._count == self._limit:
            return False
        if db._link.possible_commits != self._expected_commits:
            error.add_note(
                "transact() has not repeated the function, since part of it may have committed: "
                "it ran a commit, a script or a CALL"
            )
            return False
        return True

    def _end_cursors(self) -> None:
        """One that the function has left unfinished would keep the old snapshot for the next."""
        executor = self._db._link.executor
        for result in executor.unfinished():
            if not any(result is earlier for earlier in self._earlier_results):
                ended = OperationalError("a conflict has ended this cursor's transaction")
                executor.cut_short(result, ended)
