"""A connection's own SQL functions, and the answers to the server's calls of them. No I/O here."""

import enum
import operator
import re
import sqlite3
import struct
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from sealite import _fork, _messages, _values
from sealite.errors import (
    DataError,
    Error,
    InterfaceError,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
)

_CALL = struct.Struct("!QIcQ")  # its number, the function's id, the method, the aggregate's state
_METHODS = {b"s": "step", b"i": "inverse", b"v": "value", b"f": "finalize"}
_UNANSWERED = (b"s", b"i")
_FAILURE, _NULL = b"\0", b"\5"
_MAX_ARITY = 127
_MAX_NAME_BYTES = 255
_NAME = re.compile(r"""[^ '"`\[\]]+""")
_IN_SCHEMA = re.compile(r"unsafe use of (.*)\(\)$|^malformed database schema .* non-deterministic")

_reports_tracebacks = False


def enable_callback_tracebacks(flag: bool, /) -> None:
    """Whether an exception in a function also goes to `sys.unraisablehook`."""
    global _reports_tracebacks
    _reports_tracebacks = bool(flag)


class Kind(enum.IntEnum):
    REMOVED = 0
    SCALAR = 1
    AGGREGATE = 2
    WINDOW = 3


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    arity: int
    kind: Kind
    deterministic: bool
    implementation: Any

    @classmethod
    def checked(
        cls, name: str, arity: int, kind: Kind, implementation: object, deterministic: bool = False
    ) -> "Function":
        """With the errors that `sqlite3` has for these arguments."""
        if not isinstance(name, str):
            raise TypeError(f"a function's name must be str, not {type(name).__name__}")
        if "\0" in name:
            raise ValueError("embedded null character")
        arity = operator.index(arity)
        if not -1 <= arity <= _MAX_ARITY or len(name.encode()) > _MAX_NAME_BYTES:
            raise (ProgrammingError if kind is Kind.WINDOW else OperationalError)(
                f"Error creating function: it may have a name of {_MAX_NAME_BYTES} bytes, "
                f"and take 0 to {_MAX_ARITY} arguments, or -1 for any number"
            )
        kind = Kind.REMOVED if implementation is None else kind
        return cls(name, arity, kind, bool(deterministic), implementation)


class ReentryError(ProgrammingError):
    """A function has used the connection that is waiting for its answer."""


class _OutOfMemoryError(OperationalError, MemoryError):
    """A function has raised MemoryError, which `sqlite3` passes on."""


class Functions:
    """They outlast the connection's sessions. A name and an arity keep their id for good."""

    def __init__(self) -> None:
        self.by_id: dict[int, Function] = {}
        self.version = 0
        """It grows with each change."""
        self.calling_thread: int | None = None
        """The thread that is inside one of them."""
        self._ids: dict[tuple[bytes, int], int] = {}
        _fork.in_child(self, lambda functions: setattr(functions, "calling_thread", None))

    def put(self, function: Function) -> Function:
        """Returns what would undo it."""
        key = _folded(function.name), function.arity
        number = self._ids.setdefault(key, len(self._ids))
        absent = Function(function.name, function.arity, Kind.REMOVED, False, None)
        previous = self.by_id.get(number, absent)
        self.by_id[number] = function
        self.version += 1
        return previous

    def changes_since(self, defined: Mapping[int, Function]) -> dict[int, Function]:
        """What a session must be sent if it has been sent `defined`."""
        return {
            number: function
            for number, function in self.by_id.items()
            if function is not defined.get(number)
            and (number in defined or function.kind is not Kind.REMOVED)
        }

    def has(self, name: str) -> bool:
        return any(known == _folded(name) for known, _ in self._ids)


def check_offered(function: Function, reserved: frozenset[bytes] | None) -> None:
    """`reserved` is what the server has said at the start of the session."""
    if reserved is None:
        raise NotSupportedError(
            f"the server is too old to call a client's functions, such as {function.name}(); "
            "have its owners upgrade it"
        )
    if _folded(function.name) in reserved or not _NAME.fullmatch(function.name):
        raise NotSupportedError(
            f"a function cannot be called {function.name!r}: choose a name with no space, quote "
            f"or bracket, and not one of {b' '.join(sorted(reserved)).decode()}"
        )


@dataclass
class _Failure:
    message: str
    cause: Exception


