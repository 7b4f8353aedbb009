"""Servers that crash, connections that are cut, and servers that are not what they should be."""

import re
import shutil

import pytest

from sealite.proxy.hrana import _native
from support.hrana import (
    CLOSE,
    Relayed,
    batch,
    codes,
    execute,
    fails,
    sequence,
    served,
    step_codes,
)

LOST, IN_DOUBT = "SEALITE_UNAVAILABLE", "SEALITE_COMMIT_UNKNOWN"


@pytest.fixture
def cut(server, client, monkeypatch):
    """A client whose session is cut once the server has answered SQL with the word "cut"."""
    upstream = Relayed(server.profile)
    run = _native.run

    def cutting(session, statement, rows):
        upstream.relay.cut_at_reply = "cut" in statement.sql
        return run(session, statement, rows)

    monkeypatch.setattr(_native, "run", cutting)
    with served(server.profile, upstream) as relayed:
        yield relayed


def test_a_write_whose_answer_is_lost_is_in_doubt_and_not_repeated(cut):
    with fails(f"{IN_DOUBT}: commit in doubt"):
        cut.rows("insert into t values (null) -- cut")
    assert cut.rows("select * from t") == [(1,), (2,)]


def test_a_commit_in_doubt_is_not_said_to_be_rolled_back(cut):
    steps = batch("begin", "insert into t values (2)", "commit -- cut", "rollback")
    assert codes(cut.once(steps, execute("rollback"))) == [IN_DOUBT, IN_DOUBT]
    assert cut.rows("select * from t") == [(1,), (2,)]


def test_nothing_commits_alone_after_a_loss(cut):
    steps = "begin", "insert into t values (2) -- cut", "insert into t values (3)", "commit"
    stream = cut.stream()
    [result] = stream.pipeline(batch("insert into t values (9)", *steps))
    assert step_codes(result) == ["ok", "ok", LOST, LOST, LOST]
    results = stream.pipeline(execute("insert into t values (4)"), execute("rollback"))
    assert codes(results) == [LOST, "ok"]
    assert stream.baton
    assert codes(cut.once(batch(*steps))) == [LOST]
    assert cut.rows("select * from t") == [(1,), (9,)]


def test_a_script_that_is_lost_says_whether_some_of_it_committed(cut):
    assert codes(cut.once(sequence("begin; insert into t values (2); select 'cut'"))) == [LOST]
    assert codes(cut.once(sequence("insert into t values (3); select 'cut'"))) == [IN_DOUBT]
    assert cut.rows("select * from t") == [(1,), (3,)]


def test_only_a_stream_that_held_nothing_goes_on_after_a_crash(server, client):
    held = ["begin", "pragma query_only = 1", "create temp table u(x)", "insert into t values (2)"]
    streams = {sql: client.stream() for sql in ["select 1", *held]}
    for sql, stream in streams.items():
        stream.rows(sql)
    server.kill()
    too_early = client.stream()
    with fails(f"{LOST}: cannot connect"):
        too_early.rows("begin")
    server.start()

    assert streams.pop("select 1").rows("select * from t") == [(1,), (2,)]
    for stream in *streams.values(), too_early:
        assert codes(stream.pipeline(*[execute("insert into t values (3)")] * 2)) == [LOST, LOST]
    assert client.rows("select * from t") == [(1,), (2,)]


def test_a_changed_profile_holds_for_sessions_that_are_kept(server, monkeypatch):
    monkeypatch.setattr("sealite.proxy._upstream._REREAD_S", 0)
    profile = shutil.copy(server.profile, server.profile.with_name("changing.toml"))
    with served(profile) as client:
        assert client.rows("select 1") == [(1,)]
        pin = r'(?<=database_id = ")\w+'
        profile.write_text(re.sub(pin, "0" * 32, profile.read_text()))
        with fails("SEALITE_ATTESTATION: .*another database"):
            client.rows("select 1")


def test_a_database_that_is_turned_back_with_its_counter_is_refused(native_instance, tmp_path):
    home, past = native_instance.directory, tmp_path / "past"
    native_instance.stop()
    shutil.copytree(home, past)
    native_instance.start()
    with served(native_instance.profile) as client:
        for number in range(5):
            client.rows(f"create table t{number}(x)")
        native_instance.stop()
        shutil.copytree(past / "data", home / "data", dirs_exist_ok=True)
        shutil.copy(past / "counter", home / "counter")
        native_instance.start()
        with fails("SEALITE_STALE_DATA"):
            client.rows("select 1")


def test_a_session_with_an_old_copy_is_dropped_once_a_newer_one_was_met(make_instance, monkeypatch):
    with make_instance().start() as old:
        old.sql("create table t(x)")
    new = make_instance()
    shutil.copytree(old.directory, new.directory)
    with old.start(), new.start(), served(old.profile) as client:
        on_old = client.stream()
        on_old.rows("select * from t")
        # The profile is as it was, and the host leads its address to the other copy.
        monkeypatch.setattr(client.upstream, "profile", new.load_profile)
        monkeypatch.setattr(client.upstream, "stands", lambda profile: True)
        client.rows("insert into t values (1)")
        on_old.ask(CLOSE)
        assert client.rows("select * from t") == [(1,)]
