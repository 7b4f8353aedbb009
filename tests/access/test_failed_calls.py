"""A procedure that asks for it leaves an anchored trace of each call that fails."""

import contextlib
import resource
from concurrent.futures import ThreadPoolExecutor, wait

import psycopg
import pytest

import sealite
from sealite import _messages as m
from sealite.admin import Admin
from support.audit import AuditTrail
from support.command import wait_until
from support.limited import FOREVER
from support.raw_client import ATOMIC, NATIVE, POSTGRES, RawClient
from support.users import add_user, define, postgres_connection

SCHEMA = """
    create table tries(n check (n >= 0));
    create table parents(id integer primary key);
    create table children(parent references parents deferrable initially deferred);
"""
GUESS = "guess(pin INTEGER) AUDIT FAILURES AS select refuse('wrong') where :pin <> 4711; select 1"
TRY = "insert into tries values (1);"
PROCEDURES = (
    GUESS,
    f"undone() audit failures as {TRY} select refuse('no')",
    f"negative() AUDIT FAILURES AS {TRY} insert or rollback into tries values (-1)",
    f"orphan() AUDIT FAILURES AS {TRY} insert into children values (1)",
    f"malformed() AUDIT FAILURES AS {TRY} select json('[')",
    f"flood() AUDIT FAILURES AS {TRY} select zeroblob(1000000) from generate_series(1, 99)",
    f"huge() AUDIT FAILURES AS {TRY} select length(randomblob(100000000))",
    f"spin() AUDIT FAILURES AS {TRY} {FOREVER}",
    "mixed() AUDIT FAILURES AS values (1), ('no')",
    "quiet() AS select refuse('AUDIT FAILURES')",
)


@pytest.fixture(scope="module")
def ann(server):
    with contextlib.closing(server.connect()) as db:
        db.executescript(SCHEMA)
    define(server, *PROCEDURES)
    return add_user(server, "ann", "procedures")


@pytest.fixture
def trail(server, ann):
    server.sql("delete from tries")
    return AuditTrail(server.profile)


def failed(procedure, actor="ann"):
    return [(actor, "call failed", procedure)]


def is_turn_taken(db):
    try:
        db.executescript("begin immediate; rollback")
    except sealite.OperationalError:
        return True
    return False


@pytest.mark.parametrize(
    "settings", [NATIVE, POSTGRES, ATOMIC], ids=["native", "postgres", "atomic"]
)
@pytest.mark.parametrize(
    ("procedure", "sqlstate"),
    [
        ("undone", "P0001"),
        ("negative", "23"),
        ("orphan", "23"),
        ("malformed", ""),
        ("flood", "54000"),
        ("huge", "54000"),
    ],
)
def test_each_kind_of_failure(server, ann, trail, procedure, sqlstate, settings):
    with RawClient(ann, settings) as client:
        assert client.ask(f"call {procedure}()").error.sqlstate.startswith(sqlstate)
        assert trail.take() == failed(procedure)
    assert server.sql("select * from tries") == []


def test_each_failure_has_an_entry_under_the_procedures_own_name(ann, trail, connect):
    db = connect(ann)
    for pin in range(3):
        with pytest.raises(sealite.IntegrityError, match=r"^wrong$"):
            db.execute("call GUESS(?)", (pin,))
    assert trail.take() == failed("guess") * 3


@pytest.mark.parametrize("role", [("procedures",), ("read-only", "call:guess")], ids=lambda r: r[0])
def test_a_rollback_does_not_take_it_back(server, trail, role):
    with RawClient(add_user(server, "eve", *role), NATIVE) as client:
        trail.take()
        assert client.ask("begin; call guess(1)").error.sqlstate == "P0001"
        assert trail.take() == failed("guess", "eve")
        client.ask("rollback").check()
    assert trail.take() == []


def test_what_leaves_no_entry(server, ann, trail):
    with RawClient(ann, POSTGRES) as client:
        assert client.run("call guess(4711)") == [("1",)]
        for call in "quiet()", "missing()", "guess('one')", "guess()", "guess(1, 2)", "guess(1":
            assert client.ask(f"call {call}").error
    with (
        postgres_connection(ann, autocommit=True) as postgres,
        pytest.raises(psycopg.Error, match="has committed"),
    ):
        postgres.execute("call mixed()", binary=True)
    assert trail.take() == []
    with RawClient(add_user(server, "eve", "procedures", "call:quiet"), POSTGRES) as client:
        trail.take()
        assert client.ask("call guess(1)").error
    assert trail.take() == []


def test_a_cancelled_call(server, ann, trail, connect):
    db, rival = connect(ann), connect(server.profile, timeout=0)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(db.execute, "call spin()")
        wait_until(lambda: is_turn_taken(rival), "the call to run")
        while not running.done():  # The later ones must not cancel the entry.
            db.interrupt()
        with pytest.raises(sealite.OperationalError, match="interrupted"):
            running.result()
    assert trail.take() == failed("spin")


