"""A type that a client has been told of never changes: not by the data, nor by the schema."""

import contextlib

import pytest

from sealite._messages import close_statement, describe_portal, describe_statement, execute
from support.users import define
from support.wire_client import WireClient, bind, parse

DESCRIBE, RUN = describe_portal(b""), execute(b"")
either_way = pytest.mark.parametrize("again", [b"", DESCRIBE], ids=["silently", "described again"])


@pytest.fixture
def client(server, db):
    db.executescript(
        """create table bill(id integer primary key, cents int, price numeric, note);
           insert into bill values (1, 12345678, 2, 12345678), (2, null, 0.5, '12345678'),
                                   (3, 1, 1, x'ff')"""
    )
    with contextlib.closing(WireClient(server.load_profile())) as opened:
        yield opened


def retype(db, declared):
    db.executescript(f"drop table if exists t; create table t(x {declared})")


@either_way
def test_pgjdbc_switches_to_binary_by_what_it_saw(client, again):
    sql = "select sum(cents), sum(price) from bill where id <= $1"
    first = client.send(parse(sql, b"s", "int8"), bind(["0"], b"s"), DESCRIBE, RUN)
    assert (first.columns, first.rows) == ("int8 numeric", [(None, None)])
    later = client.send(bind(["2"], b"s", results=[1, 0]), again, RUN)
    assert later.rows == [((12345678).to_bytes(8), b"2.5")]
    assert set(later.descriptions) <= {first.columns}
    assert client.send(describe_statement(b"s")).columns == first.columns


@either_way
def test_a_type_that_came_from_values_is_kept_too(client, again):
    sql = "select note from bill where id = $1"
    assert client.send(parse(sql, b"s", "int8"), bind(["1"], b"s"), DESCRIBE, RUN).columns == "int8"
    assert client.send(bind(["1"], b"s", [1]), again, RUN).rows == [((12345678).to_bytes(8),)]
    other = client.send(bind(["2"], b"s", [1]), again, RUN)
    assert (other.sqlstate, other.rows) == ("42804", [])


def test_libpq_s_executions_are_each_typed_by_their_values(client, postgres):
    sql = "select note, price + 0, id = 1 from bill where id = %s"
    for _ in range(4):
        found = [postgres.execute(sql, [n], prepare=True).fetchone() for n in (1, 2, 3)]
        assert repr(found) == repr([(12345678, 2, 1), ("12345678", 0.5, 0), (b"\xff", 1, 0)])
    assert client.simple("select 1 = 1, price + 0 from bill limit 1").columns == "int8 int8"


def test_an_execution_that_is_not_described_keeps_to_the_latest_that_was(client):
    client.send(parse("select note from bill where id = $1", b"s", "int8")).check()
    assert client.send(bind(["1"], b"s", [0]), DESCRIBE, RUN).columns == "int8"
    assert client.send(bind(["2"], b"s", [1]), RUN).sqlstate == "42804"


def test_a_first_value_that_belies_the_expression_decides_while_it_can(client, db):
    db.execute("update bill set cents = 1.5 where id = 3")
    sql = "select sum(cents) from bill where id = $1"
    assert client.untyped(sql, "3").rows == [(b"1.5",)]
    assert client.described(sql, "3").sqlstate == "42804"


def test_fetching_some_rows_at_a_time(client):
    opened = parse("select id * 2, note from bill order by id"), bind(portal=b"p", results=[1, 0])
    fetch = describe_portal(b"p") + execute(b"p", 1)
    answer = client.send(*opened, close_statement(b""), fetch, fetch, fetch)
    assert set(answer.descriptions) == {"int8 text"}
    assert answer.rows == [((n).to_bytes(8), b"12345678") for n in (2, 4)]
    assert "CAST it AS BLOB" in answer.error["M"]


def test_a_portal_that_is_described_before_it_runs(client):
    answer = client.send(parse("select count(*), note from bill"), bind(), *[DESCRIBE] * 2, RUN)
    assert (answer.descriptions, answer.rows[0][0]) == (["int8 text"] * 2, b"3")


