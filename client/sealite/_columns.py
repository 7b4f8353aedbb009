"""What `detect_types` makes of a result's column names and declared types."""

import re
from collections.abc import Sequence
from sqlite3 import PARSE_COLNAMES, PARSE_DECLTYPES
from typing import Any

from sealite.adaptation import Converter, find_converter

Description = tuple[tuple[str, Any, None, None, None, None, None], ...]

_TYPE_IN_NAME = re.compile(r"\[([^\[\]]*)\]")
_END_OF_NAME = re.compile(r" ?\[")
_END_OF_TYPE = re.compile(r"[ (]")


def describe(names: Sequence[str], detect_types: int) -> Description:
    if detect_types & PARSE_COLNAMES:
        names = [_END_OF_NAME.split(name)[0] for name in names]
    return tuple((name, None, None, None, None, None, None) for name in names)


def converter_of(name: str, declared_type: str, detect_types: int) -> Converter | None:
    converter = None
    if detect_types & PARSE_COLNAMES and (named := _TYPE_IN_NAME.search(name)):
        converter = find_converter(named[1])
    if not converter and detect_types & PARSE_DECLTYPES and declared_type:
        converter = find_converter(_END_OF_TYPE.split(declared_type)[0])
    return converter