def test_a_caller_who_hangs_up(server, ann, trail, connect):
    rival, entries = connect(server.profile, timeout=0), []
    with RawClient(ann, NATIVE) as client:
        client._channel.send(m.query("call spin()"), print)
        wait_until(lambda: is_turn_taken(rival), "the call to run")
        client.abandon()
    wait_until(lambda: entries.extend(trail.take()) or entries, "the entry")
    assert entries == failed("spin")


def test_a_caller_who_will_not_wait_for_the_turn(server, ann, trail, connect):
    """The call only reads, so it could run and fail while its entry cannot be written."""
    rival = connect(server.profile)
    with RawClient(ann, {"sealite.busy_timeout_ms": 0}) as client, ThreadPoolExecutor() as pool:
        rival.execute("begin immediate")
        running = pool.submit(client.ask, "call guess(1)")
        answered_early = bool(wait([running], timeout=0.5).done)
        rival.execute("rollback")
        sqlstate = running.result().error.sqlstate
        if answered_early:  # Then the answer must not depend on the guess.
            assert sqlstate == "40001"
            rival.execute("begin immediate")
            assert client.ask("call guess(4711)").error.sqlstate == sqlstate
        else:
            assert (sqlstate, trail.take()) == ("P0001", failed("guess"))


@pytest.mark.parametrize("end", ["commit", "rollback", "hang up"])
def test_a_call_in_an_owners_transaction_is_recorded_at_its_end(server, trail, end):
    entries = []
    with RawClient(server.load_profile(), NATIVE) as client:
        client.ask("begin; insert into tries values (5)").check()
        for call in "call guess(1)", "call undone()":
            assert client.ask(call).error.sqlstate == "P0001"
        if end == "hang up":
            client.abandon()
            wait_until(lambda: entries.extend(trail.take()) or len(entries) > 1, "the entries")
        else:
            client.ask(end).check()
            entries = trail.take()
    assert sorted(entries) == failed("guess", "owner") + failed("undone", "owner")
    assert server.sql("select * from tries") == [(5,)] * (end == "commit")


@pytest.mark.parametrize("before", ["begin", f"begin; {TRY}"], ids=["empty", "written"])
def test_a_writers_transaction_does_not_hide_it(server, trail, before):
    with RawClient(add_user(server, "eve", "read-write"), NATIVE) as client:
        trail.take()
        assert client.ask(f"{before}; call guess(1)").error.sqlstate == "P0001"
        client.ask("rollback").check()
        assert trail.take() == failed("guess", "eve")


@pytest.mark.parametrize("settings", [NATIVE, ATOMIC], ids=["native", "atomic"])
def test_nor_does_one_that_follows_at_once(server, trail, settings):
    with RawClient(add_user(server, "eve", "read-write"), settings) as client:
        trail.take()
        assert client.ask("begin; call guess(1)").error.sqlstate == "P0001"
        client.ask(f"rollback; {TRY} begin").check()
        assert trail.take() == failed("guess", "eve")


def test_the_definition_is_kept_as_written_and_can_be_replaced(server, ann, trail):
    asking = "changing() AUDIT FAILURES AS select refuse('no')"
    with RawClient(ann, NATIVE) as client, Admin(server.profile) as admin:
        for definition in asking, "changing() AS select refuse('no')", asking:
            admin.define_procedure(definition)
            assert definition in admin.procedures()
            trail.take()
            assert client.ask("call changing()").error.sqlstate == "P0001"
            assert trail.take() == failed("changing") * (definition == asking)
        for words in "AUDIT", "FAILURES", "AUDIT SUCCESSES", "AUDIT FAILURES AUDIT FAILURES":
            with pytest.raises(sealite.OperationalError, match="a procedure is"):
                admin.define_procedure(f"p() {words} AS select 1")


def test_the_entry_is_anchored_before_the_error_is_sent(native_instance):
    define(native_instance, GUESS)
    ann = add_user(native_instance, "ann", "procedures")
    trail = AuditTrail(native_instance.profile)
    with RawClient(ann, NATIVE) as client:
        assert client.ask("call guess(1)").error.sqlstate == "P0001"
        native_instance.kill()
    native_instance.start()
    assert trail.take() == failed("guess")

    with RawClient(add_user(native_instance, "ann", "procedures"), NATIVE) as client:
        native_instance.counter.unlink()
        error = client.ask("call guess(1)").error
    assert error.sqlstate.startswith("SL")
    assert "wrong" not in str(error)


def test_a_full_disk_gives_no_free_guesses(native_instance):
    define(native_instance, GUESS)
    ann, bob = (add_user(native_instance, name, "procedures") for name in ("ann", "bob"))
    trail, pid = AuditTrail(native_instance.profile), native_instance.server_pid
    usual = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, usual[1]))
    errors = []
    for pin in 1, 2, 4711:
        with RawClient(ann, NATIVE) as client:
            errors.append(str(client.ask(f"call guess({pin})").error))
    assert "wrong" not in errors[0]
    assert errors[1] == errors[2]
    assert "has yet to be recorded" in errors[1]
    with RawClient(bob, POSTGRES) as client:
        assert client.run("call guess(4711)") == [("1",)]

    resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)
    assert trail.take() == failed("guess")
    with RawClient(ann, POSTGRES) as client:
        assert client.run("call guess(4711)") == [("1",)]
