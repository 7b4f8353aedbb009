import pytest

from support.hrana import sequence, served
from support.limited import Limited


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One instance for a whole module, whose tests leave it running."""
    with Limited(tmp_path_factory.mktemp("hrana") / "instance").start() as started:
        yield started


@pytest.fixture(scope="module")
def _shared_client(server):
    with served(server.profile) as client:
        yield client


@pytest.fixture
def client(_shared_client):
    """With a table t that has the one row 1."""
    table = (
        "drop table if exists t; create table t(id integer primary key); insert into t values (1)"
    )
    assert _shared_client.once(sequence(table))[0]["type"] == "ok"
    return _shared_client
