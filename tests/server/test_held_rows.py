"""Outside a transaction, the rows of a statement that writes wait until its commit is anchored."""

import pytest

import sealite
from sealite import _messages as m
from support.builds import traced_server
from support.limited import Limited
from support.peer import Peer
from support.raw_client import ATOMIC, GUARDED, NATIVE, POSTGRES, RawClient, extended

SCHEMA = """
    create table parents(id integer primary key);
    create table children(n, parent references parents deferrable initially deferred);
    insert into parents values (1);
"""
ROW = "printf('%100d', n)"
INSERT = "insert into children select value, {parent} from generate_series(1, {count})"
RETURNING = f"{INSERT} returning {ROW}"
READ_BACK = f"select {ROW} from children"
# The start-up settings, and the request. Each inserts {count} rows, and returns as many.
REQUESTS = {
    "native": (NATIVE, lambda fill: m.query(fill(RETURNING))),
    "guarded": (GUARDED, lambda fill: extended(fill(RETURNING)) + m.SYNC),
    "postgres": (POSTGRES, lambda fill: m.query(fill(RETURNING))),
    "extended": (POSTGRES, lambda fill: extended(fill(RETURNING)) + m.SYNC),
    "copy": (POSTGRES, lambda fill: m.query(f"copy ({fill(RETURNING)}) to stdout")),
    "native copy": (NATIVE, lambda fill: m.query(f"copy ({fill(RETURNING)}) to stdout")),
    "atomic": (ATOMIC, lambda fill: m.query(f"{fill(RETURNING)}; delete from parents where 0")),
    "atomic read": (ATOMIC, lambda fill: m.query(f"{fill(INSERT)}; {READ_BACK}")),
    "atomic pipeline": (ATOMIC, lambda fill: extended(fill(INSERT)) + extended(READ_BACK) + m.SYNC),
}
COUNT = "select count(*) from children"
# One row, more than a buffer of the wire holds, and more than waits in memory.
every_size = pytest.mark.parametrize("count", [1, 2000, 20_000])


@pytest.fixture
def db(connect):
    db = connect()
    db.executescript(SCHEMA)
    return db


def send(instance, name, **values):
    settings, request = REQUESTS[name]
    with RawClient(instance.load_profile(), settings) as client:
        client.ask("pragma foreign_keys = on").check()
        reply = client.exchange(request(lambda sql: sql.format(**values)))
        assert len(client.ask("select 1").check().rows) == 1
    return reply


def numbers(reply):
    return [int(row.split()[-1]) for row in reply.rows]


@every_size
@pytest.mark.parametrize("name", REQUESTS)
def test_a_commit_that_fails_sends_no_row(server, db, name, count):
    reply = send(server, name, parent=2, count=count)
    assert (reply.error.sqlstate, len(reply.rows)) == ("23503", 0)
    assert db.execute(COUNT).fetchall() == [(0,)]


@every_size
@pytest.mark.parametrize("name", REQUESTS)
def test_a_commit_that_succeeds_sends_them_all_in_order(server, db, name, count):
    assert numbers(send(server, name, parent=1, count=count).check()) == list(range(1, count + 1))
    assert db.execute(COUNT).fetchall() == [(count,)]


@pytest.mark.parametrize(
    "sql",
    [
        f"update children set parent = 2 returning {ROW}",
        "delete from parents returning zeroblob(2000000)",
        f"with two as (select 2) update children set parent = (select * from two) returning {ROW}",
        "insert into parents values (1) on conflict do update set id = 2 returning zeroblob(99999)",
    ],
    ids=["update", "delete", "with", "upsert"],
)
@pytest.mark.parametrize("max_rows", [0, 1])
def test_every_kind_of_write_waits(server, db, sql, max_rows):
    db.execute(INSERT.format(parent=1, count=2000))
    with RawClient(server.load_profile(), NATIVE) as client:
        client.ask("pragma foreign_keys = on").check()
        reply = client.exchange(extended(sql, max_rows) + m.SYNC)
    assert (reply.error.sqlstate, len(reply.rows)) == ("23503", 0)


def test_a_call_of_the_clients_function_takes_no_row_with_it(server, db):
    sql = f"{INSERT.format(parent=2, count=2)} returning f(n), zeroblob(1e5)"
    with Peer(server.profile) as peer:
        peer.send(m.define_function("f", 1, 1, False, 0), m.query("pragma foreign_keys = on"))
        peer.until("Z")
        peer.send(extended(sql), m.SYNC, m.function_answer(1, b"\5"), m.function_answer(2, b"\5"))
        assert peer.until("Z").replace("S", "") == "uu12EZ"
        assert peer.errors[0].startswith("23503")


