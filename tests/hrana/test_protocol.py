"""The proxy answers as Hrana's specification says, and refuses what it should."""

import math
import socket

import pytest

from support.hrana import (
    CLOSE,
    GET_AUTOCOMMIT,
    TOKEN,
    batch,
    checked,
    codes,
    execute,
    fails,
    rows_of,
    sequence,
    served,
    step_codes,
)

INSERT = execute("insert into t values (2)")


def failing_after(rows, row_bytes):
    overflow = f"abs(iif(value <= {rows}, 0, -9223372036854775808))"
    return f"select zeroblob({row_bytes}), {overflow} from generate_series(1, {rows + 1})"


def ok(step):
    return {"type": "ok", "step": step}


@pytest.mark.parametrize(
    "value",
    [None, 0, 2**63 - 1, -(2**63), 1.0, -0.0, 5e-324, 1e308, "", 'é😀\0"\\\n', b"", b"\xfb\xff"],
)
def test_a_value_comes_back_as_it_went(client, value):
    assert repr(client.rows("select ?", value)) == repr([(value,)])


def test_infinities_are_numbers_in_both_directions(client):
    body = b"""{"requests": [{"type": "execute", "stmt": {"sql": "select ?, -9e999, typeof(?)",
        "args": [{"type": "float", "value": 1e999}, {"type": "float", "value": 3}]}}]}"""
    [result] = client.ask(body)[1]["results"]
    assert rows_of(checked(result)["result"]) == [(math.inf, -math.inf, "real")]


def test_text_that_is_not_utf8_is_an_error_and_the_stream_goes_on(client):
    bad, good = client.once(execute("select 'a' as w union all select cast(x'ff' as text)"), INSERT)
    with fails("SEALITE_NOT_UTF8: .* column w .*CAST"):
        checked(bad)
    assert checked(good)["result"]["affected_row_count"] == 1


def test_arguments_bind_by_name_and_by_position(client):
    assert client.rows("select :a, @b, $c, ?", 1, 2, 3, 4, b=20, **{"$c": 30}) == [(1, 20, 30, 4)]
    assert client.rows("select ?2, ?1", "a", "b") == [("b", "a")]
    for sql, values, named, cause in [
        ("select ?, ?", [1], {}, "2 parameters, but 1"),
        ("select ?", [1, 2], {}, "1 parameters, but 2"),
        ("select :a, :b", [], {"a": 1}, ":b has no argument"),
        ("select :a", [], {"a": 1, "z": 2}, "no parameter named z"),
    ]:
        with fails(f"ARGS_INVALID: .*{cause}"):
            client.rows(sql, *values, **named)


def test_counts_belong_to_their_own_statement(client):
    unwanted = {"type": "execute", "stmt": {"sql": "select id from t", "want_rows": False}}
    results = client.once(
        execute("with n(i) as (values (8), (9)) insert into t select i from n returning id"),
        execute("with n as (select 1) select * from n"),
        execute("delete from t where id = 1"),
        execute("-- nothing"),
        unwanted,
    )
    results = [checked(result)["result"] for result in results]
    assert [(r["affected_row_count"], r["last_insert_rowid"], rows_of(r)) for r in results] == [
        (2, "9", [(8,), (9,)]),
        (0, None, [(1,)]),
        (1, None, []),
        (0, None, []),
        (0, None, []),
    ]
    assert results[-1]["cols"] == [{"name": "id", "decltype": "INTEGER"}]


def test_describe_runs_nothing(client):
    sql = "delete from t where id in (?, :b) returning 1 as one"
    assert client.stream().ask({"type": "describe", "sql": sql})["result"] == {
        "params": [{"name": None}, {"name": ":b"}],
        "cols": [{"name": "one", "decltype": None}],
        "is_explain": False,
        "is_readonly": False,
    }
    assert client.rows("select * from t") == [(1,)]


