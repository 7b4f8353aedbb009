"""Which servers the proxy accepts, as they and its profile change."""

import contextlib
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psycopg
import pytest

from sealite import _messages
from sealite._channel import Channel
from support.command import wait_until
from support.parties import NOTES, Parties
from support.proxy import Proxy
from support.relay import Relay
from support.site import ROWS, Site
from support.tpm import Swtpm
from support.upgrades import add_user, another_build, measured


def refusal(proxy):
    """The message with which a new connection is refused."""
    with pytest.raises(psycopg.OperationalError) as error:
        psycopg.connect(proxy.url)
    return str(error.value)


def sqlstate_of(db):
    """Of the first statement that fails."""
    with pytest.raises(psycopg.Error) as error:
        wait_until(lambda: not db.execute("select 1", prepare=False), "an error")
    return error.value.sqlstate


def records_in(stream):
    """The type of each TLS record."""
    while stream:
        yield stream[0]
        stream = stream[5 + int.from_bytes(stream[3:5]) :]


def test_nothing_is_sent_to_a_server_that_fails_attestation(site, proxy, change_profile):
    def records_sent(connect, **changes):
        host = Relay(site.profile().port)
        change_profile(port=host.port, **changes)
        with contextlib.suppress(psycopg.OperationalError):
            connect()
        host.thread.join()
        return len(list(records_in(host.requests[len(_messages.SSL_REQUEST) :])))

    handshake = records_sent(lambda: Channel(site.profile("proxy")).close())
    assert records_sent(lambda: proxy.sql("select 1")) > handshake
    other_build = replace(site.profile().policy, mrenclave=(bytes(32),))
    assert records_sent(proxy.connect, policy=other_build) == handshake
    assert records_sent(proxy.connect, database_id=bytes(16)) == handshake
    change_profile(policy=other_build)
    assert "is not in attestation.mrenclave" in refusal(proxy)


def test_a_broken_profile_opens_no_session(site, proxy, change_profile):
    with proxy.connect() as db:
        proxy.profile.write_text("address = ")
        assert "is not valid TOML" in refusal(proxy)
        assert db.execute("select count(*) from t").fetchone() == (2,)
    change_profile()
    assert proxy.sql("select count(*) from t") == [(2,)]


def test_open_connections_follow_a_new_identity(site, proxy, change_profile):
    add_user(site, "dana")
    with proxy.connect() as plain, proxy.connect() as writing:
        writing.execute("pragma foreign_keys = on; begin; update t set value = value")
        change_profile(identity=site.profile("dana").identity)
        is_dana = "select 1 where caller() = 'dana'"
        wait_until(lambda: plain.execute(is_dana, prepare=False).fetchone(), "the new identity")
        assert writing.execute("commit").statusmessage == "COMMIT"
        with pytest.raises(psycopg.OperationalError):
            writing.execute("select 1")


def test_no_connection_carries_on_in_another_database(proxy, change_profile, tmp_path):
    with Site(tmp_path / "other", "bob").create() as other, proxy.connect() as db:
        other.sql("delete from t")
        change_profile(**vars(other.profile()))
        assert proxy.sql("select count(*) from t") == [(0,)]
        assert sqlstate_of(db) == "SL015"


def test_a_server_that_was_turned_back_is_refused(site, proxy, tmp_path):
    machine, position = site.machine, site.profile("proxy").position_file
    machine.stop()
    shutil.copytree(machine.directory, tmp_path / "earlier", symlinks=True)
    machine.start(site.build)
    with proxy.connect() as db:
        db.execute("insert into t values (3, 'forgotten')")
        seen = db.info.parameter_status("sealite.position")
        wait_until(lambda: seen in position.read_text(), "the position to be saved")
        machine.stop()
        shutil.rmtree(machine.directory)
        (tmp_path / "earlier").rename(machine.directory)
        machine.start(site.build)
        assert f"accept the loss by deleting {position}" in refusal(proxy)
        position.unlink()
        assert proxy.sql("select * from t") == ROWS
        assert sqlstate_of(db) == "SL011", "this connection has seen the commit itself"


def test_clients_wait_through_an_outage_an_unlock_and_an_upgrade(tmp_path):
    with Site(tmp_path / "site", "alice").create() as site:
        add_user(site, "dana")
        v2 = another_build(site, "v2")
        site.run("dana", "accept", "--next", measured(v2).hex())
        site.machine.stop()
        proxy = Proxy(site.profiles["dana"]).start("--wait=100")
        with proxy, ThreadPoolExecutor() as pool:
            assert "cannot connect" in proxy.log
            connecting = pool.submit(proxy.connect)
            site.machine.lose_sealing_key()
            assert site.machine.start(site.build) == "locked"
            proxy.wait_for_log("attested, but locked")
            site.run("alice", "unlock")
            with connecting.result() as db:
                assert site.machine.start(v2) == "locked"
                reading = pool.submit(db.execute, "select * from t")
                proxy.wait_for_log("runs the profile's next build")
                site.run("alice", "upgrade", v2)
                assert reading.result().fetchall() == ROWS
            site.machine.start(site.build)
            assert "is not in attestation.mrenclave" in refusal(proxy)


def test_the_wait_ends_in_a_named_error(tmp_path):
    with (
        Site(tmp_path / "site", "alice").create() as site,
        Proxy(site.profiles["alice"]).start("--wait=0.2") as proxy,
        proxy.connect() as one,
        proxy.connect() as other,
    ):
        site.machine.lose_sealing_key()
        assert site.machine.start(site.build) == "locked"
        assert sqlstate_of(one) == "SL014"
        site.machine.stop()
        assert sqlstate_of(other) == "57P03"


def test_a_party_calls_procedures(tmp_path):
    with (
        Swtpm(tmp_path / "tpm") as tpm,
        Parties(tmp_path / "site", tpm.uri).create() as site,
        Proxy(site.profiles["bob"]).start() as proxy,
        proxy.connect() as db,
    ):
        db.execute("call add(%s)", ["new"])
        site.machine.start(site.build)
        assert db.execute("call list()").fetchall() == [*NOTES, ("new",)]
        assert db.info.parameter_status("sealite.position") is None
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            db.execute("select * from notes")
