"""`adapters` and `adapt` in the form that `sqlite3` has, which names a protocol beside a type."""

import sqlite3
from collections.abc import Callable, Iterator, MutableMapping
from sqlite3 import PrepareProtocol
from typing import Any

from sealite import adaptation
from sealite.errors import ProgrammingError

_NOTHING = object()

_Key = tuple[type, object]
_Adapter = Callable[[Any], object]


class _Adapters(MutableMapping[_Key, _Adapter]):
    """A view of `adaptation.adapters`, whose keys are types alone."""

    def __getitem__(self, key: _Key) -> _Adapter:
        return adaptation.adapters[_type_in(key)]

    def __setitem__(self, key: _Key, adapter: _Adapter) -> None:
        adaptation.adapters[_type_in(key)] = adapter

    def __delitem__(self, key: _Key) -> None:
        del adaptation.adapters[_type_in(key)]

    def __iter__(self) -> Iterator[_Key]:
        return ((kind, PrepareProtocol) for kind in adaptation.adapters)

    def __len__(self) -> int:
        return len(adaptation.adapters)

    def copy(self) -> dict[_Key, _Adapter]:
        return dict(self)


adapters = _Adapters()


def adapt(value: Any, protocol: Any = PrepareProtocol, alternative: Any = _NOTHING, /) -> Any:
    """What an adapter, the protocol or the value itself makes of it, or else `alternative`."""
    if adapter := adapters.get((type(value), protocol)):
        return adapter(value)
    result = sqlite3.adapt(value, protocol, alternative)
    if result is _NOTHING:
        raise ProgrammingError("can't adapt")
    return result


def _type_in(key: object) -> type:
    match key:
        case (type() as kind, protocol) if protocol is PrepareProtocol:
            return kind
    raise KeyError(key)