@either_way
@pytest.mark.parametrize("sql", ["select x from t", "select max(x) from t"])
def test_a_new_schema_outdates_a_description(client, db, sql, again):
    retype(db, "int")
    assert client.describe(sql, b"s").columns == "int8"
    retype(db, "text")
    db.execute("insert into t values ('12345678')")
    for _ in range(2):
        answer = client.send(bind([], b"s", [1]), again, RUN)
        assert (answer.sqlstate, answer.rows, answer.descriptions) == ("0A000", [], [])
        assert answer.error["R"] == "RevalidateCachedQuery"


@pytest.mark.parametrize("portals", [1, 2])
def test_nothing_is_written_by_a_parameter_s_old_type(client, db, portals):
    retype(db, "text")
    assert client.describe("insert into t values ($1)", b"s").parameters == "text"
    db.execute("create index i on t(x)")
    client.send(bind(["true"], b"s"), RUN).check()
    retype(db, "bool")
    client.simple("select * from t").check()
    binds = [bind(["true"], b"s", portal=b"p"), bind(["true"], b"s")][-portals:]
    assert client.send(*binds, RUN).sqlstate == "0A000"
    assert db.execute("select * from t").fetchall() == []
    client.simple("drop table t").check()
    assert client.send(bind(["true"], b"s"), RUN).sqlstate == "42P01"


def test_a_statement_that_was_never_described_follows_the_schema(client, db):
    retype(db, "bool")
    client.send(parse("insert into t values ($1)", b"s"), bind(["t"], b"s"), RUN).check()
    for declared, expected in [("text", "t"), ("bool", 1), ("blob", b"t")] * 2:
        retype(db, declared)
        if isinstance(expected, int):
            client.untyped("insert into t values ($1)", "t").check()
        else:
            client.send(bind(["t"], b"s"), RUN).check()
        assert db.execute("select * from t").fetchall() == [(expected,)]

    retype(db, "text")
    too_long_to_keep = bind(["t" * 70_000], b"s")
    assert client.send(too_long_to_keep, RUN).sqlstate == "0A000"
    client.send(too_long_to_keep, RUN).check()
    assert db.execute("select typeof(x) from t").fetchall() == [("text",)]


def test_a_pattern_that_makes_sqlite_compile_again_runs_once(client, db):
    retype(db, "text collate nocase unique")
    db.execute("insert into t values ('ab')")
    client.describe("update t set x = x || 'c' where x like $1", b"s").check()
    client.send(*[bind(["a%"], b"s") + RUN] * 2).check()
    assert db.execute("select * from t").fetchall() == [("abcc",)]


def test_describing_takes_no_snapshot_and_runs_no_pragma_again(client, db):
    client.simple("select * from bill; begin").check()
    client.describe("select *, count(*) from bill where id = $1", b"s").check()
    db.execute("delete from bill where id = 3")
    assert client.simple("select count(*) from bill").rows == [(b"2",)]
    client.send(parse("pragma cache_size = 7", b"pragma")).check()
    client.simple("commit; pragma cache_size = 9").check()
    client.send(describe_statement(b"pragma")).check()
    assert client.simple("pragma cache_size").rows == [(b"9",)]


@either_way
def test_a_call_keeps_its_types(server, client, again):
    define(server, "note(id INTEGER) AS select note from bill where id = :id")
    call = parse("call note($1)", b"s", "int8")
    assert client.send(call, bind(["1"], b"s"), DESCRIBE, RUN).columns == "int8"
    assert client.send(bind(["1"], b"s", [1]), again, RUN).rows == [((12345678).to_bytes(8),)]
    assert client.send(bind(["2"], b"s", [1]), again, RUN).sqlstate == "42804"


def test_a_failed_call_leaves_nothing_of_its_values_in_the_description(server, client):
    define(server, "peek() AS select iif(id = 1, note, refuse('no')) from bill order by id")
    assert (
        client.send(parse("call peek()", b"s"), bind([], b"s"), DESCRIBE, RUN).sqlstate == "P0001"
    )
    assert client.send(bind([], b"s", [1]), RUN).sqlstate == "0A000"
    assert client.send(describe_statement(b"s")).columns == "text"
