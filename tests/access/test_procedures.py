"""Stored procedures, and how little their caller learns."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import sealite
from sealite import _messages
from sealite._session import Session
from sealite.admin import Admin
from support.command import run_sealite
from support.network import message
from support.users import add_user, define, postgres_connection

SCHEMA = """
    create table accounts(holder text primary key, balance int check (balance >= 0), pin text);
    create table probes(who text, guess int);
    create table parents(id integer primary key);
    create table children(parent references parents deferrable initially deferred);
    insert into accounts values ('ann', 100, 'pin-4711'), ('ben', 0, 'pin-0815');
"""
PROCEDURES = (
    """pay(payee TEXT, amount INTEGER) AS
        select refuse('pay a positive amount') where :amount <= 0;
        update accounts set balance = balance + :amount where holder = :payee;
        update accounts set balance = balance - :amount where holder = caller();
        select balance from accounts where holder = caller()""",
    "probe(guess INTEGER) AS insert into probes values (caller(), :guess); select :guess > 50",
    "kinds(i INTEGER, r REAL, t TEXT, b BLOB, a ANY) AS select :i, :r, :t, :b, :a",
    "quoting() AS select json_extract('{}', pin) from accounts",
    "orphan() AS insert into children values (1) returning 'provisional'",
    "flood() AS insert into probes values ('flood', 0); "
    "select zeroblob(1000000) from generate_series(1, 99)",
    "spin() AS insert into probes values ('spin', 0); "
    "with recursive n as (select 1 union all select 1 from n) select count(*) from n",
)


@pytest.fixture(scope="module")
def ann(server):
    with contextlib.closing(server.connect()) as db:
        db.executescript(SCHEMA)
    define(server, *PROCEDURES)
    return add_user(server, "ann", "procedures")


@pytest.fixture(autouse=True)
def _as_at_first(server, ann):
    server.sql("update accounts set balance = 100 * (holder = 'ann')")
    server.sql("delete from probes")


def balances(server):
    return [balance for (balance,) in server.sql("select balance from accounts order by holder")]


def test_from_every_client(server, ann, connect, tmp_path):
    cursor = connect(ann).cursor()
    cursor.callproc("pay", ("ben", 1))
    assert (cursor.fetchall(), cursor.description[0][0]) == ([(99,)], "balance")
    assert cursor.execute("call PAY(:to, :sum)", {"to": "ben", "sum": 1}).fetchall() == [(98,)]

    with postgres_connection(ann) as postgres:
        for left, options in (97, {}), (96, {"prepare": True}), (95, {"binary": True}):
            assert postgres.execute("call pay(%s, %s)", ("ben", 1), **options).fetchall() == [
                (left,)
            ]
        postgres.cursor().executemany("call pay('ben', %s)", [(1,), (1,)])

    ann.save(profile := tmp_path / "ann.toml")
    sql = "call pay('ben', 1);"
    assert run_sealite("shell", "--profile", profile, input=sql).stdout == "92\n"
    assert run_sealite("exec", "--profile", profile, "--", "psql", "-XAtc", sql).stdout == "91\n"
    (script := tmp_path / "pay.sql").write_text("\\set sum 1\ncall pay('ben', :sum);")
    pgbench = ("pgbench", "-n", "-Mprepared", "-t1", "-f", script)
    assert run_sealite("exec", "--profile", profile, "--", *pgbench).returncode == 0
    assert balances(server) == [90, 10]


def test_all_or_nothing(server, ann, connect):
    db = connect(ann)
    with pytest.raises(sealite.IntegrityError):
        db.execute("call pay('ben', 101)")
    with pytest.raises(sealite.IntegrityError, match=r"^pay a positive amount$") as refusal:
        db.execute("call pay('ben', -5)")
    assert refusal.value.sqlstate == "P0001"
    with pytest.raises(sealite.DataError):
        db.execute("call flood()")
    assert (balances(server), server.sql("select * from probes")) == ([100, 0], [])


def test_concurrent_calls_queue(server, ann):
    def pay(_):
        with contextlib.closing(sealite.connect(ann)) as db:
            return [db.execute("call pay('ben', 1)").fetchone()[0] for _ in range(25)]

    with ThreadPoolExecutor(4) as pool:
        seen = [balance for balances in pool.map(pay, range(4)) for balance in balances]
    assert sorted(seen) == list(range(100))


@pytest.mark.parametrize("role", [("procedures",), ("read-only", "call:probe")], ids=lambda r: r[0])
@pytest.mark.parametrize("undo", [("begin", "rollback"), ("savepoint s", "rollback to s")], ids=str)
def test_a_call_cannot_be_taken_back(server, ann, connect, role, undo):
    db = connect(add_user(server, "eve", *role))
    db.execute(undo[0])
    assert db.execute("call probe(60)").fetchall() == [(1,)]
    assert server.sql("select * from probes") == [("eve", 60)]
    db.execute(undo[1])
    assert server.sql("select * from probes") == [("eve", 60)]


def test_nor_by_a_later_error_in_the_same_request(server, ann):
    with postgres_connection(ann, autocommit=True) as postgres, pytest.raises(psycopg.Error):
        postgres.execute("call probe(1); call missing()")
    assert server.sql("select * from probes") == [("ann", 1)]


def test_nor_by_asking_for_its_result_in_a_form_that_does_not_fit(server, ann):
    define(server, "mixed() AS insert into probes values (caller(), 1); values (1), ('no')")
    with (
        postgres_connection(ann, autocommit=True) as postgres,
        pytest.raises(psycopg.errors.DatatypeMismatch, match="mixed has committed"),
    ):
        postgres.execute("call mixed()", binary=True)
    assert server.sql("select * from probes") == [("ann", 1)]


def test_nor_by_a_description_that_is_out_of_date(server, ann):
    """Or the caller would learn, with no trace, whether the procedure refuses."""
    define(server, "guess() AS select 1 as old")
    with contextlib.closing(Session(ann, {})) as session:
        prepare = _messages.parse(b"s", "call guess()") + _messages.describe_statement(b"s")
        session.exchange(prepare + message(b"S")).check()
        define(server, "guess() AS select refuse('wrong'); select 1 as new")
        reply = session.exchange(_messages.bind(b"", b"s") + _messages.execute(b"") + message(b"S"))
    assert reply.error.sqlstate == "0A000"


def test_a_portal_that_calls_no_procedure_can_be_described(ann):
    with contextlib.closing(Session(ann, {})) as session:
        bound = _messages.parse(b"", "call missing()") + _messages.bind(b"", b"")
        session.exchange(bound + message(b"D", b"P\0") + message(b"S")).check()


def test_a_prepared_call_takes_the_types_of_a_new_definition(server, ann):
    with postgres_connection(ann, autocommit=True) as db:
        for column, expected in ("holder", "ann"), ("balance", 100):
            define(server, f"mine() AS select {column} as v from accounts where holder = caller()")
            assert db.execute("call mine()", prepare=True).fetchall() == [(expected,)]


def test_a_user_with_sql_cannot_redirect_a_procedure(server, ann, connect):
    db = connect(add_user(server, "eve", "read-only", "call:probe"))
    db.execute("create temp table probes(who, guess)")
    db.execute("call probe(1)")
    assert server.sql("select * from probes") == [("eve", 1)]
    db.execute("begin")
    db.execute("select * from accounts").fetchall()
    with pytest.raises(sealite.OperationalError, match="commits by itself"):
        db.execute("call probe(2)")


def test_a_writers_call_joins_their_transaction(server, ann, connect):
    db = connect(server.profile)
    db.execute("begin")
    db.execute("insert into accounts values ('owner', 5, '')")
    assert db.execute("call pay('ben', 2)").fetchall() == [(3,)]
    with pytest.raises(sealite.IntegrityError, match="balance >= 0"):
        db.execute("call pay('ben', 4)")
    assert db.execute("select balance from accounts where holder = 'ben'").fetchall() == [(2,)]
    db.execute("rollback")
    assert balances(server) == [100, 0]


def exchange(profile, *statements):
    """All that a native session is told, but for the key that cancels it."""
    session = Session(profile, {"sealite.native": 1})
    replies = [session.exchange(_messages.query(sql)) for sql in statements]
    session.close()
    session.state.cancel_key = b""
    return session.state, [(r.rows, r.columns, r.changes, str(r.error)) for r in replies]


def test_the_caller_learns_the_results_and_nothing_else(server, ann):
    statements = (
        "call probe(1)",
        "call pay('ben', 500)",
        "call quoting()",
        "call orphan()",
        "select * from accounts",
        "select * from no_such_table",
        "call probe((select count(*) from accounts))",
        "call probe((select count(*) from no_such_table))",
        "pragma table_info(accounts)",
        "explain call probe(1)",
    )
    state, replies = first = exchange(ann, *statements)
    assert not any(word in str(replies) for word in ("accounts", "balance", "pin", "provisional"))
    assert replies[4] == replies[5]
    assert replies[6] == replies[7]
    assert (state.position, state.total_changes, state.last_insert_rowid) == ("", 0, 0)

    server.sql("insert into probes select 'others', value from generate_series(1, 50)")
    assert exchange(ann, *statements) == first
    assert "pin-" in str(exchange(server.load_profile(), "call quoting()"))


def test_a_procedure_that_is_not_granted_looks_like_none(server, ann, connect):
    db = connect(add_user(server, "eve", "procedures", "call:probe"))
    messages = set()
    for name in "pay", "gay":
        with pytest.raises(sealite.DatabaseError) as refusal:
            db.execute(f"call {name}()")
        messages.add(str(refusal.value).replace(name, ""))
    assert len(messages) == 1


def test_arguments_take_their_parameters_types(ann, connect):
    db = connect(ann)
    call = "call kinds(?, ?, ?, ?, ?)"
    (row,) = db.execute(call, ("7", 2, 3, b"\0", "4")).fetchall()
    assert repr(row) == repr((7, 2.0, "3", b"\0", "4"))
    assert db.execute("call kinds(2.0, -.5, 'a;b', x'01', null)").fetchall() == [
        (2, -0.5, "a;b", b"\1", None)
    ]
    for index, wrong in (0, "seven"), (0, 1.5), (0, 1e30), (1, "x"), (2, b""), (3, "text"):
        with pytest.raises(sealite.OperationalError, match=f"argument {'irtb'[index]} of kinds"):
            db.execute(call, [wrong if at == index else None for at in range(5)])
    with pytest.raises(sealite.OperationalError, match="takes 5 arguments, not 1"):
        db.execute("call kinds(1)")


def test_a_call_can_be_cancelled(server, ann, connect):
    db = connect(ann)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(db.execute, "call spin()")
        while not running.done():
            db.interrupt()
        with pytest.raises(sealite.OperationalError, match="interrupted"):
            running.result()
    assert server.sql("select * from probes") == []


def test_owners_change_procedures_online(server, ann, connect, tmp_path):
    def procedure(*arguments, **options):
        result = run_sealite("procedure", *arguments, "--profile", server.profile, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    db = connect(ann)
    procedure("define", "-", input="version() AS select 1 as one")
    assert db.execute("call version()").fetchall() == [(1,)]
    with postgres_connection(ann, autocommit=True) as postgres:
        assert postgres.execute("call version()", prepare=True).fetchall() == [(1,)]
        file = tmp_path / "saved by notepad.sql"
        file.write_text("-- Second.\r\nversion() AS select 2, 3;\r\n", encoding="utf-16")
        procedure("define", file)
        assert postgres.execute("call version()", prepare=True).fetchall() == [(2, 3)]
    assert db.execute("call version()").fetchall() == [(2, 3)]
    assert "select 2, 3" in procedure("list")
    procedure("drop", "version")
    with pytest.raises(sealite.DatabaseError, match="no procedure"):
        db.execute("call version()")


@pytest.mark.parametrize(
    ("definition", "cause"),
    [
        ("p AS select 1", "a procedure is"),
        ("p(a) AS select 1", "a procedure is"),
        ("p(a DATE) AS select 1", "INTEGER, REAL"),
        ("p(a ANY, A ANY) AS select 1", "distinct"),
        ("p() AS -- nothing", "at least one"),
        ("p() AS select 1; commit", "statement 2 is not"),
        ("p() AS pragma user_version", "statement 1 is not"),
        ("p() AS select 1; select * from nowhere", "statement 2: no such table"),
        ("p(a ANY) AS select :b", "declared"),
        ("p(a ANY) AS select ?", "declared"),
        ("p() AS " + "select 1;" * 129, "at most 128"),
    ],
    ids=lambda text: text[:40],
)
def test_a_mistaken_definition_is_named(server, ann, definition, cause):
    with Admin(server.profile) as admin:
        with pytest.raises(sealite.OperationalError, match=cause):
            admin.define_procedure(definition)
        assert not any(text.startswith(("p(", "p ")) for text in admin.procedures())


def test_no_result_leaves_before_its_commit_is_anchored(native_instance):
    native_instance.sql("create table probes(a)")
    define(native_instance, "probe() AS insert into probes values (1) returning 'answer'")
    session = Session(add_user(native_instance, "eve", "procedures"), {"sealite.native": 1})
    native_instance.counter.unlink()
    reply = session.exchange(_messages.query("call probe()"))
    session.close()
    assert isinstance(reply.error, sealite.CommitUnknownError)
    assert reply.rows == []
