"""create_function and its kin. CPython's own tests of them run in test_cpython_suite.py."""

import contextlib
import datetime
import gc
import re
import sqlite3
import weakref

import peewee
import pytest

import sealite
from sealite._replies import Decoder
from sealite._session import Session

NUMBERS = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 300)"


class Total:
    def __init__(self):
        self.total = 0

    def step(self, value):
        self.total += 600 // value

    def inverse(self, value):
        self.total -= 600 // value

    def value(self):
        return self.total

    finalize = value


def equip(db):
    db.create_function("echo", -1, lambda *values: values[-1] if values else "nothing")
    db.create_function("echo", 2, lambda *_: "two")
    db.create_function("Share", 1, lambda n: 600 // n, deterministic=True)
    db.create_function("upper", 1, str.upper, deterministic=True)
    db.create_function("regexp", 2, lambda pattern, text: bool(re.search(pattern, str(text))))
    db.create_aggregate("shares", 1, Total)
    db.create_window_function("moving", 1, Total)
    db.executescript(f"create table t as {NUMBERS} select i x, echo(i % 7) kind from n")
    return db


def outcome(db, method, *arguments):
    try:
        cursor = getattr(db, method)(*arguments)
        result = cursor.fetchall(), cursor.description
    except sqlite3.Error as error:
        result = type(error).__name__, str(error)
    return result, db.in_transaction, db.execute("select * from t").fetchall()


STATEMENTS = [
    "select echo(), echo(1, 2), echo(1, 2, 3), echo(null), echo(-1.5e308), echo(x''), echo('')",
    "select echo(-9223372036854775808), echo(x'00ff'), echo('a' || char(0) || 'é'), echo(9e999)",
    "select upper('straße'), SHARE(7), x from t where x regexp '^2.5$'",
    "select length(echo(zeroblob(3000000)))",
    "select share(x), share(share(x)) from t order by share(x), x",
    "select share(x - 200) from t",
    "select share(1, 2)",
    "select echo(cast(x'ff' as text))",
    "select kind, shares(x), shares(distinct kind + 1) from t group by kind",
    "select x, (select shares(u.x) from t u where u.x between t.x and t.x + 2) from t",
    "select shares(x) from t where 0",
    "select shares(x - 200) from t",
    "select moving(x) over (order by x rows between 2 preceding and 1 following) from t",
    "select moving(x) over (partition by kind order by x), moving(x) over () from t",
    "select moving(x - 200) over (order by x rows 1 preceding) from t",
    "update t set x = share(x) where kind = 3 returning echo(x)",
    "update t set x = share(x - 200)",
    "insert into t select shares(x), kind from t group by kind",
    "with mine as (select share(x) s from t) select max(s) from mine",
]


@pytest.mark.parametrize("isolation_level", ["", None])
def test_statements_do_what_they_do_in_sqlite3(connect, isolation_level):
    ours = equip(connect(isolation_level=isolation_level))
    theirs = equip(sqlite3.connect(":memory:", isolation_level=isolation_level))
    many = "insert into t values (share(?), (select shares(kind + 1) from t where x = 1))"
    steps = [("execute", sql) for sql in STATEMENTS]
    steps += [("executemany", many, [(1,), (2,), (0,), (3,)])]
    steps += [("executescript", "delete from t where share(x) > 9; select share(0); drop table t")]
    for step in steps:
        assert outcome(ours, *step) == outcome(theirs, *step), step


def test_answers_overtake_a_long_pipeline(connect):
    db = connect()
    db.create_function("size", 1, len)
    db.execute("create table t(x)")
    rows = [(bytes(n),) for n in range(1500)]
    assert db.executemany("insert into t values (size(?))", rows).rowcount == 1500
    assert db.execute("select x from t").fetchall() == [(n,) for n in range(1500)]


def test_cursors_that_take_turns_keep_their_aggregates_apart(connect):
    db = equip(connect())
    sql = "select moving(x) over (order by x rows 9 preceding) from t"
    expected = db.execute(sql).fetchall()
    assert list(zip(db.execute(sql), db.execute(sql), strict=True)) == [(r, r) for r in expected]


def test_an_abandoned_aggregate_is_let_go(connect):
    db, made = equip(connect()), weakref.WeakSet()

    def make():
        made.add(instance := Total())
        return instance

    db.create_window_function("watched", 1, make)
    cursor = db.execute("select watched(x) over (order by x) from t")
    assert (cursor.fetchone(), len(made)) == ((600,), 1)
    cursor.close()
    gc.collect()
    assert len(made) == 0


def test_a_function_is_replaced_and_removed_but_not_under_a_cursor(connect):
    db = equip(connect())
    cursor = db.execute("select share(x) from t")
    with pytest.raises(sealite.OperationalError, match="active statements"):
        db.create_function("share", 1, abs)
    db.create_function("fresh", 0, lambda: "new")
    assert db.execute("select fresh(), share(6)").fetchall() == [("new", 100)]
    assert len(cursor.fetchall()) == 300
    db.create_function("SHARE", 1, abs)
    assert db.execute("select fresh(), share(6)").fetchall() == [("new", 6)]
    db.create_function("share", 1, None)
    db.create_function("lower", 1, None)
    with pytest.raises(sealite.OperationalError, match="no such function: share"):
        db.execute("select fresh(), share(6)")
    assert db.execute("select lower('A')").fetchall() == [("a",)]


def test_only_a_deterministic_function_is_called_once(connect):
    db, calls = equip(connect()), []
    for deterministic, expected in [(True, 1), (False, 300)]:
        calls.clear()
        db.create_function("noted", 0, lambda: calls.append(1), deterministic=deterministic)
        db.execute("select count(*) from t where x is not noted()")
        assert len(calls) == expected


def test_the_exception_is_the_errors_cause(connect):
    with pytest.raises(sealite.OperationalError, match="raised exception") as error:
        equip(connect()).execute("select share(0)")
    assert isinstance(error.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize("check_same_thread", [True, False])
def test_a_function_cannot_use_its_own_connection(connect, check_same_thread):
    db, other = connect(check_same_thread=check_same_thread), connect()
    unfinished = db.execute(f"{NUMBERS} select i from n")
    uses = [db.commit, db.close, db.serialize, unfinished.fetchall, lambda: db.execute("select 1")]
    db.create_function("use", 1, lambda n: uses[n]())
    for n in range(len(uses)):
        with pytest.raises(sealite.OperationalError, match="cannot use the connection"):
            db.execute("select use(?)", (n,))
    db.create_function("ask", 0, lambda: other.execute("select 42").fetchone()[0])
    assert db.execute("select ask()").fetchall() == [(42,)]
    assert len(unfinished.fetchall()) == 300


def test_registering_takes_no_round_trip(connect, monkeypatch):
    db, exchange, requests = connect(), Session.exchange, []

    def counted(session, request, **options):
        requests.append(request)
        return exchange(session, request, **options)

    db.execute("select 1")
    monkeypatch.setattr(Session, "exchange", counted)
    for n in range(40):
        db.create_function(f"f{n}", 0, lambda n=n: n)
    db.execute("select 1")
    assert len(requests) == 1
    assert db.execute("select f0(), f39()").fetchall() == [(0, 39)]


def test_functions_outlast_a_lost_connection_and_a_failed_request(connect):
    db = equip(connect(isolation_level=None))
    db.create_function("upper", 1, None)
    db._session.abandon()
    db.create_function("late", 0, lambda: "late")
    with pytest.raises(sealite.OperationalError, match="syntax error"):
        db.execute("selec")
    rows = db.execute("select late(), shares(x), upper('é') from t where x < 3").fetchall()
    assert rows == [("late", 900, "é")]


@pytest.mark.parametrize("name", ["caller", "REFUSE", "like", "count", "->", "two words", 'a"', ""])
def test_some_names_are_refused_at_once(connect, name):
    db = connect()
    with pytest.raises(sealite.NotSupportedError, match="cannot be called"):
        db.create_function(name, -1, print)
    assert db.execute("select 1").fetchall() == [(1,)]


def test_a_server_that_does_not_offer_functions_is_not_sent_any(connect, monkeypatch):
    newer, apply = connect(), Decoder._apply
    newer.create_function("f", 0, int)

    def as_released(decoder, kind, body, reply):
        if not body.startswith(b"sealite.reserved_functions"):
            apply(decoder, kind, body, reply)

    monkeypatch.setattr(Decoder, "_apply", as_released)
    db = connect()
    db.execute("begin")
    with pytest.raises(sealite.NotSupportedError, match="server is too old"):
        db.create_function("f", 0, int)
    db.execute("commit")
    newer._session.abandon()
    with pytest.raises(sealite.NotSupportedError, match=r"too old .* such as f\(\)"):
        newer.execute("select f()")


def test_peewee(empty):
    database = peewee.SqliteDatabase(str(empty.profile), factory=sealite.Connection)
    database.func("regexp", 2)(lambda pattern, text: bool(re.search(pattern, text)))
    database.aggregate("shares", 1)(Total)

    class Note(database.Model):
        text = peewee.TextField()
        day = peewee.DateTimeField()

    with contextlib.closing(database):
        assert isinstance(database.connection(), sealite.Connection)
        database.create_tables([Note])
        with database.atomic():
            for year, text in enumerate(["alpha", "beta", "gamma"], 2021):
                Note.create(text=text, day=datetime.datetime(year, 5, 6))
        assert [n.text for n in Note.select().where(Note.day.year > 2021)] == ["beta", "gamma"]
        assert [n.id for n in Note.select().where(Note.text.regexp("^a|mm"))] == [1, 3]
        assert Note.select(peewee.fn.shares(Note.id)).scalar() == 1100
    assert empty.sql("select count(*) from note") == [(3,)]
