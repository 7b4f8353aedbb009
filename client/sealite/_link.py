"""A connection's sessions, one after another.

1. A request that was under way when its session was lost fails, and is never sent again.
2. The next statement attests a new session, to the same database with no commit missing.
3. Not while a transaction was lost: until the caller rolls back, every statement fails.
4. Not if the new session would lack something that SQL had set up in the old one.
5. To a forked child the parent's session is lost, under these same rules. But a transaction in
   which nothing has run yet is begun again.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping

from sealite import _fork, _session_setup
from sealite._executor import Executor
from sealite._functions import Function, Functions
from sealite._session import application_session
from sealite._statement import keyword_of, rolls_back
from sealite.errors import AttestationError, CommitUnknownError, Error, OperationalError
from sealite.profile import Profile


class Link:
    def __init__(
        self, load_profile: Callable[[], Profile], settings: Mapping[str, int], capacity: int
    ) -> None:
        self._load_profile = load_profile
        self._settings = settings
        self._capacity = capacity
        self._lock = _fork.Lock()
        self._setup = _session_setup.SessionSetup()
        self._earlier_changes = 0
        self._earlier_commits = 0
        self._has_only_begun = False
        self._is_one_transaction = False
        profile = load_profile()
        self.is_concurrent = profile.concurrent
        """Whether the first session's plain BEGIN starts a concurrent transaction."""
        self.session = application_session(profile, settings)
        self.functions = Functions()
        self.executor = Executor(self.session, capacity, self.functions)

    @property
    def in_transaction(self) -> bool:
        return self.session.state.in_transaction or self.session.lost_transaction

    @property
    def total_changes(self) -> int:
        return self._earlier_changes + self.session.state.total_changes

    @property
    def possible_commits(self) -> int:
        return self._earlier_commits + self.session.possible_commits

    @property
    def has_only_begun(self) -> bool:
        """Whether a plain BEGIN is the last SQL that has run."""
        return self._has_only_begun

    def expect_one_transaction(self, expected: bool) -> None:
        """While this holds, nothing runs after an error that has rolled the transaction back."""
        self._is_one_transaction = expected
        self.session.state.ended_by_error = False

    def check_one_transaction(self) -> None:
        if self._is_one_transaction and self.session.state.ended_by_error:
            raise OperationalError(
                "an earlier error has rolled back the transaction of transact(); "
                "its function must not go on after that error"
            )

    @contextlib.contextmanager
    def running(self, sql: str, *, script: bool = False) -> Iterator[Executor]:
        """Gives the executor of a live session, for this SQL."""
        with self._lock:
            self.check_one_transaction()
            self._revive()
            self._setup.check_rowid(sql, self.session.state.last_insert_rowid)
            if script or keyword_of(sql) in _session_setup.KEYWORDS:
                self._setup.expect(sql)
            self._has_only_begun = False
            try:
                yield self.executor
                self._has_only_begun = sql == "BEGIN"
            finally:
                if self._setup.has_unread:
                    with contextlib.suppress(Error):  # What stays unread is an obstacle.
                        self._setup.read(self.executor.query, self.in_transaction)

    def ends_lost_transaction(self, sql: str) -> bool:
        """Whether `sql` rolls back a transaction that the server has rolled back already."""
        if not (self.in_transaction and rolls_back(sql)):
            return False
        with self._lock:
            with contextlib.suppress(Error):
                self.session.poll()
            lost, self.session.lost_transaction = self.session.lost_transaction, False
            return lost

    def fail_transaction(self) -> None:
        """Roll back for a cancelled call. The transaction then counts as lost, under rule 3."""
        with self._lock:
            self._has_only_begun = False
            if self.session.state.in_transaction:
                with contextlib.suppress(Error):
                    self.executor.execute("ROLLBACK", ())
            if self.session.state.in_transaction:
                self.session.abandon()
            self.session.lost_transaction = True

    def define(self, function: Function) -> None:
        with self._lock:
            self.executor.define(function)

    def close(self) -> None:
        with self._lock:
            self.executor.close()

    def _revive(self) -> None:
        if not self.session.state.in_transaction:
            self.session.poll()
        if self.session.is_open and not self.session.lost_transaction:
            return
        if self.session.is_open:
            raise OperationalError(
                "a call in this transaction was cancelled, so the transaction was rolled back; "
                "call rollback() to go on"
            )
        if self.session.lost_transaction and self.session.lost_in_doubt:
            raise CommitUnknownError(
                "the connection was lost during a commit, which may or may not have happened; "
                "call rollback() to go on, and check before repeating it"
            )
        if self.session.lost_transaction and not self.session.inherited:
            raise OperationalError(
                "the connection was lost, and with it the transaction; "
                "call rollback(), and then repeat the whole transaction"
            )
        if self.session.lost_transaction and not self._has_only_begun:
            raise OperationalError(
                f"{self.session.loss}, and with it the transaction; end transactions before a "
                "fork, or call rollback() to go on here, which leaves the parent's alone"
            )
        if obstacle := self._setup.obstacle:
            raise OperationalError(
                f"{self.session.loss}, and with it {obstacle}; close it and connect again"
            )
        self._replace_session()

    def _replace_session(self) -> None:
        old = self.session
        profile = self._load_profile()
        if profile.database_id != old.evidence.database_id:
            raise AttestationError(
                f"{old.loss}, and its profile now has another database_id; "
                "if that is intended, close it and connect again"
            )
        session = application_session(profile, self._settings, seen=old.state.position)
        executor = Executor(session, self._capacity, self.functions)
        try:
            self._setup.repeat(executor.execute_script, old.state.last_insert_rowid)
            if old.lost_transaction:  # By rule 5, it had only begun.
                executor.execute("BEGIN", ())
        except BaseException:
            session.abandon()
            raise
        self._earlier_changes = self.total_changes - session.state.total_changes
        self._earlier_commits = self.possible_commits - session.possible_commits
        self.session, self.executor = session, executor
