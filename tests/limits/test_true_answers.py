"""A host's limit or damage gives the true answer, or an error with nothing changed.

SQLite swallows some failures: `printf` then gives NULL, and `json_valid` 0. Each probe here is an
expression that is 1 for every size, unless such a failure has gone unnoticed.
"""

import contextlib
from typing import NamedTuple

import pytest

import sealite
from support.limited import Limited, refused
from support.raw_client import GUARDED, NATIVE, POSTGRES, RawClient
from support.users import define
from support.wire_client import WireClient

MIB = 1 << 20


class Limit(NamedTuple):
    value: str
    sqlstate: str
    probe: str
    """An expression in which @ is the size."""
    sizes: tuple[int, ...]
    """The first is within the limit, and the last is past it."""


LIMITS = {
    "value_size": Limit(
        "64KiB",
        "54000",
        "(printf('%s%s', hex(zeroblob(@ / 4)), hex(zeroblob(@ / 4))) || '' is not null)",
        (1000, 65_535, 65_537, 80_000, MIB - 100, MIB + 1, 3 * MIB),
    ),
    "session_memory": Limit(
        "2MiB",
        "53200",
        "json_valid('[' || replace(hex(zeroblob(@)), '00', '0,') || '0]')",
        (1000, 30_000, 60_000, 100_000, 200_000, 400_000, 2_000_000),
    ),
    "stack_size": Limit(
        "192KiB",
        "54001",
        "(json_valid(printf('%.*c%.*c', min(@, 999), '[', min(@, 999), ']')) and "
        "json_set('{}', '$' || replace(hex(zeroblob(@ / 1000)), '00', '.a'), 1) is not null)",
        (10, 300, 600, 999, 100_000_000),
    ),
}
SCHEMA = """
    create table answers(n, ok);
    create table sizes(n, ok);
    create table earlier(x);
    create table generated(n, ok as ({column}) stored);
    create table checked(n check ({column} is not 1));
    create table indexed(n);
    create index partial on indexed(n) where {column};
    create table triggered(n);
    create trigger answer after insert on triggered
    begin insert into answers values (new.n, {new}); end;
"""
# Each stores the answers for the sizes 1 and {n}, in that order.
WRITES = {
    "insert": "insert into answers select n, {probe} from (select 1 n union all select {n})",
    "or fail": "insert or fail into triggered values (1), ({n})",
    "or ignore": "insert or ignore into generated values (1), ({n})",
    "returning": "insert into generated values (1), ({n}) returning n",
    "trigger": "insert into triggered values (1), ({n})",
    "copy": "copy triggered from stdin",
    "call": "call answer({n})",
}
STORED = (
    "select cast(n as integer), ok from (select * from answers union all select * from generated)"
)
CLIENTS = {"native": NATIVE, "guarded": GUARDED, "postgres": POSTGRES}

every_client = pytest.mark.parametrize("settings", CLIENTS.values(), ids=CLIENTS)
value_size_only = pytest.mark.parametrize("instance", ["value_size"], indirect=True)


@pytest.fixture(scope="module")
def instances(tmp_path_factory):
    """Gives the server that has one of the limits, and starts it on first use."""
    started = {}

    def start(setting):
        instance = stack.enter_context(Limited(tmp_path_factory.mktemp(setting) / "instance"))
        instance.limit(**{setting: LIMITS[setting].value})
        instance.setting, instance.bound = setting, LIMITS[setting]
        column, new = probe(instance), probe(instance, "new.n")
        instance.session().executescript(SCHEMA.format(column=column, new=new))
        define(
            instance,
            f"""answer(n INTEGER) AS insert into answers values (1, 1);
                insert into answers values (:n, {probe(instance, ":n")}); select 1""",
        )
        return instance

    with contextlib.ExitStack() as stack:
        yield lambda name: started.get(name) or started.setdefault(name, start(name))


@pytest.fixture(params=LIMITS)
def instance(request, instances):
    instance = instances(request.param)
    with instance.cleanup:
        yield instance


@pytest.fixture
def db(instance):
    db = instance.session()
    empty(db)
    return db


def probe(instance, size="n"):
    return instance.bound.probe.replace("@", size)


def empty(db):
    tables = ("answers", "sizes", "earlier", "generated", "checked", "indexed", "triggered")
    db.executescript(f"begin; {''.join(f'delete from {table};' for table in tables)} commit")


def sweep(instance, db, attempt):
    """`attempt(size)` returns its error or None. The sizes must reach both sides of the limit."""
    errors = []
    for size in instance.bound.sizes:
        empty(db)
        errors.append(attempt(size))
    assert errors[0] is None
    assert errors[-1] is not None
    for error in filter(None, errors):
        assert error.sqlstate == instance.bound.sqlstate, error
        assert f"(limit {instance.setting}=" in str(error)


