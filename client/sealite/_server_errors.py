"""Turns the server's ErrorResponse into the exception that `sqlite3` would have raised."""

import sqlite3
from collections.abc import Mapping

from sealite import errors

# Primary result codes. An extended code has its primary code in the low byte.
_CLASSES: dict[str, type[errors.Error]] = {
    "SQLITE_ERROR": errors.OperationalError,
    "SQLITE_INTERNAL": errors.InternalError,
    "SQLITE_PERM": errors.OperationalError,
    "SQLITE_ABORT": errors.OperationalError,
    "SQLITE_BUSY": errors.OperationalError,
    "SQLITE_LOCKED": errors.OperationalError,
    "SQLITE_NOMEM": errors.OperationalError,  # Not MemoryError: the memory is the server's.
    "SQLITE_READONLY": errors.OperationalError,
    "SQLITE_INTERRUPT": errors.OperationalError,
    "SQLITE_IOERR": errors.OperationalError,
    "SQLITE_CORRUPT": errors.DatabaseError,
    "SQLITE_NOTFOUND": errors.InternalError,
    "SQLITE_FULL": errors.OperationalError,
    "SQLITE_CANTOPEN": errors.OperationalError,
    "SQLITE_PROTOCOL": errors.OperationalError,
    "SQLITE_EMPTY": errors.OperationalError,
    "SQLITE_SCHEMA": errors.OperationalError,
    "SQLITE_TOOBIG": errors.DataError,
    "SQLITE_CONSTRAINT": errors.IntegrityError,
    "SQLITE_MISMATCH": errors.IntegrityError,
    "SQLITE_MISUSE": errors.InterfaceError,
    "SQLITE_NOLFS": errors.DatabaseError,
    "SQLITE_AUTH": errors.DatabaseError,
    "SQLITE_FORMAT": errors.DatabaseError,
    "SQLITE_RANGE": errors.InterfaceError,
    "SQLITE_NOTADB": errors.DatabaseError,
}
_NAMES: dict[int, str] = {
    code: name for name, code in vars(sqlite3).items() if name.startswith(tuple(_CLASSES))
}
_NAMED = {f"SL{status:03}": error for status, error in errors.NAMED_ERRORS.items()}
CONFLICT = "40001"
"""The SQLSTATE of a conflict with another writer, and of a wait for the turn that timed out."""


def is_conflict(error: BaseException | None) -> bool:
    return isinstance(error, errors.Error) and error.sqlstate == CONFLICT


def server_error(fields: Mapping[str, str]) -> errors.Error:
    sqlstate = fields.get("C", "")
    message = fields.get("M", "the server gave no reason")
    code = int(fields.get("e", 0))

    error: errors.Error
    if sqlstate in _NAMED:
        error = _NAMED[sqlstate](message)
    elif sqlstate == "42P14":
        error = errors.ProgrammingError("You can only execute one statement at a time.")
        code = 0  # In sqlite3 this error is the module's own, and has none.
    elif sqlstate == "0A000":
        error = errors.NotSupportedError(message)
    else:
        error = _CLASSES.get(_NAMES.get(code & 0xFF, ""), errors.OperationalError)(message)

    error.sqlstate = sqlstate
    if code:
        error.sqlite_errorcode = code
        error.sqlite_errorname = _NAMES.get(code, "unknown")
    return error
