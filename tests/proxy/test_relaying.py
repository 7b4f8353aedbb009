"""What passes through the proxy while nothing goes wrong."""

import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from sealite import _messages
from support.command import PATIENCE_S, environment, wait_until
from support.limited import FOREVER
from support.memory import MIB, memory
from support.proxy import Proxy
from support.site import ROWS
from support.users import add_user


def run(proxy, *command, **options):
    env = environment(proxy.environment)
    return subprocess.run(command, env=env, capture_output=True, text=True, check=True, **options)


def test_statements_transactions_and_errors(proxy):
    with proxy.connect() as db:
        assert db.execute("select id, value from t where id > %s", [0]).fetchall() == ROWS
        with db.transaction(force_rollback=True):
            db.execute("delete from t")
        with pytest.raises(psycopg.errors.UniqueViolation):
            db.execute("insert into t values (1, 'a secret')")
        assert db.execute("select count(*) from t").fetchone() == (2,)
    assert "secret" not in proxy.log
    assert "insert" not in proxy.log


@pytest.mark.parametrize("before", ["select 1", "pragma query_only = on", "begin"])
def test_a_goodbye_ends_the_connection_without_an_error(proxy, before):
    """asyncpg waits for the end, and node-postgres throws whatever comes before it."""
    with (
        proxy.connect() as db,
        socket.fromfd(db.fileno(), socket.AF_INET, socket.SOCK_STREAM) as raw,
    ):
        db.execute(before)
        raw.settimeout(PATIENCE_S)
        raw.sendall(_messages.TERMINATE)
        assert raw.recv(1) == b""


def test_psql_is_known_by_its_application_name(proxy):
    script = """create table a(x); create table b(x);
        create trigger copies after insert on a begin insert into b values (new.x); end;
        insert into a values (7); select x from b;"""
    assert run(proxy, "psql", "-XAtq", "--set=ON_ERROR_STOP=1", input=script).stdout == "7\n"


@pytest.mark.parametrize(("options", "rows"), [("", 0), ("-c sealite.atomic_requests=0", 1)])
def test_a_request_is_one_transaction_unless_the_client_declines(proxy, options, rows):
    with proxy.connect(options=options) as db:
        db.execute("create temp table once(x unique)")
        with pytest.raises(psycopg.errors.UniqueViolation):
            db.execute("insert into once values (1); insert into once values (1)")
        assert db.execute("select count(*) from once").fetchone() == (rows,)


def test_libpq_s_programs_get_the_same_truths_as_without_the_proxy(proxy):
    assert (
        run(proxy, "env", "PGCLIENTENCODING=UTF8", "psql", "-XAtc", "select 1 = 1").stdout == "1\n"
    )
    assert proxy.sql("select 1 = 1")[0][0] is not True


def test_sysbench(proxy):
    address = [f"--pgsql-port={proxy.port}", f"--pgsql-password={proxy.password}"]
    command = ["sysbench", "oltp_read_write", "--db-driver=pgsql", "--pgsql-host=127.0.0.1"]
    run(proxy, *command, *address, "--table-size=300", "prepare")
    run(proxy, *command, *address, "--table-size=300", "--events=40", "--threads=4", "run")
    assert proxy.sql("select count(distinct id) from sbtest1") == [(300,)]


def test_options_reach_the_server(proxy):
    with proxy.connect(options="-c sealite.atomic_requests=1") as db:
        with pytest.raises(psycopg.errors.UniqueViolation):
            db.execute("insert into t values (3, 'x'); insert into t values (1, 'x')")
        assert db.execute("select count(*) from t").fetchone() == (2,)
    with pytest.raises(psycopg.OperationalError, match="unknown or malformed"):
        proxy.connect(options="-c sealite.mistake=1")


def test_a_client_cannot_switch_off_the_position(proxy):
    with proxy.connect(options="-c sealite.report_position=0") as db:
        assert db.info.parameter_status("sealite.position")
    with pytest.raises(psycopg.OperationalError, match="keeps the position itself"):
        proxy.connect(options=f"-c sealite.position=0:{'0' * 32}:0")


def test_a_client_cannot_switch_off_fresh_reads(site, proxy, change_profile):
    change_profile(fresh_reads=True)
    counter = site.machine.counter
    with proxy.connect(options="-c sealite.fresh_reads=0") as db:
        saved = counter.read_bytes()
        counter.write_bytes(bytes(len(saved)))
        try:
            with pytest.raises(psycopg.Error, match="counter"):
                db.execute("select * from t")
        finally:
            counter.write_bytes(saved)
            site.machine.start(site.build)


