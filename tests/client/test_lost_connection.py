"""A lost connection is CommitUnknownError exactly when a commit may have reached the server."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

import sealite
from support.relay import Relay

INSERT = "insert into t values (1)"


@pytest.fixture
def relayed(shared_instance, connect):
    """A connection in autocommit whose statements are prepared, and its relay."""
    connect().execute("create table t(x)")
    relay = Relay(shared_instance.load_profile().port)
    db = sealite.connect(shared_instance.load_profile(port=relay.port), isolation_level=None)
    for sql in ["begin immediate", INSERT, "delete from t", "select * from t", "commit"]:
        db.execute(sql)
    return db, relay


@pytest.mark.parametrize(
    ("before", "last"),
    [
        pytest.param([], lambda db: db.execute(INSERT), id="autocommit"),
        pytest.param([], lambda db: db.executemany(INSERT, [()]), id="executemany"),
        pytest.param([], lambda db: db.executescript(INSERT), id="executescript"),
        pytest.param(["begin", INSERT], lambda db: db.execute("commit"), id="commit"),
    ],
)
def test_a_lost_acknowledgement_leaves_the_commit_unknown(relayed, connect, before, last):
    db, relay = relayed
    for sql in before:
        db.execute(sql)
    relay.cut_at_reply = True
    with pytest.raises(sealite.CommitUnknownError):
        last(db)
    assert connect().execute("select * from t").fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("before", "last"), [([], "select * from t"), ([], "begin immediate"), (["begin"], INSERT)]
)
def test_any_other_loss_is_certain(relayed, connect, before, last):
    db, relay = relayed
    for sql in before:
        db.execute(sql)
    relay.cut_at_reply = True
    with pytest.raises(sealite.OperationalError) as caught:
        db.execute(last)
    assert type(caught.value) is sealite.OperationalError
    if not last.startswith("select"):
        with pytest.raises(sealite.OperationalError, match="lost"):
            db.commit()
    assert connect().execute("select * from t").fetchall() == []


def test_a_commit_that_was_never_sent_is_not_in_doubt(native_instance):
    db = native_instance.connect()
    db.execute("create table t(x)")
    with db:
        db.execute(INSERT)
    db.execute(INSERT)
    native_instance.kill()
    with pytest.raises(sealite.OperationalError) as caught:
        db.commit()
    assert type(caught.value) is sealite.OperationalError


@pytest.mark.parametrize(
    ("answer", "kind", "complaint"),
    [
        (b"", sealite.OperationalError, "closed before the handshake"),
        (b"E", sealite.OperationalError, "turned the connection away"),
        (b"N", sealite.AttestationError, "declined TLS"),
    ],
)
def test_there_is_no_session_without_tls(shared_instance, answer, kind, complaint):
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        profile = shared_instance.load_profile(port=listener.getsockname()[1])
        attempt = pool.submit(sealite.connect, profile)
        with listener.accept()[0] as connection:
            connection.recv(8)
            connection.sendall(answer)
    assert type(attempt.exception()) is kind
    assert complaint in str(attempt.exception())
