"""Runs pipelines and cursors, and writes their JSON as the rows arrive.

A pipeline says whether a request succeeded in the same object as its rows. So `type` is that
object's last field: an error that comes after rows have left can still decide it. The baton is
the response's last field for the same reason.
"""

import json
import time
from collections.abc import Sequence

from sealite.proxy.hrana import _requests
from sealite.proxy.hrana._errors import UNAVAILABLE, HranaError, in_doubt
from sealite.proxy.hrana._native import Column, Outcome
from sealite.proxy.hrana._output import Output
from sealite.proxy.hrana._streams import Loan
from sealite.transfer._statements import split_script


class _CutShortError(Exception):
    """A request has failed after some of its `response` may have left. That has been closed."""

    def __init__(self, error: HranaError) -> None:
        self.error = error


def answer_pipeline(loan: Loan, requests: Sequence[_requests.Request], out: Output) -> None:
    out.write(b'{"results":[')
    for index, request in enumerate(requests):
        out.write(b"," if index else b"")
        out.hold()
        try:
            _answer(loan, request, out)
        except HranaError as error:
            out.retract()
            out.write(b'{"type":"error","error":%s}' % error.as_json())
        except _CutShortError as cut:
            out.write(b',"type":"error","error":%s}' % cut.error.as_json())
        else:
            out.write(b',"type":"ok"}')
    out.write(b'],"base_url":null,"baton":%s}' % _json(loan.next_baton))


def answer_cursor(loan: Loan, batch: _requests.Batch, out: Output) -> None:
    out.write(_line(baton=loan.next_baton, base_url=None))
    outcomes: dict[int, bool] = {}
    for step, (condition, statement) in enumerate(batch.steps):
        if not condition(outcomes, loan.stream.is_autocommit):
            continue
        rows = _CursorRows(out, step)
        try:
            outcome = _execute(loan, statement, rows)
        except HranaError as error:
            outcomes[step] = False
            out.write(b'{"type":"step_error","step":%d,"error":%s}\n' % (step, error.as_json()))
        else:
            outcomes[step] = True
            out.write(_line(type="step_end", **_counts(outcome)))


class _CursorRows:
    def __init__(self, out: Output, step: int) -> None:
        self._out = out
        self._step = step
        self.count = 0

    def begin(self, columns: Sequence[Column]) -> None:
        self._out.write(_line(type="step_begin", step=self._step, cols=_columns(columns)))

    def add(self, row: bytes) -> None:
        self._out.write(b'{"type":"row","row":%s}\n' % row)
        self.count += 1


class _ResultRows:
    def __init__(self, out: Output) -> None:
        self._out = out
        self.count = 0

    def begin(self, columns: Sequence[Column]) -> None:
        self._out.write(b'{"cols":%s,"rows":[' % _json(_columns(columns)))

    def add(self, row: bytes) -> None:
        self._out.write(b"," + row if self.count else row)
        self.count += 1


def _answer(loan: Loan, request: _requests.Request, out: Output) -> None:
    """Writes a result's opening brace and its `response`."""
    if loan.next_baton is None:
        raise HranaError("STREAM_CLOSED", "an earlier request has closed this stream")
    if isinstance(request, _requests.Execute):
        out.write(b'{"response":{"type":"execute","result":')
        try:
            _write_result(loan, request, out)
        except HranaError as error:
            if out.retract():
                raise
            out.write(b"]}}")
            raise _CutShortError(error) from None
        out.write(b"}")
    elif isinstance(request, _requests.Batch):
        out.write(b'{"response":{"type":"batch","result":')
        _write_batch(loan, request, out)
        out.write(b"}")
    else:
        out.write(b'{"response":%s' % _json(_short_response(loan, request)))