def test_conditions(client):
    error, autocommit = {"type": "error", "step": 1}, {"type": "is_autocommit"}
    request = batch(
        "select 1",
        "select nothing",
        (ok(1), "select 1"),
        ({"type": "or", "conds": [ok(2), {"type": "error", "step": 2}]}, "select 1"),
        ({"type": "and", "conds": [ok(0), error, autocommit]}, "begin"),
        (autocommit, "select 1"),
        ({"type": "not", "cond": ok(5)}, "commit"),
    )
    assert step_codes(*client.once(request)) == ["ok", "SQLITE_ERROR", None, None, "ok", None, "ok"]


def test_a_sequence_stops_at_its_first_error(client):
    script = """create trigger u after insert on t begin select ';'; select 2; end; -- ;
        insert into t values (2);; insert into t values (1); insert into t values (3)"""
    assert codes(client.once(sequence(script))) == ["SQLITE_CONSTRAINT"]
    assert client.rows("select * from t") == [(1,), (2,)]


def test_stored_sql_belongs_to_its_stream(client):
    store = {"type": "store_sql", "sql_id": 5, "sql": "select 55"}
    stream = client.stream()
    assert codes(stream.pipeline(store, store)) == ["ok", "SQL_EXISTS"]
    assert codes(client.once(execute(5))) == ["SQL_NOT_FOUND"]
    assert stream.rows(5) == [(55,)]
    results = stream.pipeline({"type": "close_sql", "sql_id": 5}, execute(5), CLOSE, INSERT)
    assert codes(results) == ["ok", "SQL_NOT_FOUND", "ok", "STREAM_CLOSED"]
    assert stream.baton is None


def test_a_baton_works_once(client):
    stream = client.stream()
    stream.rows("begin")
    used = stream.baton
    stream.ask(INSERT)
    for baton in used, "", stream.baton[:-1]:
        status, body = client.another().ask({"baton": baton, "requests": [execute("commit")]})
        assert (status, body["code"]) == (400, "STREAM_EXPIRED")
    assert stream.ask(GET_AUTOCOMMIT)["is_autocommit"] is False
    stream.ask(CLOSE)
    assert client.rows("select * from t") == [(1,)]


def test_a_cursor(client):
    stream = client.stream()
    steps = "begin", "insert into t values (7)", failing_after(2, 1), (ok(2), "commit"), "oops"
    entries = stream.cursor(batch(*steps))
    assert [(entry["type"], entry.get("step")) for entry in entries] == [
        *[("step_begin", 0), ("step_end", None), ("step_begin", 1), ("step_end", None)],
        *[("step_begin", 2), ("row", None), ("row", None), ("step_error", 2), ("step_error", 4)],
    ]
    assert entries[3] == {"type": "step_end", "affected_row_count": 1, "last_insert_rowid": "7"}
    assert entries[5]["row"] == [
        {"type": "blob", "base64": "AA"},
        {"type": "integer", "value": "0"},
    ]
    assert stream.rows("select * from t") == [(1,), (7,)]
    stream.ask(CLOSE)


def test_an_error_replaces_the_rows_before_it(client):
    large, failing = "select zeroblob(2000000)", failing_after(50, 10_000)
    alone, in_batch = client.once(execute(failing), batch(large, failing, "select 1"))
    assert alone.keys() == {"type", "error"}
    assert step_codes(in_batch) == ["ok", "SQLITE_ERROR", "ok"]


def test_an_error_after_rows_that_have_left_fails_their_request(client):
    failing = failing_after(200, 10_000)
    results = client.once(
        execute(failing),
        batch("begin", "insert into t values (2)", failing, "commit"),
        execute("commit"),
        batch("insert into t values (3)", failing, "insert into t values (4)"),
    )
    expected = ["SQLITE_ERROR", "SQLITE_ERROR", "TRANSACTION_CLOSED", "SEALITE_COMMIT_UNKNOWN"]
    assert codes(results) == expected
    assert client.rows("select * from t") == [(1,), (3,)]


