"""The methods of `sqlite3.Connection` that need SQLite to run in this process."""

import sqlite3
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from sealite import _fork
from sealite.errors import NotSupportedError

# Libraries such as pandas ask `isinstance(db, sqlite3.Connection)`. The base is closed at once,
# so whatever a later Python adds to it fails too.
if TYPE_CHECKING:
    _Base = object
else:
    _Base = sqlite3.Connection

_COLLATION = "sort by a function from create_function(), or sort the fetched rows"
_EXTENSION = "the server loads no code beyond what was attested"
_SETTING = "the server fixes SQLite's limits and configuration; use a pragma where there is one"


def _refusal(name: str, reason: str) -> Callable[..., NoReturn]:
    def refuse(connection: Any = None, /, *_: object, **__: object) -> NoReturn:
        if isinstance(connection, LocalOnly):  # As in sqlite3, misuse is the first error.
            connection._check_usable()
        raise NotSupportedError(f"{name}() cannot work on a remote database: {reason}")

    refuse.__name__ = name
    refuse.__doc__ = f"Raises NotSupportedError: {reason}."
    return refuse


class LocalOnly(_Base):
    __call__ = _refusal("__call__", "execute() prepares statements, and keeps them")
    blobopen = _refusal("blobopen", "read parts with substr(), and write whole values")
    create_collation = _refusal("create_collation", _COLLATION)
    deserialize = _refusal("deserialize", "to load a database file, use `sealite import`")
    enable_load_extension = _refusal("enable_load_extension", _EXTENSION)
    getconfig = _refusal("getconfig", _SETTING)
    getlimit = _refusal("getlimit", _SETTING)
    load_extension = _refusal("load_extension", _EXTENSION)
    set_authorizer = _refusal("set_authorizer", "connect as a user with a role or grants")
    set_progress_handler = _refusal("set_progress_handler", "to stop a statement, use interrupt()")
    set_trace_callback = _refusal("set_trace_callback", "log statements in a subclass of Cursor")
    setconfig = _refusal("setconfig", _SETTING)
    setlimit = _refusal("setlimit", _SETTING)

    def _check_usable(self) -> None:
        raise NotImplementedError

    def __init__(self) -> None:
        """Without this, `sqlite3.Cursor(self)` would crash the interpreter."""
        base: Any = super()
        with _fork.postponed():
            base.__init__(":memory:")
            base.close()


def refuse_local_factory(factory: object, local: type, remote: type) -> None:
    """A subclass of one of sqlite3's classes would work on a local database."""
    if isinstance(factory, type) and issubclass(factory, local) and not issubclass(factory, remote):
        raise NotSupportedError(
            f"the factory {factory.__name__} cannot work on a remote database: "
            f"derive it from sealite.{remote.__name__}"
        )


enable_shared_cache = _refusal("enable_shared_cache", "the server has one cache for all")
