import contextlib

import pytest

from support.command import PATIENCE_S
from support.conflicts import SCHEMA
from support.instance import Instance


@pytest.fixture(scope="session")
def server(tmp_path_factory, database_mode):
    """One running instance for all of these tests, in which the runtime plays no part."""
    directory = tmp_path_factory.mktemp("python") / "instance"
    with Instance(directory, mode=database_mode).start() as started:
        database_mode.outgrow_cache(started.sql)
        yield started


@pytest.fixture
def empty(server):
    """`server`, whose database is emptied again afterwards."""
    yield server
    with contextlib.closing(server.connect(timeout=PATIENCE_S)) as db:
        objects = db.execute(
            "select type, name from sqlite_schema where name not glob 'sqlite_*'"
        ).fetchall()
        drops = "".join(f'drop {kind} if exists "{name}";' for kind, name in objects)
        db.executescript(f"begin; {drops} commit")


@pytest.fixture
def connect(empty):
    with contextlib.ExitStack() as connections:
        yield lambda **options: connections.enter_context(
            contextlib.closing(empty.connect(timeout=PATIENCE_S, **options))
        )


@pytest.fixture
def other(empty):
    """A rival for the table of `support.conflicts`, which does not wait for the turn."""
    with contextlib.closing(empty.connect(isolation_level=None, timeout=0)) as db:
        db.executescript(SCHEMA)
        yield db
