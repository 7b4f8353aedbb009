"""Values, between Hrana's JSON and native mode's type byte and payload."""

import base64
import json
import re
import struct
from collections.abc import Sequence

from sealite._replies import split_row
from sealite.proxy.hrana._errors import HranaError

_INTEGER, _REAL, _TEXT, _BLOB = b"\1", b"\2", b"\3", b"\4"
_INT64 = struct.Struct("!q")
_DOUBLE = struct.Struct("!d")
_DECIMAL = re.compile(r"-?[0-9]{1,19}")
_quote = json.JSONEncoder(ensure_ascii=False).encode


def to_native(value: object) -> bytes | None:
    """A ValueError says what is wrong with it."""
    match value:
        case {"type": "null"}:
            return None
        case {"type": "integer", "value": str() | int() as number}:
            if not (_DECIMAL.fullmatch(str(number)) and -(1 << 63) <= int(number) < 1 << 63):
                raise ValueError("is not an integer of 64 bits")
            return _INTEGER + _INT64.pack(int(number))
        case {"type": "float", "value": float() | int() as real} if not isinstance(real, bool):
            # By way of text, a whole number past the largest double becomes an infinity too.
            return _REAL + _DOUBLE.pack(float(str(real)))
        case {"type": "text", "value": str(text)}:
            try:
                return _TEXT + text.encode()
            except UnicodeEncodeError:
                raise ValueError(
                    "has half of a surrogate pair, which UTF-8 cannot hold; "
                    "cut strings between characters, or send a blob"
                ) from None
        case {"type": "blob", "base64": str(text)}:
            try:
                return _BLOB + base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
            except ValueError:
                raise ValueError("is not in base64") from None
    raise ValueError("is not a null, an integer, a float, a text or a blob, as Hrana writes them")


def row_as_json(body: bytes, columns: Sequence[str]) -> bytes:
    values = map(_as_json, split_row(body), columns)
    return f"[{','.join(values)}]".encode()


def _as_json(value: bytes | None, column: str) -> str:
    if value is None:
        return '{"type":"null"}'
    kind = value[:1]
    if kind == _INTEGER:
        return f'{{"type":"integer","value":"{_INT64.unpack_from(value, 1)[0]}"}}'
    if kind == _REAL:
        (real,) = _DOUBLE.unpack_from(value, 1)
        # JSON has no word for an infinity, but parsers round this to one. SQLite has no NaN.
        number = repr(real).replace("inf", "1e999")
        return f'{{"type":"float","value":{number}}}'
    if kind == _BLOB:
        # Go's client silently takes a padded blob for NULL.
        unpadded = base64.b64encode(value[1:]).decode().rstrip("=")
        return f'{{"type":"blob","base64":"{unpadded}"}}'
    try:
        return f'{{"type":"text","value":{_quote(value[1:].decode())}}}'
    except UnicodeDecodeError:
        raise HranaError(
            "SEALITE_NOT_UTF8",
            f"the statement has run, but its column {column} holds text that is not UTF-8, "
            "which JSON cannot carry; CAST it AS BLOB",
        ) from None