def test_cancelling(proxy):
    with proxy.connect() as db, proxy.connect() as other, ThreadPoolExecutor() as pool:
        assert db.info.backend_pid != other.info.backend_pid
        running = pool.submit(db.execute, FOREVER)
        wait_until(lambda: db.cancel_safe() or running.done(), "the cancellation")
        assert isinstance(running.exception(), psycopg.errors.QueryCanceled)
        assert db.execute("select 1").fetchone() == other.execute("select 1").fetchone() == (1,)


def test_a_wrong_cancel_key_cancels_nothing(proxy):
    with proxy.connect() as db:
        db.execute("create table loaded(x)")
        with db.cursor().copy("copy loaded from stdin") as copy:
            with socket.create_connection(("127.0.0.1", proxy.port), PATIENCE_S) as guess:
                guess.sendall(_messages.cancel(db.info.backend_pid.to_bytes(4) + bytes(4)))
                assert guess.recv(1) == b""
            copy.write_row([1])
        assert db.execute("select count(*) from loaded").fetchone() == (1,)


def test_a_client_that_leaves_gives_up_its_transaction(proxy):
    with proxy.connect() as db:
        db.execute("begin; delete from t")
        db.pgconn.send_query(FOREVER.encode())
    assert proxy.sql("update t set value = value returning id") == [(1,), (2,)]


def test_memory_does_not_grow_with_what_passes(proxy):
    """Python is slower than the server and than the proxy, so both would run ahead of it."""
    rows, line = 1200, b"x" * 50_000 + b"\n"
    many = f"select printf('%.50000c', 'x') from generate_series(1, {rows})"
    with proxy.connect() as db:
        db.execute("create table large(x); create view sink as select 1 as x")
        db.execute("create trigger drops instead of insert on sink begin select 1; end")
        before = memory(proxy.process.pid, "VmHWM")
        with db.cursor().copy(f"copy ({many}) to stdout") as copy:
            assert sum(bytes(piece) == line for piece in copy) == rows
        with db.cursor().copy("copy sink from stdin") as copy:
            for _ in range(rows):
                copy.write(line)
        assert sum(row == (line[:-1].decode(),) for row in db.cursor().stream(many)) == rows
        blob = bytes(range(256)) * (40 * MIB // 256)
        assert db.execute("select %b", [blob], binary=True).fetchone()[0] == blob
    assert memory(proxy.process.pid, "VmHWM") - before < 10 * MIB


def test_a_client_that_does_not_read_holds_up_nobody(proxy):
    before = memory(proxy.process.pid, "VmHWM")
    with proxy.connect() as stalled, proxy.connect() as db:
        stalled.pgconn.send_query(b"select zeroblob(50000) from generate_series(1, 1e9)")
        for number in range(2000):
            assert db.execute(f"select {number}").fetchone() == (number,)
    assert memory(proxy.process.pid, "VmHWM") - before < 10 * MIB


def test_a_long_pipeline_flows_both_ways_at_once(proxy):
    texts = [f"{number:020000}" for number in range(500)]
    with proxy.connect() as db, db.pipeline():
        cursors = [db.execute("select cast(%s as text)", [text]) for text in texts]
        assert [cursor.fetchone()[0] for cursor in cursors] == texts


def test_limits_and_an_oblivious_server(make_instance):
    instance = make_instance().start("--oblivious", "--limit=user_connections=2")
    instance.sql("create table t(x)")
    profile = instance.directory / "writer.toml"
    add_user(instance, "writer", "read-write").save(profile)
    with Proxy(profile).start() as proxy, proxy.connect() as one, proxy.connect() as other:
        with pytest.raises(psycopg.OperationalError, match="limit user_connections=2"):
            proxy.connect()
        with ThreadPoolExecutor() as pool, one.transaction():
            one.execute("insert into t values (1)")
            waiting = pool.submit(other.execute, "select count(*) from t")
            assert one.execute("select x from t").fetchall() == [(1,)]
            one.execute("commit")
        assert waiting.result().fetchone() == (1,)
        assert other.info.parameter_status("sealite.padding") is not None
        seen = other.info.parameter_status("sealite.position")
    assert profile.with_name("writer.toml.position").read_text().split()[1] == seen
