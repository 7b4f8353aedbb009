"""A coroutine whose result can be awaited, or used in `async with`."""

import functools
from collections.abc import Callable, Coroutine, Generator
from typing import Any, ParamSpec, TypeVar

_T = TypeVar("_T")
_P = ParamSpec("_P")


class Pending(Coroutine[Any, Any, _T]):
    """`async with` closes the result afterwards, if it is something that closes."""

    def __init__(self, coroutine: Coroutine[Any, Any, _T]) -> None:
        self._coroutine = coroutine

    def send(self, value: Any, /) -> Any:
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._coroutine.close()

    def __await__(self) -> Generator[Any, None, _T]:
        return self._coroutine.__await__()

    async def __aenter__(self) -> _T:
        self._result = await self._coroutine
        return self._result

    async def __aexit__(self, *_: object) -> None:
        if close := getattr(self._result, "close", None):
            await close()


def pending(function: Callable[_P, Coroutine[Any, Any, _T]]) -> Callable[_P, Pending[_T]]:
    @functools.wraps(function)
    def start(*arguments: _P.args, **options: _P.kwargs) -> Pending[_T]:
        return Pending(function(*arguments, **options))

    return start