@every_client
@pytest.mark.parametrize("in_transaction", [False, True], ids=["autocommit", "transaction"])
@pytest.mark.parametrize("write", WRITES)
def test_a_write_stores_the_true_answers_or_none(instance, db, write, in_transaction, settings):
    def attempt(size):
        if in_transaction:
            client.ask("begin").check()
        upload = [b"1\n%d\n" % size] if write == "copy" else None
        error = client.ask(WRITES[write].format(n=size, probe=probe(instance)), upload).error
        if in_transaction:
            client.ask("commit")
            client.ask("rollback")
        assert db.execute(STORED).fetchall() == ([] if error else [(1, 1), (size, 1)]), size
        return error

    with RawClient(instance.load_profile(), settings) as client:
        sweep(instance, db, attempt)


@pytest.mark.parametrize(
    "change",
    ["update sizes set ok = {}", "delete from sizes where {} is not 1"],
    ids=["update", "delete"],
)
def test_no_stored_row_is_spoilt(instance, db, change):
    def attempt(size):
        db.execute("insert into sizes values (1, 1), (?, 1)", (size,))
        error = client.ask(change.format(probe(instance))).error
        assert db.execute("select * from sizes").fetchall() == [(1, 1), (size, 1)]
        return error

    with RawClient(instance.load_profile(), NATIVE) as client:
        sweep(instance, db, attempt)


def test_no_row_gets_past_a_check(instance, db):
    for size in instance.bound.sizes:
        with pytest.raises(sealite.Error, match=rf"CHECK constraint|limit {instance.setting}="):
            db.execute("insert into checked values (?)", (size,))
    assert db.execute("select * from checked").fetchall() == []


def test_a_partial_index_misses_no_row(instance, db):
    def attempt(size):
        error = client.ask(f"insert into indexed values ({size})").error
        entries = "select sum(ncell) from dbstat where name = 'partial'"
        assert db.execute(entries).fetchall() == [(0 if error else 1,)], size
        return error

    with RawClient(instance.load_profile(), NATIVE) as client:
        sweep(instance, db, attempt)


@pytest.mark.parametrize("form", ["{}", "copy ({}) to stdout"], ids=["select", "copy"])
def test_a_query_sends_no_wrong_row_and_no_later_one(instance, db, form):
    def attempt(size):
        db.execute("insert into sizes(n) values (1), (?), (1)", (size,))
        reply = client.ask(form.format(f"select iif({probe(instance)}, 'yes', 'no') from sizes"))
        assert all(b"yes" in row for row in reply.rows), size
        assert len(reply.rows) <= 1 if reply.error else len(reply.rows) == 3
        return reply.error

    with RawClient(instance.load_profile(), POSTGRES) as client:
        sweep(instance, db, attempt)


@pytest.mark.parametrize("instance", ["session_memory"], indirect=True)
def test_a_lack_of_memory_changes_no_inferred_type(instance):
    """SQLite passes over unused queries, but the inference does not. Each doubles the columns."""
    outcomes = set()
    with contextlib.closing(WireClient(instance.load_profile())) as client:
        for count in range(8, 18):
            queries = ", ".join(f"c{n + 1} as (select *, * from c{n})" for n in range(count))
            answer = client.describe(f"with c0 as (select 1), {queries} select count(*) > $1")
            outcomes.add(answer.sqlstate or (answer.parameters, answer.columns))
    assert outcomes == {("int8", "bool"), "53200"}


def test_a_refusal_does_not_outlast_its_statement(instance, db):
    query = f"select {probe(instance, '?1')}"
    for _ in range(2):
        with refused(instance.bound.sqlstate, instance.setting):
            db.execute(query, (instance.bound.sizes[-1],)).fetchall()
        assert db.execute(query, (1,)).fetchall() == [(1,)]
        db.execute("insert into earlier values (1)")
    assert db.execute("select count(*) from earlier").fetchall() == [(2,)]


@value_size_only
@pytest.mark.parametrize(
    "doubled",
    ["printf('%s%s', ?1, ?1)", "?1 || ?1", "hex(?1)", "replace(?1, 'x', 'yy')"],
    ids=["printf", "concatenation", "hex", "replace"],
)
def test_value_size_is_not_sqlites_length_limit(db, doubled):
    db.execute(f"insert into answers values (1, {doubled})", ("x" * 40_000,))
    assert db.execute("select length(ok) from answers").fetchall() == [(80_000,)]


