"""What is stored and compared when a driver leaves a parameter's type to the server."""

import asyncio
import contextlib
import ssl
from datetime import date, datetime
from decimal import Decimal
from uuid import UUID

import asyncpg
import pytest

from sealite._libpq import pinned
from sealite._messages import describe_portal, execute
from support.users import define
from support.wire_client import WireClient, bind, parse

KEY = "0a0b0c0d-0000-4000-8000-00000000000f"


@pytest.fixture(scope="module")
def client(server):
    with contextlib.closing(WireClient(server.load_profile())) as opened:
        yield opened


@pytest.fixture
def bills(db):
    db.executescript(
        """create table bill(id integer primary key, who text, cents int, price numeric, paid bool,
                             due date, note);
           insert into bill values (1, '007', 5, 0.1, 1, '2024-01-02', '5'),
                                   (2, '007', 7, 0.2, 0, '2024-03-04', 5)"""
    )


@pytest.fixture
def with_asyncpg(server):
    """Runs a coroutine function on a new connection."""

    async def run(job, **options):
        with pinned(server.load_profile()) as pin:
            settings = pin.environment
            context = ssl.create_default_context(cafile=settings["PGSSLROOTCERT"])
            context.check_hostname = False
            context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
            context.load_cert_chain(settings["PGSSLCERT"], settings["PGSSLKEY"])
            connection = await asyncpg.connect(
                host=settings["PGHOST"], port=settings["PGPORT"], user="u", ssl=context, **options
            )
            try:
                return await job(connection)
            finally:
                await connection.close()

    return lambda job, **options: asyncio.run(run(job, **options))


STORED = [
    ("boolean", "true", 1),
    ("boolean", "f", 0),
    ("boolean", "maybe", "maybe"),
    ("int", "true", 1),
    ("int", "1.5", 1.5),
    ("int", "n/a", "n/a"),
    ("numeric", "0xdeadbeef", "0xdeadbeef"),
    ("real", "-Infinity", float("-inf")),
    ("text", "007", "007"),
    ("text", "true", "true"),
    ("text", "2024-01-02 03:04:05+00", "2024-01-02 03:04:05+00"),
    ("text", b"bytes", "bytes"),
    ("blob", b"\xff\0", b"\xff\0"),
    ("blob", b"plain", b"plain"),
    ("blob", "\\x00ff", b"\0\xff"),
    ("blob", "plain", b"plain"),
    ("", b"plain", b"plain"),
    ("", "007", "007"),
    ("", "2024-01-02", "2024-01-02"),
    ("money", "1.5", 1.5),
    ("date", "2024-01-02T00:00:00.000+02:00", "2024-01-02"),
    ("timestamp", "2024-01-02T03:04:05.120+02:00", "2024-01-02 03:04:05.120000"),
    ("timestamp", "soon", "soon"),
    ("timestamptz", "2024-01-02 03:04:05+02", "2024-01-02 01:04:05+00:00"),
    ("uuid", KEY.upper().replace("-", ""), KEY),
    ("json", '{"a": 1}', '{"a": 1}'),
]


def test_a_value_is_stored_and_found_as_its_columns_type(client, db):
    columns = ", ".join(f"c{n} {declared}" for n, (declared, _, _) in enumerate(STORED))
    db.execute(f"create table t({columns})")
    sent = [value for _, value, _ in STORED]
    places = ", ".join(f"${n + 1}" for n in range(len(sent)))
    client.untyped(f"insert into t values ({places})", *sent).check()
    stored = db.execute("select * from t").fetchone()
    assert [(type(x), x) for x in stored] == [(type(x), x) for _, _, x in STORED]
    found = ", ".join(f"c{n} = ${n + 1}" for n in range(len(sent)))
    assert client.untyped(f"select {found} from t", *sent).rows == [(b"t",) * len(sent)]


@pytest.mark.usefixtures("bills")
@pytest.mark.parametrize("style", ["untyped", "described"])
def test_expressions_compare_as_numbers(client, style):
    run = getattr(client, style)
    assert run("select who from bill group by 1 having count(*) > $1", "1").rows == [(b"007",)]
    assert run("select sum(price) = $1 from bill", "0.30000000000000004").rows == [(b"t",)]
    assert run("select id from bill where $1 is null or paid = $1", "false").rows == [(b"2",)]
    assert run("select count(*) from bill where id = $1 or who = $1", "007").rows == [(b"2",)]
    assert run("select $1", "5").rows == [(b"5",)]


@pytest.mark.usefixtures("bills")
@pytest.mark.parametrize("style", ["untyped", "described"])
def test_a_guess_that_could_change_the_answer_is_refused(client, db, style):
    run = getattr(client, style)
    for sql in ("select id from bill where note = $1", "update bill set note = $1"):
        for value in ("5", "-0.5", "true", "a\0b"):
            error = run(sql, value).error
            assert (error["C"], "CAST($1 AS" in error["M"]) == ("42P18", True)
    assert db.execute("select note from bill").fetchall() == [("5",), (5,)]
    assert run("select id from bill where note = cast($1 as text)", "5").rows[0] == (b"1",)
    assert run("select id from bill where +note = +cast($1 as int)", "5").rows == [(b"2",)]
    assert run("select id from bill where due = cast($1 as date)", "2024-01-02").sqlstate == "42846"


@pytest.mark.usefixtures("bills")
def test_pgx_s_strings_stay_strings_but_its_bytes_do_not_pass_for_them(client):
    assert client.describe("select id from bill where note = $1").parameters == "text"
    assert client.send(bind(["5"], formats=[0]), execute(b"")).rows == [(b"1",)]
    assert client.send(bind([b"\xff"], formats=[0]), execute(b"")).sqlstate == "42P18"


