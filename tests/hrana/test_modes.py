"""Hrana on an oblivious database, and on one that several parties share."""

import pytest

from support.hrana import CLOSE, GET_AUTOCOMMIT, Relayed, batch, fails, served, step_codes
from support.instance import Instance
from support.modes import LINEAR
from support.parties import NOTES, Parties
from support.tpm import Swtpm


@pytest.fixture(scope="module")
def oblivious(tmp_path_factory):
    with Instance(tmp_path_factory.mktemp("hrana") / "instance", mode=LINEAR).start() as instance:
        instance.sql("create table t(id integer primary key, body)")
        yield instance


def test_the_replies_to_a_stream_do_not_show_whether_it_wrote(oblivious):
    upstream = Relayed(oblivious.profile)
    with served(oblivious.profile, upstream) as client:

        def sizes_of(sql):
            client.rows(sql)
            client.once(GET_AUTOCOMMIT)  # By its answer the session has been given back.
            return [len(reply) for reply in upstream.relay.take_replies()]

        sizes_of("select 1")
        written = sizes_of("insert into t values (1, 'x')")
        assert written == sizes_of("select * from t") == sizes_of("delete from t where id = 9")
        assert len(written) == 2
        assert upstream.opened == 1


def test_giving_a_session_back_does_not_wait_for_the_turn(oblivious):
    with served(oblivious.profile) as client:
        reader, writer = client.stream(), client.stream()
        reader.rows("select * from t")
        writer.rows("begin immediate")
        reader.ask(CLOSE)
        writer.rows("commit")  # It waits behind that, on the same HTTP connection.


def test_a_transaction_over_its_budget_commits_nothing(oblivious):
    large = "insert into t select 4, count(*) from t where instr(body, 'y')"
    oblivious.sql("insert into t values (2, zeroblob(99999))")
    steps = "begin", "insert into t values (3, 0)", large, "insert into t values (5, 0)", "commit"
    with served(oblivious.profile) as client:
        [result] = client.once(batch("pragma sealite_budget = 8", *steps))
        assert step_codes(result)[2:] == ["ok", "SQLITE_IOERR", *["TRANSACTION_CLOSED"] * 2]
        assert client.rows("select id from t where id > 2") == []
        assert client.rows("pragma sealite_budget") == [("0",)]


def test_a_party_calls_procedures_and_nothing_else(tmp_path):
    with Swtpm(tmp_path / "tpm") as tpm, Parties(tmp_path / "site", tpm.uri) as site:
        site.create()
        with served(site.profiles["bob"]) as client:
            client.rows("call add(?)", "by Hrana")
            assert client.rows("call list()") == [*NOTES, ("by Hrana",)]
            with fails("SQLITE_AUTH"):
                client.rows("select * from notes")
            assert client.upstream.opened == 1
