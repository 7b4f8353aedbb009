"""A client that never retries or reconnects, and shows the rows that came before an error."""

import contextlib

import pytest

import sealite
from sealite import _messages
from sealite._replies import split_row
from sealite._session import Session

NATIVE = {"sealite.native": 1}
GUARDED = NATIVE | {"sealite.guard_transactions": 1}
POSTGRES = {}
ATOMIC = {"sealite.atomic_requests": 1}


class RawClient(Session):
    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def ask(self, sql, upload=None):
        """The whole reply to one simple query, which may hold an error."""
        return self.exchange(_messages.query(sql), upload=upload)

    def run(self, sql):
        """The rows as text, in a session that is not native or from a SEALITE command."""
        rows = self.ask(sql).check().rows
        return [tuple(value and value.decode() for value in split_row(row)) for row in rows]


def extended(sql, max_rows=0):
    """The messages that run a statement by the extended protocol, with results in binary."""
    return _messages.parse(b"", sql) + _messages.bind(b"", b"") + _messages.execute(b"", max_rows)


@contextlib.contextmanager
def not_authorized(cause=None):
    with pytest.raises(sealite.Error, match=cause) as error:
        yield
    assert error.value.sqlstate == "42501", error.value
