"""A request's JSON, all of which is checked before any of it runs. Unknown fields are ignored."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import NoReturn, TypeVar

from sealite import _messages
from sealite.proxy.hrana._errors import ARGS_INVALID, RefusalError
from sealite.proxy.hrana._values import to_native

_CONDITION_DEPTH_MAX = 64

_T = TypeVar("_T")
Fields = Mapping[str, object]
Sql = str | int
"""The text, or the id under which the stream has stored it."""
Condition = Callable[[Mapping[int, bool], bool], bool]
"""It is given whether each step that has run succeeded, and whether the stream is in autocommit."""


@dataclass(frozen=True)
class Arguments:
    """Values are as native mode sends them."""

    by_position: Sequence[bytes | None] = ()
    by_name: Mapping[str, bytes | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Execute:
    sql: Sql
    arguments: Arguments
    want_rows: bool


@dataclass(frozen=True)
class Batch:
    steps: Sequence[tuple[Condition, Execute]]


@dataclass(frozen=True)
class Script:
    """Hrana calls it a sequence."""

    sql: Sql


@dataclass(frozen=True)
class Describe:
    sql: Sql


@dataclass(frozen=True)
class StoreSql:
    sql_id: int
    sql: str


@dataclass(frozen=True)
class CloseSql:
    sql_id: int


class GetAutocommit:
    pass


class Close:
    pass


Request = Execute | Batch | Script | Describe | StoreSql | CloseSql | GetAutocommit | Close


def read_body(body: bytes) -> Fields:
    try:
        fields = json.loads(body, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise _malformed(f"the body is not JSON in UTF-8 ({error})") from None
    if not isinstance(fields, dict):
        raise _malformed("the body must be a JSON object")
    return fields


def baton_of(body: Fields) -> str | None:
    return _optional(body, "baton", str)


def pipeline_of(body: Fields) -> list[Request]:
    return [_request(fields) for fields in _objects(body, "requests")]


def batch_of(fields: Fields) -> Batch:
    steps = _objects(_required(fields, "batch", dict), "steps")
    return Batch([_step(step, index) for index, step in enumerate(steps)])


def _request(fields: Fields) -> Request:
    match kind := _required(fields, "type", str):
        case "execute":
            return _statement(fields)
        case "batch":
            return batch_of(fields)
        case "sequence":
            return Script(_sql(fields))
        case "describe":
            return Describe(_sql(fields))
        case "store_sql":
            return StoreSql(_required(fields, "sql_id", int), _text(_required(fields, "sql", str)))
        case "close_sql":
            return CloseSql(_required(fields, "sql_id", int))
        case "get_autocommit":
            return GetAutocommit()
        case "close":
            return Close()
    raise _malformed(f"Hrana 3 has no request of the type {kind[:40]!r}")


def _step(fields: Fields, index: int) -> tuple[Condition, Execute]:
    condition = _optional(fields, "condition", dict)
    if condition is None:
        return lambda outcomes, autocommit: True, _statement(fields)
    return _condition(condition, index, 0), _statement(fields)


def _condition(fields: Fields, index: int, depth: int) -> Condition:
    if depth > _CONDITION_DEPTH_MAX:
        raise _malformed(f"conditions may nest {_CONDITION_DEPTH_MAX} deep")
    match kind := _required(fields, "type", str):
        case "ok" | "error":
            step = _required(fields, "step", int)
            if not 0 <= step < index:
                raise _malformed(f"the condition of step {index} may name only an earlier step")
            return lambda outcomes, autocommit: outcomes.get(step) is (kind == "ok")
        case "not":
            inner = _condition(_required(fields, "cond", dict), index, depth + 1)
            return lambda outcomes, autocommit: not inner(outcomes, autocommit)
        case "and" | "or":
            parts = [_condition(part, index, depth + 1) for part in _objects(fields, "conds")]
            join = all if kind == "and" else any
            return lambda outcomes, autocommit: join(part(outcomes, autocommit) for part in parts)
        case "is_autocommit":
            return lambda outcomes, autocommit: autocommit
    raise _malformed(f"Hrana 3 has no condition of the type {kind[:40]!r}")


def _statement(holder: Fields) -> Execute:
    fields = _required(holder, "stmt", dict)
    values = _optional(fields, "args", list) or []
    if len(values) > _messages.MAX_PARAMETERS:
        raise _malformed(f"a statement may have {_messages.MAX_PARAMETERS} arguments", ARGS_INVALID)
    by_position = [_value(value, number) for number, value in enumerate(values, 1)]
    by_name = {}
    for argument in _objects(fields, "named_args") if fields.get("named_args") else ():
        name = _required(argument, "name", str)
        by_name[name] = _value(argument.get("value"), name)
    want_rows = _optional(fields, "want_rows", bool) is not False
    return Execute(_sql(fields), Arguments(by_position, by_name), want_rows)


def _value(value: object, name: int | str) -> bytes | None:
    try:
        return to_native(value)
    except ValueError as error:
        raise _malformed(f"argument {name} {error}", ARGS_INVALID) from None


def _sql(fields: Fields) -> Sql:
    text, sql_id = _optional(fields, "sql", str), _optional(fields, "sql_id", int)
    if text is not None and sql_id is None:
        return _text(text)
    if text is None and sql_id is not None:
        return sql_id
    raise _malformed("a statement needs exactly one of `sql` and `sql_id`")


def _text(sql: str) -> str:
    if "\0" in sql:
        raise _malformed("the SQL has a null character; pass such text as an argument")
    try:
        sql.encode()
    except UnicodeEncodeError:
        raise _malformed("the SQL has half of a surrogate pair, which UTF-8 cannot hold") from None
    return sql


def _objects(fields: Fields, name: str) -> list[Fields]:
    items = _required(fields, name, list)
    if not all(isinstance(item, dict) for item in items):
        raise _malformed(f"`{name}` must hold objects")
    return items


def _required(fields: Fields, name: str, kind: type[_T]) -> _T:
    value = _optional(fields, name, kind)
    if value is None:
        raise _malformed(f"`{name}` is missing")
    return value


def _optional(fields: Fields, name: str, kind: type[_T]) -> _T | None:
    value = fields.get(name)
    if value is None or type(value) is kind:  # To isinstance(), true would be an integer.
        return value
    words = {str: "a string", int: "an integer", bool: "true or false", list: "an array"}
    raise _malformed(f"`{name}` must be {words.get(kind, 'an object')}")


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is no number; write an infinity as 1e999")


def _malformed(cause: str, code: str = "PROTOCOL_ERROR") -> RefusalError:
    return RefusalError(HTTPStatus.BAD_REQUEST, code, cause)
