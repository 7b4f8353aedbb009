"""Only a session's own statements can call its functions, on the oldest SQLite and the current."""

import contextlib

import pytest

import sealite
from sealite import _messages as m
from support import BUILD
from support.instance import Instance
from support.modes import LINEAR
from support.raw_client import NATIVE, POSTGRES, RawClient, not_authorized
from support.users import add_user, define

REFUSAL = "the schema cannot call"


@pytest.fixture(scope="module", params=["asan", "current"])
def server(request, tmp_path_factory):
    instance = Instance(tmp_path_factory.mktemp("server") / "instance")
    instance.env = {"SEALITE_SERVER": BUILD / request.param / "sealite-server"}
    if not instance.env["SEALITE_SERVER"].is_file():
        pytest.skip("scripts/install-current-libraries needs micromamba")
    with instance.start():
        instance.writer = add_user(instance, "writer", "read-write")
        instance.owner = instance.connect(isolation_level=None)
        with contextlib.closing(instance.owner):
            yield instance
        assert instance.running, instance.log


@pytest.fixture
def owner(server):
    """A session that has no functions. The database is emptied afterwards."""
    yield server.owner
    server.owner.executescript(
        "pragma writable_schema = on; delete from sqlite_schema; vacuum;"
        "pragma writable_schema = reset"
    )


@pytest.fixture
def calls():
    return []


def register(db, calls, name="f", deterministic=False):
    db.create_function(name, -1, lambda *a: calls.append(a) or 1, deterministic=deterministic)


DEFINITIONS = [
    "create table n(x check (f(x)))",
    'create table n(x check ("F" /* ( */ (x)))',
    "create table n(x check (x not regexp 'a'))",
    "create table n(x default (f(1)))",
    "create table n(x, y as (f(x)))",
    "create index n on t(f(x))",
    "create index n on t(x) where f(x)",
    "create view n as select 1 from t a join t b on f(a.x)",
    "create trigger n after insert on t begin select 1; select f(new.x); end",
    "create virtual table n using fts4(x, compress=f, uncompress='f')",
    "create temp table n(x check (f(x)))",
    "create temp view n as select f(x) from t",
    "create temp trigger n after insert on t when f(1) begin select 1; end",
    "alter table t add column y check (f(y))",
    "alter table t add column y as (f(x))",
]


@pytest.mark.parametrize("deterministic", [False, True])
def test_no_definition_can_name_one(server, owner, connect, calls, deterministic):
    owner.execute("create table t as select 1 x")
    db = connect(server.profile)
    register(db, calls, "f", deterministic)
    register(db, calls, "regexp", deterministic)
    for sql in DEFINITIONS:
        with pytest.raises(sealite.OperationalError, match=f"{REFUSAL}|non-deterministic"):
            db.execute(sql)
    assert calls == []
    db.executescript(
        """create table f(regexp, y references f(regexp)); create index i on f(regexp);
        create table copied as select f(x) from t"""
    )
    assert calls == [(1,)]


# The schema, with a built-in for {f}, and the statements that would call the function from it.
INSERT = "insert into t(x) values ('a')"
SCHEMAS = {
    "check": ("create table t(x check ({f}(x) not null))", [INSERT, "pragma integrity_check"]),
    "added check": (
        "create table t(x); alter table t add y check ({f}(x) not null)",
        [INSERT, "alter table t add z check (z)"],
    ),
    "default": ("create table t(x, y default ({f}('b')))", [INSERT]),
    "virtual column": ("create table t(x, y as ({f}(x)))", ["select y from t"]),
    "stored column": ("create table t(x, y as ({f}(x)) stored)", [INSERT, "update t set x = 1"]),
    "index": ("create table t(x); create index i on t({f}(x))", [INSERT, "reindex", "reindex i"]),
    "partial index": (
        "create table t(x); create index i on t(x) where {f}(x) not null",
        [INSERT, "reindex t", "delete from t where x not null"],
    ),
    "view": ("create table t(x); create view v as select {f}(x) from t", ["select * from v"]),
    "trigger": (
        "create table t(x); create trigger r after insert on t begin select {f}(new.x); end",
        [INSERT, "with r as (select 1) insert into t values ({f}(1))"],
    ),
    "full-text content": (
        "create table t(x); create view v as select rowid, {f}(x) y from t;"
        "create virtual table s using fts5(y, content=v)",
        ["select * from s"],
    ),
    "compression": (
        "create virtual table t using fts4(x, compress={f}, uncompress={f})",
        [INSERT, "select x from t"],
    ),
}