class Calls:
    """Answers for one run of a statement, so no aggregate's state outlives that."""

    def __init__(self, functions: Functions) -> None:
        self._functions = functions
        self._states: dict[int, object] = {}
        self._causes: dict[str, Exception] = {}

    def answer(self, call: bytes) -> bytes:
        """The message to send back, which for a step is none."""
        try:
            number, identity, method, state = _CALL.unpack_from(call)
            function = self._functions.by_id[identity].implementation
            name = None if method == b"c" else _METHODS[method]
        except (struct.error, KeyError):
            raise InterfaceError("the server sent a malformed call of a function") from None
        arguments = call[_CALL.size :]
        self._functions.calling_thread = threading.get_ident()
        try:
            if name is None:
                outcome = _evaluate(function, arguments)
            else:
                outcome = self._aggregate(function, state, name, arguments)
        finally:
            self._functions.calling_thread = None
        if method in _UNANSWERED:
            return b""
        if isinstance(outcome, _Failure):
            self._causes.setdefault(outcome.message, outcome.cause)
            outcome = _FAILURE + outcome.message.encode()
        return _messages.function_answer(number, outcome)

    def explain(self, error: Error) -> Error:
        """The server's error, with what only this side knows of it."""
        if cause := self._causes.get(str(error)):
            return _caused_by(error, cause)
        found = _IN_SCHEMA.search(str(error))
        if found and (self._functions.has(found[1]) if found[1] else self._functions.by_id):
            error.args = (
                f"{error}; the schema cannot call this connection's own functions, "
                "even one that replaces a built-in",
            )
        return error

    def _aggregate(
        self, factory: Callable[[], object], state: int, name: str, arguments: bytes
    ) -> bytes | _Failure:
        """A step's failure takes the place of the state, until a value is asked for."""
        if state not in self._states:
            try:
                self._states[state] = factory()
            except Exception as error:
                self._states[state] = _failure(factory, error, _of_method("__init__"))
        instance = self._states.pop(state) if name == "finalize" else self._states[state]
        if isinstance(instance, _Failure):
            return instance
        method = None
        try:
            method = getattr(instance, name)
            value = method(*_decode(arguments))
            return _encode(value if name in ("value", "finalize") else None)
        except Exception as error:
            problem = "raised error" if method else "not defined"
            failure = _failure(factory, error, _of_method(name, problem))
            if name != "finalize":
                self._states[state] = failure
            return failure


def _folded(name: str) -> bytes:
    """SQLite ignores the case of ASCII letters only."""
    return name.encode().lower()


def _decode(arguments: bytes) -> tuple[Any, ...]:
    return _values.decode_row(arguments, ["argument"] * int.from_bytes(arguments[:2]))


def _encode(value: object) -> bytes:
    """As in `sqlite3`, adapters do not apply."""
    return _values.encode_plain(value) or _NULL


def _evaluate(function: Callable[..., object], arguments: bytes) -> bytes | _Failure:
    try:
        return _encode(function(*_decode(arguments)))
    except Exception as error:
        return _failure(function, error, "user-defined function raised exception")


def _of_method(name: str, problem: str = "raised error") -> str:
    return f"user-defined aggregate's '{name}' method {problem}"


def _failure(culprit: object, error: Exception, message: str) -> _Failure:
    if _reports_tracebacks:
        _report(culprit, error)
    if isinstance(error, ReentryError):
        message = f"{message}: {error}"
    elif isinstance(error, OverflowError):
        message = "string or blob too big"
    elif isinstance(error, MemoryError):
        message = "a function ran out of memory"
    return _Failure(message, error)


def _report(culprit: object, error: Exception) -> None:
    """Python's own hook takes only a type that Python code cannot make."""
    if sys.unraisablehook is sys.__unraisablehook__:
        print(f"Exception ignored in: {culprit!r}", file=sys.stderr)
        traceback.print_exception(error)
        return
    details: Any = SimpleNamespace(
        exc_type=type(error),
        exc_value=error,
        exc_traceback=error.__traceback__,
        err_msg=None,
        object=culprit,
    )
    sys.unraisablehook(details)


def _caused_by(error: Error, cause: Exception) -> Error:
    if isinstance(cause, OverflowError):
        error = DataError(*error.args)
        error.sqlite_errorcode, error.sqlite_errorname = sqlite3.SQLITE_TOOBIG, "SQLITE_TOOBIG"
    elif isinstance(cause, MemoryError):
        error = _OutOfMemoryError(*error.args)
    error.__cause__ = cause
    return error
