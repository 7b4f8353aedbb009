"""Importing a dump or any other SQL script, inside one transaction whatever it says."""

import contextlib
import itertools
import re
import sqlite3
from collections.abc import Iterable

from sealite.transfer._dumps import DumpedTables
from sealite.transfer._report import Report
from sealite.transfer._statements import Statement, read_statements
from sealite.transfer._target import Target
from sealite.transfer._text import Text

# In a transaction, each of these either fails or is ignored.
_UNUSABLE_PRAGMAS = (
    "auto_vacuum",
    "foreign_keys",
    "journal_mode",
    "page_size",
    "synchronous",
    "temp_store",
    "wal_checkpoint",
)
_LEFT_OUT = re.compile(
    r"((begin( deferred| immediate| exclusive| concurrent)?|commit|end)( transaction( \w+)?)?"
    r"|vacuum( main)?|pragma (\w+ \. )?\w+( = \w+| \( \w+ \))?)( ;)?"
)
_CREATE_SEQUENCES = "CREATE TABLE IF NOT EXISTS sqlite_sequence(name,seq);"
_CLEAR_SEQUENCES = re.compile(r'DELETE FROM "?sqlite_sequence"?;')


def load_script(target: Target, text: Text) -> Report:
    with contextlib.closing(sqlite3.connect("")) as staging:  # It has no file until it is large.
        script = _Script(target, text, DumpedTables(target, text, staging))
        return _run(script, target, text)


def _run(script: "_Script", target: Target, text: Text) -> Report:
    statements = read_statements(text)
    opening: list[Statement] = []
    for statement in statements:
        if _pragma(statement) == "foreign_keys":  # It takes effect only outside a transaction.
            target.run(statement.sql, text.place(statement.line))
        else:
            opening.append(statement)
            if not _pragma(statement):
                break
    with target.transaction():
        return script.run(itertools.chain(opening, statements))


class _Script:
    def __init__(self, target: Target, text: Text, dumped: DumpedTables) -> None:
        self._target = target
        self._dumped = dumped
        self._text = text
        self._report = Report()
        self._begin_line: int | None = None
        """Of the script's own transaction, while that is open."""
        self._creates = False
        self._writes_schema = dumped.writes_schema
        self._other_sequences = ""

    def run(self, statements: Iterable[Statement]) -> Report:
        if self._has_sequences():
            rows = self._target.query("SELECT quote(name || ' ' || seq) FROM sqlite_sequence")
            self._other_sequences = ",".join(literal for (literal,) in rows)
        for statement in statements:
            if self._dumped.take(statement):
                self._creates = True
            elif sql := self._adapt(statement):
                self._target.run(sql, self._text.place(statement.line))
        self._report.rows = self._target.total_changes
        if self._begin_line:
            raise self._text.error(
                self._begin_line, "has a BEGIN without a COMMIT; the file may be cut short"
            )
        self._dumped.finish(self._report)
        if self._writes_schema and self._target.may_write_schema():
            self._target.reload_schema(f"{self._text.name}: a virtual table's name may be taken")
        return self._report

    def _adapt(self, statement: Statement) -> str | None:
        """What to run in its place, if anything."""
        match next(statement.words()):
            case "begin":
                if self._begin_line:
                    problem = f"has a BEGIN, but that of line {self._begin_line} has no COMMIT"
                    raise self._refuse(statement, problem)
                self._check_alone(statement)
                self._begin_line = statement.line
                return None
            case "commit" | "end":
                self._check_alone(statement)
                self._begin_line = None
                return None
            case "rollback" if "to" not in statement.words():
                problem = "has a ROLLBACK, as the dump of a damaged database does; mend the script"
                raise self._refuse(statement, problem)
            case "copy":
                raise self._refuse(statement, "has PostgreSQL's COPY; import that data as CSV")
            case "vacuum":
                self._skip(statement, "VACUUM")
                return None
            case "pragma" if self._turns_off_foreign_keys(statement):
                problem = (
                    "turns foreign keys off, which the import's transaction cannot do, so a DROP "
                    "or DELETE could cascade; set them once at the top, or use sealite shell"
                )
                raise self._refuse(statement, problem)
            case "pragma" if _pragma(statement) in _UNUSABLE_PRAGMAS:
                self._skip(statement, f"PRAGMA {_pragma(statement)}")
                return None
            case "pragma":
                self._writes_schema |= _pragma(statement) == "writable_schema"
            case "create" if statement.sql == _CREATE_SEQUENCES and self._has_sequences():
                return None  # Only an owner may use that name, even to no effect.
            case "create":
                self._creates = True
            case "delete" if self._creates and _CLEAR_SEQUENCES.fullmatch(statement.sql):
                # A dump expects an empty database, and means the sequences of its own tables.
                if not self._has_sequences():  # Its last such table had been dropped.
                    return None
                others = self._other_sequences
                return f"DELETE FROM sqlite_sequence WHERE name || ' ' || seq NOT IN ({others})"
        return statement.sql

    def _has_sequences(self) -> bool:
        query = "SELECT 1 FROM sqlite_schema WHERE name = 'sqlite_sequence'"
        return bool(self._target.query(query))

    def _turns_off_foreign_keys(self, statement: Statement) -> bool:
        return (
            _pragma(statement) == "foreign_keys"
            and not {"0", "off", "no", "false"}.isdisjoint(statement.words())
            and self._begin_line is None
            and self._target.query("PRAGMA foreign_keys") == [(1,)]
        )

    def _check_alone(self, statement: Statement) -> None:
        """The server never sees it. Without its semicolon, it would take the next one with it."""
        if not _LEFT_OUT.fullmatch(" ".join(statement.words())):
            raise self._refuse(statement, "has a syntax error; check its semicolon")

    def _skip(self, statement: Statement, what: str) -> None:
        self._check_alone(statement)
        self._report.notes.append(
            f"{self._text.place(statement.line)}: skipped {what}, "
            "which cannot run inside the import's transaction"
        )

    def _refuse(self, statement: Statement, problem: str) -> Exception:
        self._target.flush()  # An earlier line's error comes first.
        return self._text.error(statement.line, problem)


def _pragma(statement: Statement) -> str | None:
    match list(itertools.islice(statement.words(), 4)):
        case ["pragma", _, ".", name] | ["pragma", name, *_]:
            return name
    return None
