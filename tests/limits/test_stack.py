"""However deeply SQL nests, it gets an answer or an error."""

import contextlib

import pytest

import sealite
from support.memory import STACK_BYTES, stacks
from support.users import define


def chain(depth, select):
    """Queries that each select from the one before, which `select` calls @."""
    links = (f", v{n} as ({select.replace('@', f'v{n - 1}')})" for n in range(1, depth))
    return f"with v0 as (select 1 x){''.join(links)} select * from v{depth - 1}"


def nested(times, form):
    """An expression of 990 levels within each @, where SQLite starts to count anew."""
    expression = "x"
    for _ in range(times):
        expression = form.replace("@", expression + " + x" * 990)
    return f"select {expression} from (select random() x limit 1)"


TOO_DEEP = {
    "collations": "select 1" + " collate nocase" * 100_000,
    "in a trigger": "begin; create table d(x); create trigger g after insert on d begin select 1;"
    f"select random(){(' isnull' * 990 + ' collate nocase') * 200}; end; insert into d values (1)",
    "collated tests": "select random()" + (" isnull" * 990 + " collate nocase") * 9,
    "collated sums": nested(9, "(@) collate nocase"),
    "vectors": nested(9, "((@, 1) = (1, 1))"),
    "bounds": nested(9, "x between @ and 1"),
    "with": chain(3000, "select x from @"),
    "subqueries": chain(3000, "select distinct x from @ limit 5"),
    "sums": chain(10, f"select x{' + 1' * 900} x from @"),
    "compounds": chain(100, "select x from @" + " union select 1" * 450),
    "views": "begin; create view v0 as select 1;"
    + "".join(f"create view v{n} as select * from v{n - 1};" for n in range(1, 2600))
    + "select * from v2599",
    "triggers": "begin; create table t0(x);"
    + "".join(
        f"create table t{n}(x);"
        f"create trigger g{n} after insert on t{n} begin insert into t{n - 1} values (1); end;"
        for n in range(1, 900)
    )
    + "insert into t899 values (1)",
}
# Some SQLite versions answer these, and others have limits of their own.
NEAR_THE_EDGE = {
    "collated sums": nested(3, "(@) collate nocase"),
    **{f"sums {n}": chain(n, f"select x{' + 1' * 900} x from @") for n in range(3, 7)},
    **{f"ors {n}": chain(n, f"select x{' or x2' * 900} x from @, (select 0 x2)") for n in (4, 5)},
    "json": "select json_patch(j, j) from (select '" + '{"a":' * 1999 + "1" + "}" * 1999 + "' j)",
    "glob": f"select '{'a' * 8000}' glob '{'*a' * 4000}'",
    "glob sets": f"select '{'a' * 8000}' glob '{'*[a]' * 2000}'",
    "fts4": f"begin; create virtual table f using fts4; select * from f('{'(' * 60_000}')",
    "fts5": "begin; create virtual table f using fts5(x); insert into f values ('a');"
    f"select * from f('a{' NOT b' * 100_000}')",
}


@pytest.fixture
def db(shared_instance):
    with contextlib.closing(shared_instance.connect(isolation_level=None, timeout=100)) as db:
        yield db
        assert db.execute("select 1").fetchall() == [(1,)]


@pytest.mark.parametrize("name", TOO_DEEP)
def test_too_deep(db, name):
    with pytest.raises(sealite.Error, match="limit stack_size=") as error:
        db.executescript(TOO_DEEP[name])
    assert error.value.sqlstate == "54001"


def test_too_deep_in_a_procedure(shared_instance):
    with pytest.raises(sealite.Error, match="limit stack_size="):
        define(shared_instance, f"deep() AS select 1; select 1{' collate nocase' * 60_000}")


@pytest.mark.parametrize("steps", [10_000, 100_000])
def test_a_long_json_path(db, steps):
    ((version,),) = db.execute("select sqlite_version()")
    if 45 <= int(version.split(".")[1]) < 53:
        pytest.skip(f"it ends a server on SQLite {version}; set SQLITE_PREFIX to a current one")
    with pytest.raises(sealite.Error, match=r"limit stack_size=|JSON path too deep"):
        db.execute("select json_set('{}', ?, 1)", ("$" + ".a" * steps,))


@pytest.mark.parametrize("name", NEAR_THE_EDGE)
def test_near_the_edge(db, name):
    with contextlib.suppress(sealite.Error):
        db.executescript(NEAR_THE_EDGE[name])
    assert db._link.session.is_open


@pytest.mark.parametrize(
    "wide",
    [
        "case" + " when t.x = 0 then 0" * 20_000 + " else 1 end",
        "case" + " when t.x between 2 and 3 then 0" * 1500 + " else 1 end",
        "t.x collate nocase = 0 or " * 900 + "1",
        "x in (" + "-1 collate nocase, " * 10_000 + "1)",
    ],
    ids=["cases", "ranges", "alternatives", "list"],
)
def test_width_is_not_taken_for_depth(db, wide):
    assert db.execute(f"select {wide} from (select 1 x) t").fetchall() == [(1,)]


def test_half_of_a_stack_is_never_touched(native_instance):
    """SQLite joins these expressions into one, and then walks it without allocating."""
    nested = "case when " * 15 + "x" + " then 1 end" * 15
    statements = [chain(n, f"select {nested} x from @") for n in (150, 175, 200)]
    statements += [chain(n, f"select x{' + 1' * 999} x from @") for n in (4, 5, 6)]
    with contextlib.closing(native_instance.connect(timeout=100)) as db:
        for statement in statements:
            with pytest.raises(sealite.Error, match=r"limit stack_size=|too large"):
                db.execute(statement)
        assert STACK_BYTES / 8 < max(stacks(native_instance.server_pid)) < STACK_BYTES / 2


def test_ordinary_depth_is_answered(db):
    assert db.execute(chain(500, "select x from @")).fetchall() == [(1,)]
    assert db.execute(" union ".join(["select 1"] * 500)).fetchall() == [(1,)]