@value_size_only
@pytest.mark.parametrize(
    ("sql", "upload"),
    [
        ("select zeroblob(65537)", None),
        ("select printf('%.65537c', 'x')", None),
        ("copy (select printf('%.65537c', 'x')) to stdout", None),
        ("insert into answers values (1, 1) returning zeroblob(65537)", None),
        ("copy answers from stdin", [b"1\t1\n", b"2\t" + b"x" * 65537 + b"\n"]),
        ("insert into answers values (1, length(randomblob(1100000)))", None),
        ("insert into answers values (1, length(hex(randomblob(600000))))", None),
        ("insert into answers values (randomblob(600000), randomblob(600000))", None),
        (
            "insert into answers select 1, length(group_concat(1)) from generate_series(1, 6e5)",
            None,
        ),
    ],
    ids=["blob", "text", "copy out", "returning", "copy in", "new", "hex", "row", "aggregate"],
)
def test_what_value_size_refuses(instance, db, sql, upload):
    with RawClient(instance.load_profile(), POSTGRES) as client:
        reply = client.ask(sql, upload)
    with refused("54000", "value_size"):
        reply.check()
    assert (reply.rows, db.execute(STORED).fetchall()) == ([], [])


@value_size_only
def test_value_size_bounds_parameters_and_results_exactly(db):
    for value in bytes(65_536), "x" * 65_536:
        assert db.execute("select ?", (value,)).fetchall() == [(value,)]
        with refused("54000", "value_size"):
            db.execute("select length(?)", (value + value[:1],))


@value_size_only
@pytest.mark.parametrize("settings", [NATIVE, GUARDED], ids=["native", "guarded"])
@pytest.mark.parametrize(
    "sql",
    [
        "select length(randomblob(3000000))",
        "select length(randomblob(3000000)) from earlier",
        "select zeroblob(70000) from earlier",
        "insert into answers values (1, randomblob(3000000))",
        "insert into triggered values (1), (3000000)",
        "insert into answers values (1, 1) returning zeroblob(70000)",
        "call answer(3000000)",
    ],
)
def test_value_size_never_splits_a_transaction_unnoticed(instance, db, settings, sql):
    with RawClient(instance.load_profile(), settings) as client:
        client.ask("begin; insert into earlier values ('before')").check()
        with refused("54000", "value_size"):
            client.ask(sql).check()
        assert client.state.in_transaction
        if error := client.ask("insert into earlier values ('after')").error:
            assert error.sqlstate == client.ask("select 1").error.sqlstate == "25P02"
        client.ask("rollback" if error else "commit").check()
        client.ask("insert into earlier values ('next')").check()
    kept = ["next"] if error else ["before", "after", "next"]
    assert [x for (x,) in db.execute("select x from earlier")] == kept
    assert db.execute(STORED).fetchall() == []


def test_temp_space(limited):
    db = limited.limit(temp_space="1MiB").session()
    db.execute("create table answers(ok)")
    distinct = "select count(distinct printf('%900d', value)) = {0} from generate_series(1, {0})"
    answered = []
    for size in (10, 1000, 3000, 5000, 20_000):
        with contextlib.suppress(sealite.OperationalError):
            db.execute(f"insert into answers select 1 union all {distinct.format(size)}")
            answered.append(size)
        assert db.execute("select * from answers").fetchall() == [(1,), (1,)] * len(answered)
    assert answered[0] == 10
    assert answered[-1] < 20_000


@pytest.mark.parametrize(
    "sql",
    ["pragma integrity_check", "insert into findings select * from pragma_integrity_check"],
    ids=["read", "write"],
)
def test_a_failed_read_is_not_reported_as_a_finding(limited, sql):
    """An integrity check turns a page that it cannot read into a row of its result."""
    limited.limit().session().executescript("""create table findings(x);
        create table t as select randomblob(3000) from generate_series(1, 1000)""")
    blocks = limited.limit(cache_size="1MiB").data / "blocks"
    with RawClient(limited.load_profile(), NATIVE) as client, blocks.open("r+b", 0) as file:
        client.ask("select * from findings").check()
        # The table is the last 4 MiB of the file, and is larger than the cache.
        middle = file.seek(blocks.stat().st_size - 2 * MIB)
        intact = file.read(MIB // 8)
        file.seek(middle)
        file.write(bytes(len(intact)))
        reply = client.ask(sql)
        file.seek(middle)
        file.write(intact)
    assert isinstance(reply.error, sealite.TamperError)
    assert reply.rows == []
    assert limited.limit().sql("select * from findings") == []