@pytest.mark.parametrize("name", ["lower", "unknown"])
@pytest.mark.parametrize("case", SCHEMAS)
def test_the_schema_cannot_call_one(server, owner, connect, calls, case, name):
    """A table gets an unknown function only by writable_schema, or from another SQLite."""
    schema, statements = SCHEMAS[case]
    owner.executescript(f"{schema.format(f='lower')}; {INSERT}")
    owner.executescript(
        f"""pragma writable_schema = on;
        update sqlite_schema set sql = replace(sql, 'lower', '{name}');
        pragma writable_schema = reset"""
    )
    db = connect(server.profile)
    for deterministic in (False, True):
        for schema_first in (False, True):
            db._session.abandon()
            db.create_function(name, -1, None)
            if schema_first:
                db.execute("select count(*) from sqlite_schema")
            register(db, calls, name, deterministic)
            for sql in statements:
                with pytest.raises(sealite.DatabaseError):
                    db.execute(sql.format(f=name)).fetchall()
    assert calls == []


@pytest.mark.parametrize(
    ("schema", "sql"),
    [
        ("create temp view v as select 1 from t a join t b on lower(a.x)", "select * from v"),
        ("create temp trigger r after insert on t begin select lower(1); end", INSERT),
        ("create temp table n(x check (lower(x)))", "insert into n values (1)"),
        ("attach '' as a; create table a.n(x check (lower(x)))", "insert into n values (1)"),
    ],
)
def test_nor_can_the_sessions_own_schema(server, owner, connect, calls, schema, sql):
    db = connect(server.profile)
    db.executescript(f"create table t as select 1 x; {schema}")
    register(db, calls, "lower")
    with pytest.raises(sealite.DatabaseError, match=REFUSAL):
        db.execute(sql)
    assert calls == []


def test_a_view_that_names_one_leaves_other_statements_their_use(server, owner, connect, calls):
    owner.executescript("create table t as select 1 x; create view v as select f(x) from t")
    db = connect(server.writer)
    register(db, calls)
    assert db.execute("select f(x) from t").fetchall() == [(1,)]


def test_the_planners_own_calls_are_not_the_clients_concern(server, owner, connect):
    """With STAT4, SQLite calls a deterministic function while it compiles, for an estimate."""
    owner.executescript(
        """create table t as select value x from generate_series(1, 500);
        create index i on t(x); analyze"""
    )
    db = connect(server.writer)
    db.create_function("twice", 1, lambda x: 2 * x, deterministic=True)
    assert db.execute("select x from t where x = twice(4)").fetchall() == [(8,)]


def test_a_virtual_tables_sql_is_not_changed_without_a_call(server, owner, connect, calls):
    """With an aggregate in it, the table's query would give a row although it has none."""
    owner.execute("create virtual table t using fts4(x, compress=lower, uncompress=lower)")
    db = connect(server.writer)
    db.create_aggregate("lower", 1, lambda: calls.append("made"))
    with pytest.raises(sealite.DatabaseError):
        db.execute("select x from t").fetchall()
    assert calls == []


def test_a_constraint_that_is_added_later_is_noticed(server, owner, connect, calls):
    owner.execute("create table t(x)")
    db = connect(server.writer)
    register(db, calls, "date")
    db.execute("insert into t values (date(1))")
    owner.executescript("drop table t; create table t(x check (date(x) not null))")
    with pytest.raises(sealite.DatabaseError, match=REFUSAL):
        db.execute("insert into t values (date(1))")
    assert len(calls) == 1


def test_a_trigger_cannot_be_changed_without_a_call(server, owner, connect, calls):
    """Over no rows a scalar total() would not be called, and would give NULL."""
    owner.executescript(
        """create table t(x); create table credit(amount);
        create trigger r before insert on t when (select total(amount) from credit) < new.x
        begin select raise(abort, 'no credit'); end"""
    )
    db = connect(server.writer)
    register(db, calls, "total")
    with pytest.raises(sealite.OperationalError, match=REFUSAL):
        db.execute("insert into t values (5)")