def _short_response(loan: Loan, request: _requests.Request) -> dict[str, object]:
    match request:
        case _requests.Script(sql):
            _run_script(loan, loan.stored.text_of(sql))
            return {"type": "sequence"}
        case _requests.Describe(sql):
            description = loan.stream.describe(loan.stored.text_of(sql))
            result = {
                "params": [{"name": name} for name in description.parameters],
                "cols": _columns(description.columns),
                "is_explain": description.is_explain,
                "is_readonly": description.is_readonly,
            }
            return {"type": "describe", "result": result}
        case _requests.StoreSql(sql_id, text):
            loan.stored.store(sql_id, text)
            return {"type": "store_sql"}
        case _requests.CloseSql(sql_id):
            loan.stored.close(sql_id)
            return {"type": "close_sql"}
        case _requests.GetAutocommit():
            loan.stream.check_usable()
            return {"type": "get_autocommit", "is_autocommit": loan.stream.is_autocommit}
    loan.next_baton = None
    return {"type": "close"}


def _write_result(loan: Loan, statement: _requests.Execute, out: Output) -> None:
    """After an error, any rows that it wrote are left open."""
    started = time.monotonic()
    rows = _ResultRows(out)
    outcome = _execute(loan, statement, rows)
    rest = {
        **_counts(outcome),
        "rows_read": rows.count,
        "rows_written": outcome.changes,
        "query_duration_ms": round(1000 * (time.monotonic() - started), 3),
    }
    out.write(b"]," + _json(rest).removeprefix(b"{"))


def _write_batch(loan: Loan, batch: _requests.Batch, out: Output) -> None:
    commits = loan.stream.commits
    outcomes: dict[int, bool] = {}
    errors = [b"null"] * len(batch.steps)
    out.write(b'{"step_results":[')
    for step, (condition, statement) in enumerate(batch.steps):
        out.write(b"," if step else b"")
        out.hold()
        if not condition(outcomes, loan.stream.is_autocommit):
            out.write(b"null")
            continue
        try:
            _write_result(loan, statement, out)
            outcomes[step] = True
        except HranaError as error:
            if not out.retract():
                # A step cannot have both rows and an error, so all of the batch fails.
                loan.stream.fail_transaction()
                out.write(b"]}]}}")
                raise _CutShortError(_of_whole(loan, error, commits)) from None
            out.write(b"null")
            if loan.stream.is_lost and loan.stream.commits == commits:
                # JavaScript's client leaves the errors of a migration's pragmas unhandled, which
                # ends its process. An error of the whole batch can be caught.
                out.write(b"]}}")
                raise _CutShortError(error) from None
            outcomes[step] = False
            errors[step] = error.as_json()
    out.write(b'],"step_errors":[%s]}' % b",".join(errors))


def _execute(loan: Loan, statement: _requests.Execute, rows: _ResultRows | _CursorRows) -> Outcome:
    sql = loan.stored.text_of(statement.sql)
    outcome = loan.stream.execute(sql, statement.arguments, rows if statement.want_rows else None)
    if not rows.count:
        rows.begin(outcome.columns)
    return outcome


def _run_script(loan: Loan, script: str) -> None:
    """One statement at a time, so that the stream's rules hold for each."""
    commits = loan.stream.commits
    try:
        for sql in split_script(script):
            loan.stream.execute(sql, _requests.Arguments(), None)
    except HranaError as error:
        # After SQL's own errors a script has always run in part, as clients know.
        is_loss = loan.stream.is_lost or error.code == UNAVAILABLE
        raise (_of_whole(loan, error, commits) if is_loss else error) from None


def _of_whole(loan: Loan, error: HranaError, commits_before: int) -> HranaError:
    """One statement's error stands for several. It must not pass for one that changed nothing."""
    if loan.stream.commits == commits_before:
        return error
    return in_doubt(f"earlier statements have committed, so check before repeating them: {error}")


def _counts(outcome: Outcome) -> dict[str, object]:
    rowid = outcome.last_insert_rowid
    return {
        "affected_row_count": outcome.changes,
        "last_insert_rowid": None if rowid is None else str(rowid),
    }


def _columns(columns: Sequence[Column]) -> list[dict[str, str | None]]:
    return [{"name": name, "decltype": decltype} for name, decltype in columns]


def _line(**fields: object) -> bytes:
    return _json(fields) + b"\n"


def _json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()