def test_pgjdbc_s_strings_and_dates(client, db):
    db.execute("create table t(paid bool, at timestamp, in_text text, loose, note)")
    types = "varchar unspecified unspecified unspecified varchar"
    moment = "2024-01-02 03:04:05+00"
    values = ["true", moment, moment, "2024-01-02 +01", "5"]
    insert = parse("insert into t values ($1, $2, $3, $4, $5)", types=types)
    client.send(insert, bind(values), describe_portal(b""), execute(b"")).check()
    stored = db.execute("select paid, date(at), date(in_text), date(loose), note from t")
    assert stored.fetchall() == [(1, *["2024-01-02"] * 3, "5")]


@pytest.mark.usefixtures("bills")
def test_psycopg_s_strings_stay_strings_where_nothing_asks_for_more(postgres):
    for _ in range(8):  # It prepares the statement after five.
        assert postgres.execute("select id from bill where note = %s", ["5"]).fetchall() == [(1,)]
    assert postgres.execute("select id from bill where paid = %s", ["f"]).fetchall() == [(2,)]
    assert postgres.execute("select count(*) > %s from bill", ["1"]).fetchall() == [(1,)]
    moment = "2024-01-02 03:04:05+00"
    assert postgres.execute("select %s", [moment]).fetchall() == [(moment,)]


def test_psycopg_s_strings_are_numbers_where_sqlite_has_no_affinity(postgres):
    postgres.execute(
        """create table t(id integer primary key, n int); create view v as select n from t;
           create trigger small instead of insert on v when new.n < 10
           begin insert into t values (1, new.n); end"""
    )
    postgres.execute("insert into v values (%s)", ["5"])
    upsert = "insert into t values (1, 7) on conflict do update set n = n + 1 where excluded.n > %s"
    postgres.execute(upsert, ["6"])
    assert postgres.execute("select n from v").fetchall() == [(6,)]
    postgres.execute("drop view v")


SPELLINGS = {
    "timestamp": "2024-01-02T03:04:05+02:00",
    "datetime": "2024-01-02",
    "timestamptz": "2024-01-02 03:04:05+02",
    "date": "2024-01-02 10:00",
    "time": "03:04",
    "uuid": KEY.upper(),
    "blob": "plain",
    "numeric": "1.10",
    "real": "Infinity",
}


def test_libpq_s_programs_store_and_find_their_own_spellings(postgres, db):
    """The first row is as any earlier version stored it."""
    values = list(SPELLINGS.values())
    places = ", ".join(f"${n + 1}" for n in range(len(values)))
    db.execute(f"create table t({', '.join(f'of_{name} {name}' for name in SPELLINGS)})")
    db.execute(f"insert into t values ({places.replace('$', '?')})", values)
    search = (
        f"select count(*) from t where ({', '.join(f'of_{n}' for n in SPELLINGS)}) = ({places})"
    )
    encoded = [value.encode() for value in values]
    timestamp_given = [1114] + [0] * (len(values) - 1)
    for count, types in enumerate([None, [0] * len(values), timestamp_given], 2):
        postgres.pgconn.exec_params(f"insert into t values ({places})".encode(), encoded, types)
        found = postgres.pgconn.exec_params(search.encode(), encoded, types)
        assert int(found.get_value(0, 0)) == count
    postgres.execute("update t set of_blob = %s", ["\\x00ff"])
    assert db.execute("select distinct of_blob from t").fetchall() == [(b"\0\xff",)]


@pytest.mark.usefixtures("bills")
@pytest.mark.parametrize("cache", [100, 0])
def test_asyncpg(with_asyncpg, db, cache):
    db.execute("create table t(paid bool, data blob, at timestamp, key uuid, price numeric, note)")
    row = (True, b"\0\xff", datetime(2024, 1, 2, 3, 4, 5), UUID(KEY), Decimal("1.25"), "5")

    async def job(connection):
        await connection.execute("insert into t values ($1, $2, $3, $4, $5, $6)", *row)
        assert tuple(await connection.fetchrow("select * from t where key = $1", row[3])) == row
        sql = "select sum(cents), avg(cents), max(due), sum(price) > $2 from bill where cents > $1"
        for _ in range(2):
            found = await connection.fetchrow(sql, 1, 0.1)
            assert tuple(found) == (12, 6.0, date(2024, 3, 4), True)
        assert await connection.fetchval("select id from bill where note = $1", "5") == 1
        with pytest.raises(asyncpg.DatatypeMismatchError, match="CAST it AS INTEGER"):
            await connection.fetchval("select note from bill where id = 2")
        assert await connection.fetchval("pragma user_version") == "0"

    with_asyncpg(job, statement_cache_size=cache)


def test_asyncpg_prepares_again_after_a_change_of_type(with_asyncpg, db):
    db.execute("create table t(x int)")

    async def job(connection):
        assert await connection.fetchval("select max(x) from t") is None
        db.executescript("drop table t; create table t(x text); insert into t values ('12345678')")
        assert await connection.fetchval("select max(x) from t") == "12345678"

    with_asyncpg(job)


def test_a_procedures_arguments(server, client, with_asyncpg):
    define(server, "echo(n INTEGER, data BLOB, word TEXT) AS select :n + 1, :data, :word")
    call = "call echo($1, $2, $3)"
    expected = [(b"6", b"\\xff", b"007")]
    assert client.untyped(call, "5", b"\xff", "007").rows == expected
    assert client.described(call, "5", "\\xff", "007").rows == expected
    found = with_asyncpg(lambda connection: connection.fetchrow(call, 5, b"\xff", "007"))
    assert tuple(found) == (6, b"\xff", "007")