@pytest.mark.parametrize("user", ["profile", "writer"])
def test_no_procedure_calls_one(server, owner, connect, calls, user):
    owner.execute("create table t(x)")
    define(
        server,
        "small(word TEXT) AS select lower(:word), (select total(x) from t)",
        "plain() AS select 'plain'",
    )
    db = connect(getattr(server, user))
    db.execute("begin")
    assert db.execute("call small('A')").fetchall() == [("a", 0)]  # It may be kept compiled.
    db.execute("commit")
    for name in ("total", "lower"):
        register(db, calls, name)
        assert db.execute("call small('A')").fetchall() == [("a", 0)]
        db.execute("begin")
        with not_authorized("CALL outside a transaction"):
            db.execute("call small('A')")
        assert db.execute("call plain()").fetchall() == [("plain",)]
        db.execute("commit")
    assert calls == []


def test_full_text_functions_keep_their_meaning_in_triggers(server, owner, connect, calls):
    owner.executescript(
        """create virtual table banned using fts5(word); insert into banned values ('spam');
        create table t(x);
        create trigger r before insert on t
        when exists (select 1 from banned where word match new.x)
        begin select raise(abort, 'banned'); end"""
    )
    db = connect(server.writer)
    register(db, calls, "match")
    with pytest.raises(sealite.DatabaseError, match=f"{REFUSAL}|banned"):
        db.execute("insert into t values ('spam')")
    assert calls == []


def test_a_function_is_given_only_what_its_user_may_read(server, owner, connect, calls):
    owner.executescript(
        """create table t(name primary key, secret); insert into t values ('a', 'x'), ('b', 'y');
        create view some as select name from t where secret = 'x'"""
    )
    db = connect(add_user(server, "dana", "grants", "select:t.name", "select,update,insert:some"))
    register(db, calls)
    for sql in ("select f(secret) from t", "select 1 from some where f(name)"):
        with not_authorized():
            db.execute(sql)
    db = connect(add_user(server, "erin", "grants", "select:t.name", "update,insert:t"))
    register(db, calls)
    for sql in (
        "update t set secret = f(secret)",
        "update t set name = name returning f(secret)",
        "insert into t values ('a', 1) on conflict do update set secret = f(secret)",
    ):
        with not_authorized():
            db.execute(sql)
    db.execute("select f(name) from t").fetchall()
    assert calls == [("a",), ("b",)]


def test_a_failure_half_way_undoes_a_users_statement(server, owner, connect):
    owner.execute("create table t as select value x from generate_series(-2, 2)")
    db = connect(server.writer)
    db.create_function("inverse", 1, lambda x: 1 / x)
    db.execute("begin")
    with pytest.raises(sealite.OperationalError, match="raised exception"):
        db.execute("update t set x = inverse(x)")
    db.execute("commit")
    assert owner.execute("select x from t").fetchall() == [(n,) for n in range(-2, 3)]


def test_the_server_refuses_what_the_client_would_not_send(server):
    def state(client, name, arity=1, kind=1):
        return client.exchange(
            m.define_function(name, arity, kind, False, 0) + m.SYNC
        ).error.sqlstate

    with RawClient(server.load_profile(), NATIVE) as client:
        assert {state(client, name) for name in ("caller", "LIKE", "a b", "", "f" * 256)} == {
            "0A000"
        }
        assert {state(client, "f", arity=-2), state(client, "f", kind=4)} == {"08P01"}
        many = (m.define_function(f"f{n:0250}", 0, 1, False, n) for n in range(300))
        assert client.exchange(b"".join(many) + m.SYNC).error.sqlstate == "53400"
    with RawClient(server.load_profile(), POSTGRES) as client:
        assert state(client, "f") == "0A000"


def test_the_oblivious_mode_calls_none(tmp_path, connect, calls):
    with Instance(tmp_path / "instance", mode=LINEAR).start() as instance:
        db = connect(instance.profile)
        register(db, calls)
        db.create_aggregate("g", 1, lambda: calls.append("made"))
        db.execute("create table t as select 1 x")
        for sql in ("select f(1)", "select g(x) from t", "update t set x = f(x)"):
            with not_authorized("oblivious mode"):
                db.execute(sql)
    assert calls == []