def test_only_sql_is_served(client):
    results = client.once(sequence("SEALITE USERS"), sequence("copy t from stdin"), INSERT)
    assert codes(results) == ["SQLITE_ERROR", "SQLITE_ERROR", "ok"]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"type": "open_stream"}, "no request of the type"),
        ({"type": "execute"}, "`stmt` is missing"),
        ({"type": "sequence", "sql": "", "sql_id": 1}, "exactly one"),
        ({"type": "close_sql", "sql_id": True}, "must be an integer"),
        (execute("select 1\0"), "null character"),
        (execute("select '\ud800'"), "surrogate"),
        (execute("select ?", 2**63), "64 bits"),
        (execute("select ?", {"type": "integer", "value": "1_0"}), "64 bits"),
        (execute("select ?", {"type": "blob", "base64": "a b"}), "base64"),
        (execute("select ?", {"type": "text", "value": 1}), "argument 1 is not"),
        (execute("select ?", math.nan), "NaN is no number"),
        (batch((ok(0), "select 1")), "earlier step"),
        (7, "must hold objects"),
    ],
)
def test_nothing_of_a_malformed_request_runs(client, bad, cause):
    status, body = client.ask({"requests": [INSERT, bad]})
    assert status == 400
    assert cause in body["message"]
    assert client.rows("select * from t") == [(1,)]


@pytest.mark.parametrize("body", [b"", b"[]", b"\xff", b"[" * 100_000], ids=range(4))
def test_a_body_that_is_no_object(client, body):
    assert client.ask(body)[1]["code"] == "PROTOCOL_ERROR"


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ({"Authorization": None}, 401, "token"),
        ({"Authorization": f"Bearer {TOKEN}x"}, 401, "token"),
        ({"Authorization": "Bearer \xe9"}, 401, "token"),
        ({"Origin": "null"}, 403, "web pages"),
        ({"Origin": "http://localhost", "method": "OPTIONS"}, 403, "web pages"),
        ({"Sec-Fetch-Site": "cross-site"}, 403, "web pages"),
        ({"Host": "localhost.example"}, 403, "host"),
        ({"Upgrade": "websocket", "path": "/", "method": "GET"}, 400, "WebSocket"),
        ({"path": "/v3-protobuf/pipeline"}, 404, "Protobuf"),
        ({"path": "/v1/execute"}, 404, "/v2 and /v3"),
        ({"method": "GET"}, 405, "POST"),
    ],
)
def test_refusals(client, options, status, cause):
    client.send({"requests": [INSERT]}, **options)
    response = client.http.getresponse()
    assert response.status == status
    assert cause in response.read().decode()
    assert not any(name.lower().startswith("access-control") for name in response.headers)
    assert client.rows("select * from t") == [(1,)]


def test_versions_are_told_without_a_token(client):
    for path in "/v2", "/v3":
        assert client.ask(None, path, "GET", Authorization=None)[0] == 200


def test_what_is_not_http_is_told_so(client):
    with socket.create_connection((client.http.host, client.http.port)) as peer:
        peer.sendall(b"\x16\x03\x01\x02\x00")
        with peer.makefile("rb") as answer:
            assert b"begins with http://" in answer.read()


def test_sizes_are_bounded(server):
    with served(server.profile, request_bytes=1000) as client:
        stream = client.stream()
        store = {"type": "store_sql", "sql": " " * 600}
        stream.ask(store | {"sql_id": 1})
        with fails("SQL_STORE_TOO_MANY"):
            stream.ask(store | {"sql_id": 2})
        with fails("SEALITE_REQUEST_TOO_LARGE: .*1000 bytes"):
            client.rows("select ?", "x" * 3_000_000)
        assert client.ask(iter([b" " * 600] * 2))[0] == 413


def test_connections_are_bounded(server):
    with served(server.profile, connections=1) as client:
        assert client.rows("select 1") == [(1,)]
        with socket.create_connection(client.http.sock.getpeername()) as peer:
            assert peer.recv(100).startswith(b"HTTP/1.1 503")
