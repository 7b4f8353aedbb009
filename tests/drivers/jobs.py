"""The jobs that each driver runs on Sealite and on PostgreSQL. Their SQL is common to both.

Every step must give the same answer on both, and succeed, unless it says otherwise.
"""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID


@dataclass(frozen=True)
class Step:
    op: str
    request: dict = field(default_factory=dict)
    repeats: bool = False
    fails: str | None = None
    """The SQLSTATE that both give."""
    gives: list | None = None
    """The rows that both give."""
    sealite: object = None
    """What Sealite gives where it differs on purpose: rows, or the SQLSTATE of its refusal."""
    may_refuse: str = ""
    """The SQLSTATEs that Sealite may give instead of the answer."""
    may_give: list | None = None
    """The answer as text, which lib/pq gets for a column whose type cannot be told beforehand."""
    outdated: bool = False
    """Its columns have changed, so a driver that has prepared it may get 0A000 once from each."""


@dataclass(frozen=True)
class Job:
    schema: str
    steps: list[Step]
    zone: str = "UTC"
    """The application's own time zone."""
    stored: dict[str, list] = field(default_factory=dict)
    """Queries in native mode, and the rows that they give afterwards."""


def query(sql, *values, **expected):
    return Step("query", {"sql": sql, "values": values}, repeats=True, **expected)


def execute(sql, *values, **expected):
    return Step("execute", {"sql": sql, "values": values}, **expected)


def returning(sql, *values, **expected):
    return Step("query", {"sql": sql, "values": values}, **expected)


def batch(sql, rows, **expected):
    return Step("batch", {"sql": sql, "batch": rows}, **expected)


def cursor(size, sql, *values, **expected):
    return Step("cursor", {"sql": sql, "values": values, "size": size}, **expected)


def pool(sql, *values, **expected):
    return Step("pool", {"sql": sql, "values": values, "size": 5}, **expected)


BEGIN, COMMIT, ROLLBACK = Step("begin"), Step("commit"), Step("rollback")

BILLS = """
    create table bill(
        id bigint primary key, customer text not null, cents bigint check (cents >= 0),
        paid boolean, rate double precision, due date);
    insert into bill values
        (1, 'ann', 12345000, true, 0.5, '2024-01-31'), (2, 'ann', 678, false, 2, '2024-02-29'),
        (3, '007', 5, false, null, null), (4, 'é', null, null, 1.25, '2023-12-01')"""
NEW_BILL = "insert into bill(id, customer, cents) values ($1, $2, $3)"
IDS = "select id from bill order by id"

EAST = timezone(timedelta(hours=5, minutes=30))
MOMENT = datetime(2024, 1, 2, 3, 4, 5)
# Each declared type's values, in order, and what SQLite must hold the first as.
TYPES = {
    "boolean": ([False, True], "0"),
    "bigint": ([-(2**63), 0, 2**31, 2**53 + 1, 2**63 - 1], str(-(2**63))),
    "double precision": ([-2.5, 0.1 + 0.2, 3.0, 1e300], "-2.5"),
    "numeric(12, 2)": ([Decimal("-0.25"), Decimal(7), Decimal("1234567890.12")], "-0.25"),
    "text": (["", "007", "1e3", "\\x00", "it's $1 ?", "true", "é😀"], "''"),
    "bytea": ([b"", b"\0\xff", b"\\x00", b"text"], "X''"),
    "uuid": ([UUID(int=1), UUID(int=2**127)], f"'{UUID(int=1)}'"),
    "date": ([date(1999, 12, 31), date(2024, 2, 29)], "'1999-12-31'"),
    "time": ([time(3, 4, 5), time(23, 59, 59, 123456)], "'03:04:05'"),
    "timestamp": ([MOMENT, MOMENT.replace(microsecond=125000)], "'2024-01-02 03:04:05'"),
    "timestamptz": (
        [MOMENT.replace(tzinfo=EAST), MOMENT.replace(microsecond=125000, tzinfo=UTC)],
        "'2024-01-01 21:34:05+00:00'",
    ),
}


def round_trip(declared, zone="UTC"):
    values, stored = TYPES[declared]
    rows = list(enumerate([*values, None] * 3))
    return Job(
        f"create table t(id bigint primary key, x {declared})",
        [
            *(execute("insert into t values ($1, $2)", *row) for row in rows),
            query("select id, x from t order by id"),
            query("select x from t where x = $1", values[0]),
            query("select count(*) from t where x = $1", values[-1], gives=[(3,)]),
            query("select count(*) from t where $1 < x", values[0], gives=[(3 * len(values) - 3,)]),
            query("select count(*) from t where x in ($1, $2)", *values[:2], gives=[(6,)]),
            returning("update t set x = $1 where id = $2 returning x", values[0], 1),
        ],
        zone,
        {"select distinct quote(x) from t where id < 2": [(stored,)]},
    )