def test_an_atomic_request_that_fails_later_commits_nothing(server, db):
    """As in PostgreSQL, the error follows the replies of the statements before it."""
    with RawClient(server.load_profile(), ATOMIC) as client:
        reply = client.ask(f"{RETURNING.format(parent=1, count=2000)}; select * from missing")
    assert (reply.error.sqlstate, len(reply.rows)) == ("42P01", 2000)
    assert db.execute(COUNT).fetchall() == [(0,)]


def test_a_failed_commit_takes_no_earlier_statements_rows_with_it(server, db):
    good, bad = (RETURNING.format(parent=parent, count=2000) for parent in (1, 2))
    with RawClient(server.load_profile(), POSTGRES) as client:
        reply = client.ask(f"pragma foreign_keys = on; {good}; {bad}")
    assert (reply.error.sqlstate, len(reply.rows)) == ("23503", 2000)
    assert db.execute(COUNT).fetchall() == [(2000,)]


def test_inside_a_transaction_rows_come_before_the_commit(server, db):
    with RawClient(server.load_profile(), POSTGRES) as client:
        client.run("pragma foreign_keys = on; begin")
        assert len(client.run(RETURNING.format(parent=2, count=20_000))) == 20_000
        assert client.ask("commit").error.sqlstate == "23503"


def test_a_query_still_streams(server):
    with Peer(server.profile) as peer:
        peer.send(m.query("select zeroblob(1000) from generate_series(1, 1e15)"))
        assert peer.until("D") == "TD"


def test_a_client_that_has_one_row_cannot_undo_the_write(server, db):
    with Peer(server.profile) as peer:
        peer.send(m.query(f"{INSERT.format(parent=1, count=3000)} returning zeroblob(10000)"))
        assert peer.until("D") == "TD"
        assert db.execute(COUNT).fetchall() == [(3000,)]
        db.execute("insert into parents values (2)")  # The turn is free while the rest waits.


@pytest.mark.parametrize("name", ["native", "copy", "atomic read"])
def test_no_row_is_sent_if_the_counter_is_gone(native_instance, name):
    settings, request = REQUESTS[name]
    with RawClient(native_instance.load_profile(), settings) as client:
        client.ask(SCHEMA).check()
        native_instance.counter.unlink()
        reply = client.exchange(request(lambda sql: sql.format(parent=1, count=20_000)))
    assert isinstance(reply.error, sealite.CommitUnknownError)
    assert len(reply.rows) == 0


def test_a_large_result_needs_little_memory_and_commits_only_if_it_can_wait(tmp_path):
    large = f"{INSERT} returning printf('%10000d', n)"
    with Limited(tmp_path / "instance", build="asan") as instance:
        instance.limit(session_memory="8MiB", temp_space="100MiB")
        with RawClient(instance.load_profile(), ATOMIC) as client:
            client.run(SCHEMA)
            assert numbers(client.ask(large.format(parent=1, count=3000)).check()) == [
                *range(1, 3001)
            ]
            reply = client.ask(
                "delete from children; select zeroblob(1e5) from generate_series(1, 600)"
            )
            assert reply.error is not None
            assert (reply.error.sqlstate, len(reply.rows)) == ("53400", 0)
            assert client.run(COUNT) == [("3000",)]
        instance.await_metric("memory_bytes", 0)
        instance.await_metric("temp_bytes", 0)


def test_rows_that_wait_in_a_file_are_sealed(make_instance, tmp_path):
    """These rows come from no table, so SQLite itself needs no temporary file for them."""
    canary, log = "YellowCanary", tmp_path / "trace"
    instance = make_instance()
    instance.env["SEALITE_SERVER"] = traced_server(tmp_path / "server", log)
    instance.env["STRACE_OPTIONS"] = (
        f"-y -s{1 << 24} -etrace=write,pwrite64,writev,pwritev,pwritev2"
    )
    with instance.start(), RawClient(instance.load_profile(), ATOMIC) as client:
        rows = client.run(f"""create table t(x);
            select printf('%1000s', '{canary}') from generate_series(1, 2000)""")
    assert rows == [(canary.rjust(1000),)] * 2000
    written = log.read_text()
    assert ("sealite-spill" in written, canary in written) == (True, False)
