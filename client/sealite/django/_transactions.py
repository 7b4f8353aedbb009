"""Keeps a lost transaction from passing for one that has committed.

A transaction is lost with its connection, by a conflict after it has written, or when an error
makes SQLite roll it back. If the program catches that error inside an atomic block, Django would
either run the rest of the block without a transaction, or leave the block as if all were well. Here
every further statement fails, and so does the block's end.
"""

from django.db.backends.sqlite3 import base as sqlite

import sealite
from sealite.django._errors import operational_error


class GuardedWrapper(sqlite.DatabaseWrapper):
    _lost_by: sealite.Error | None = None

    def notice_error(self, error: sealite.Error) -> None:
        if self.in_atomic_block and not (self.closed_in_transaction or self._lost_by):
            state = self.connection._session.state
            self._lost_by = error if state.has_conflicted or not state.in_transaction else None

    @property
    def needs_rollback(self) -> bool:
        """Django rolls back without a word if this is true. Otherwise it tries to commit."""
        return self._needs_rollback and not self._lost_by

    @needs_rollback.setter
    def needs_rollback(self, value: bool) -> None:
        self._needs_rollback = value

    def validate_no_broken_transaction(self) -> None:
        self._refuse_if_lost()
        super().validate_no_broken_transaction()

    def is_usable(self) -> bool:
        """Django replaces an unusable connection without a word.

        So one that holds a transaction is kept until an error has told of the loss.
        """
        if self.connection.in_transaction and not self.errors_occurred:
            return True
        try:
            self.connection.execute("SELECT 1")
        except sealite.Error:
            return False
        return not self._lost_by

    def init_connection_state(self) -> None:
        self._lost_by = None
        super().init_connection_state()

    def _commit(self) -> None:
        self._refuse_if_lost()
        super()._commit()

    def _rollback(self) -> None:
        super()._rollback()
        self._lost_by = None

    def _refuse_if_lost(self) -> None:
        if cause := self._lost_by:
            message = f"this transaction was ended by an earlier error: {cause}"
            raise operational_error(message, cause) from cause
