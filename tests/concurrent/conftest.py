"""One server for all the modules here, built with ASan and UBSan."""

import contextlib

import pytest

import sealite
from support.limited import Limited
from support.raw_client import RawClient
from support.rival import Rival
from support.users import postgres_connection


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A sanitizer's finding, a leak too, makes the stop at the end fail."""
    with Limited(tmp_path_factory.mktemp("server") / "instance", build="asan") as instance:
        yield instance.limit()
        assert instance.running, instance.log


@pytest.fixture(scope="module")
def lasting_rival(server):
    with Rival(server) as rival:
        yield rival


@pytest.fixture
def rival(lasting_rival):
    lasting_rival.start_afresh()
    return lasting_rival


@pytest.fixture
def opened(rival):
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def connect(server, opened):
    """Opens native connections in autocommit."""

    def connect(profile=server.profile, **options):
        db = sealite.connect(profile, isolation_level=None, check_same_thread=False, **options)
        return opened(contextlib.closing(db))

    return connect


@pytest.fixture
def connect_postgres(server, opened):
    """Opens psycopg connections in autocommit."""
    return lambda **options: opened(
        postgres_connection(server.load_profile(), autocommit=True, **options)
    )


@pytest.fixture
def connect_raw(server, opened):
    return lambda settings, profile=None: opened(
        RawClient(profile or server.load_profile(), settings)
    )


@pytest.fixture
def db(connect):
    return connect()


@pytest.fixture
def postgres(connect_postgres):
    return connect_postgres()


@pytest.fixture(params=["db", "postgres"], ids=["native", "postgres"])
def client(request):
    return request.getfixturevalue(request.param)
