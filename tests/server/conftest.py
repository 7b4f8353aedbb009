"""One server for each module here, built with ASan and UBSan."""

import contextlib
import os

import pytest

from support import BUILD
from support.instance import Instance
from support.users import postgres_connection


@pytest.fixture(scope="module")
def build():
    """The folder under build/ that holds the server. A module can override it."""
    return "asan"


@pytest.fixture(scope="module")
def server(tmp_path_factory, build):
    """A sanitizer's finding, a leak too, makes the stop at the end fail."""
    instance = Instance(tmp_path_factory.mktemp("server") / "instance")
    instance.env = {
        "SEALITE_SERVER": os.environ.get("SEALITE_SERVER", BUILD / build / "sealite-server")
    }
    with instance.start():
        yield instance
        assert instance.running, instance.log


@pytest.fixture
def connect(server):
    """Opens native connections in autocommit, and drops the tables afterwards."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            contextlib.closing(
                server.connect(isolation_level=None, check_same_thread=False, **options)
            )
        )
    for (name,) in server.sql("select name from sqlite_schema where type = 'table'"):
        server.sql(f"drop table if exists {name}")


@pytest.fixture
def db(connect):
    return connect()


@pytest.fixture
def connect_postgres(server, connect):
    """Opens psycopg connections in autocommit."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            postgres_connection(server.load_profile(), autocommit=True, **options)
        )


@pytest.fixture
def postgres(connect_postgres):
    return connect_postgres()
