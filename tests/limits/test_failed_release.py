"""A RELEASE that is the commit, and fails. SQLite undoes the writes, but keeps the savepoints."""

from types import SimpleNamespace

import pytest

from support.limited import Limited
from support.raw_client import GUARDED, NATIVE, POSTGRES, RawClient
from support.site import full_disk


@pytest.fixture(scope="module", params=[[], ["--oblivious"]], ids=["ordinary", "oblivious"])
def server(request, tmp_path_factory):
    with Limited(tmp_path_factory.mktemp("release") / "instance") as instance:
        instance.limit(*request.param).sql("create table t(x)")
        yield instance


@pytest.mark.parametrize("settings", [NATIVE, GUARDED, POSTGRES], ids=["native", "guarded", "pg"])
@pytest.mark.parametrize(
    "attempt", ["release a", "rollback to b; insert into t values ('credit'); commit"]
)
def test_no_later_commit_passes_for_it(server, settings, attempt):
    with RawClient(server.load_profile(), settings) as client:
        client.ask("savepoint a; insert into t values ('debit'); savepoint b").check()
        with full_disk(SimpleNamespace(machine=server)):
            assert client.ask("release a").error
        assert client.ask(attempt).error
    assert server.sql("select * from t") == []