JOBS = {
    **{declared.split("(")[0]: round_trip(declared) for declared in TYPES},
    **{
        f"{declared} away from UTC": round_trip(declared, "Asia/Kolkata")
        for declared in ("date", "timestamp", "timestamptz")
    },
    "json": Job(
        "create table t(id bigint, x json)",
        [
            execute("insert into t values (1, $1), (2, $2)", {"a": [1, "é"]}, None),
            query("select x from t order by id"),
        ],
        stored={"select x ->> '$.a[1]' from t where id = 1": [("é",)]},
    ),
    "a sum keeps its type": Job(
        BILLS, [query("select sum(cents) from bill where cents > $1", 5, gives=[(12345678,)])]
    ),
    "true is true": Job(
        BILLS,
        [
            execute("insert into bill(id, customer, paid) values ($1, $2, $3)", 5, "bo", True),
            execute("update bill set paid = $1 where id = $2", False, 1),
            query("select id from bill where paid = true", gives=[(5,)]),
            query("select id from bill where paid", gives=[(5,)]),
            query("select id from bill where paid = $1 order by id", False),
        ],
    ),
    "numbers beside expressions": Job(
        BILLS,
        [
            query(
                "select customer from bill group by customer having count(*) > $1",
                1,
                gives=[("ann",)],
            ),
            query("select id from bill where cents + 1 > $1 order by id", 600),
            query("select id from bill where length(customer) = $1", 1, gives=[(4,)]),
            query("select id from bill where rate * 2 between $1 and $2 order by id", 0.5, 2.5),
            query("select id from bill where coalesce(cents, 0) < $1 order by id", 6),
            query("select id from bill where cents > (select max(cents) - $1 from bill)", 1),
            query("select id from bill order by id limit $1 offset $2", 2, 1),
            query("select cents * $2 + $1 from bill where id = 3", 1, 2, gives=[(11,)]),
            query("select cast($1 as bigint) + 1", 41, gives=[(42,)]),
        ],
    ),
    "expressions as results": Job(
        BILLS,
        [
            query("select count(*), min(cents), max(rate), sum(rate), max(customer) from bill"),
            query("select avg(cents) from bill where id < $1", 3, gives=[(6172839,)]),
            query("select sum(cents), max(rate) from bill where id > $1", 99),
            query("select cents / 2, rate + 1, upper(customer) || 'x' from bill where id = 2"),
            query("select case when paid then cents else 0 end from bill order by id"),
            query("select n from (select count(*) as n from bill group by customer) s order by n"),
            query("select row_number() over (order by id), 1.5, 'a' from bill order by id"),
            query("select max(due), count(*) > 1 from bill where id > $1", 0),
        ],
    ),
    "types that cannot be told": Job(
        f"{BILLS}; create view doubled as select id, cents * 2 as twice from bill",
        [
            query(
                "select id from doubled where twice > $1 and id > 1", 100, may_refuse="42P18 driver"
            ),
            query(
                "select twice from doubled where id = $1", 3, may_refuse="42804", may_give=[("10",)]
            ),
            query("select id from doubled where twice > cast($1 as bigint) order by id", 100),
            query("select cast(twice as bigint) from doubled where id = $1", 3, gives=[(10,)]),
            execute("drop view doubled"),
        ],
    ),
    "a change of schema under a prepared statement": Job(
        BILLS,
        [
            query("select * from bill where id = $1", 2),
            execute("alter table bill add column note text default 'new'"),
            query("select * from bill where id = $1", 2, outdated=True),
        ],
    ),
    "text that looks like a number": Job(
        BILLS,
        [
            query("select id from bill where customer = $1", "007", gives=[(3,)]),
            query("select id from bill where customer = $1", "7", gives=[]),
            query("select id from bill where lower(customer) = $1", "007", gives=[(3,)]),
            query("select id from bill where customer like $1", "0%", gives=[(3,)]),
        ],
    ),
    "blobs stay blobs": Job(
        "create table t(id bigint primary key, x bytea)",
        [
            execute("insert into t select 1, $1", b"text"),
            execute(
                "insert into t values (1, $1) on conflict (id) do update set x = $2", b"a", b"b"
            ),
            execute("update t set x = coalesce($1, x)", b"more"),
            query("select length(x), x from t", gives=[(4, b"more")]),
        ],
        stored={"select typeof(x) from t": [("blob",)]},
    ),
    "SQLite's functions read a timestamp": Job(
        "create table t(x timestamp, y timestamptz)",
        [execute("insert into t values ($1, $2)", MOMENT, MOMENT.replace(tzinfo=UTC))],
        stored={"select date(x), datetime(y) from t": [("2024-01-02", "2024-01-02 03:04:05")]},
    ),
    "timestamps as programs write them": Job(
        """create table t(id bigint, x timestamp, y timestamptz);
        insert into t values
            (1, '2024-01-02 03:04:05.1234567', '2024-01-02 03:04:05.123456789+00:00'),
            (2, '2024-01-02 03:04:05.123 +00:00', '2024-01-02 03:04:05.123 +05:30'),
            (3, '2024-01-02T03:04:05.0000015Z', '2024-01-02T03:04:05.0000025-0800')""",
        [query("select x, y from t order by id")],
    ),
    "transactions and savepoints": Job(
        BILLS,
        [
            *[BEGIN, execute(NEW_BILL, 5, "a", 1), query(IDS), ROLLBACK, query(IDS)],
            *[BEGIN, execute(NEW_BILL, 6, "a", 1), execute("savepoint s")],
            execute(NEW_BILL, 7, "a", 1),
            execute(NEW_BILL, 7, "a", 1, fails="23505"),
            returning(IDS, fails="25P02"),
            *[execute("rollback to savepoint s"), execute(NEW_BILL, 8, "a", 1), COMMIT],
            query("select id from bill where id > 4 order by id", gives=[(6,), (8,)]),
        ],
    ),
    "errors": Job(
        BILLS,
        [
            execute(NEW_BILL, 1, "a", 1, fails="23505"),
            execute(NEW_BILL, 5, None, 1, fails="23502"),
            execute(NEW_BILL, 5, "a", -1, fails="23514"),
            returning("select * from absent where id = $1", 1, fails="42P01"),
            returning("select absent from bill", fails="42703"),
            returning("select absent(id) from bill", fails="42883"),
            execute("selekt 1", fails="42601"),
            execute("create table bill(x text)", fails="42P07"),
            query(IDS),
        ],
    ),
    "batches": Job(
        BILLS,
        [
            batch(NEW_BILL, [(n, f"{n:03}", n if n % 3 else None) for n in range(10, 40)]),
            *[BEGIN, batch(NEW_BILL, [(50, "a", 1), (1, "a", 1)], fails="23505"), ROLLBACK],
            execute("delete from bill where id >= $1", 35),
            query("select count(*), sum(cents) from bill"),
        ],
    ),
    "a batch that fails outside a transaction": Job(
        BILLS,
        [batch(NEW_BILL, [(50, "a", 1), (51, "a", 1), (1, "a", 1)], fails="23505"), query(IDS)],
    ),
    "booleans with no parameters": Job(
        BILLS,
        [
            query("select exists(select 1 from bill where id = 7), count(*) > 0 from bill"),
            query("select id, cents > 5, not paid, cents - cents from bill order by id"),
            returning("update bill set cents = 0 where id = 3 returning cents > 0"),
        ],
    ),
    "cursors": Job(
        BILLS,
        [
            BEGIN,
            *(
                cursor(size, "select id, cents * 2, paid from bill where id > $1 order by id", 0)
                for size in (1, 2, 3, 4, 5, 1, 2)
            ),
            COMMIT,
        ],
    ),
    "pools": Job(BILLS, [pool("select sum(cents) from bill where cents > $1", 5)]),
    "variables": Job(
        BILLS,
        [
            execute("set application_name = 'it''s me'"),
            query("show application_name", gives=[("it's me",)]),
            *[BEGIN, execute("set local application_name = 'brief'")],
            *[query("show application_name"), COMMIT, query("show application_name")],
            execute("set time zone 'UTC'"),
            query("show timezone", gives=[("UTC",)]),
            execute("set default_transaction_read_only = on"),
            execute(NEW_BILL, 5, "a", 1, fails="25006"),
            execute("reset all"),
            execute(NEW_BILL, 5, "a", 1),
            query("show transaction isolation level", sealite=[("serializable",)]),
            query("select current_schema()", sealite=[("main",)]),
            execute("set search_path = elsewhere", sealite="0A000"),
            execute("set time zone 'Asia/Tokyo'", sealite="0A000"),
        ],
    ),
}
