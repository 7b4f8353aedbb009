"""What an oblivious server shows beside its blocks: replies, counts, spills and metrics."""

import contextlib

import pytest

import sealite
from support.instance import Instance
from support.limited import refused
from support.oblivious import ROWS, TABLE, Watched
from support.users import define, postgres_connection

SMALL = [
    "select name from t where id = 7",
    "select name from t where id = -1",
    "select substr(body, 1, 1500) from t where id = 7",
    "select * from nothing",
    "select json(name) from t where id = 7",
    "insert into t(id) values (7)",
    "update t set name = name where id = 7 returning name",
    "call part(7, 10)",
    "call part(7, 1500)",
    "call part(-1, 10)",
    "call nothing()",
]
LARGE = ["select * from t", "select id from t, generate_series(1, 100)", "call part(7, 12000)"]


@pytest.fixture(scope="module", autouse=True)
def _procedure(shared_watched):
    define(
        shared_watched,
        "part(id INTEGER, size INTEGER) AS select substr(body, 1, :size) from t where id = :id",
    )


def attempt(db, statement):
    with contextlib.suppress(sealite.DatabaseError):
        db.execute(statement).fetchall()


def test_replies_are_powers_of_two(watched):
    db, sizes = watched.relayed()
    for statement in SMALL + LARGE:
        attempt(db, statement)
    seen = set(sizes())
    assert {size.bit_count() for size in seen} == {1}
    assert (min(seen), max(seen)) == (1024, 1 << 20)


@pytest.mark.parametrize("edge", [1024, 16384, 32768])
def test_no_size_near_a_power_of_two_escapes(watched, edge):
    db, sizes = watched.relayed()
    for size in range(edge - 200, edge + 1):
        assert db.execute("select zeroblob(?) x", (size,)).fetchall() == [(bytes(size),)]
    assert set(sizes()[1:]) == {edge, 2 * edge}


@pytest.mark.parametrize(("budget", "size"), [(1, 1024), (3000, 3000), (40000, 40000)])
def test_replies_are_exactly_their_budget(watched, budget, size):
    db, sizes = watched.relayed()
    db.execute(f"pragma sealite_reply_budget = {budget}")
    sizes()
    for statement in SMALL + LARGE:
        attempt(db, statement)
    assert set(sizes()) == {size}


def test_the_last_row_that_fits_leaves_room_for_the_end(watched):
    db, sizes = watched.relayed()
    db.execute("pragma sealite_reply_budget = 3000")
    sizes()
    for size in range(2600, 3000, 40):
        attempt(
            db, f"update t set body = randomblob(12000) where id = 9 returning zeroblob({size})"
        )
    assert set(sizes()) == {3000}


@pytest.mark.parametrize("rows_before", [0, 1])
def test_an_error_that_quotes_a_value_keeps_to_the_budget(watched, rows_before):
    db, sizes = watched.relayed()
    db.execute("pragma sealite_reply_budget = 3000")
    sizes()
    with pytest.raises(sealite.DatabaseError, match=r"JSON path.*€$"):
        db.executescript(f"""
            select iif(value <= {rows_before}, printf('%.2600c', 'x'),
                json_extract('{{}}', printf('%.2000c', '€'))) x from generate_series(1, 2)""")
    assert sizes() == [3000]


@pytest.mark.parametrize("budget", ["budget = 8", "reply_budget = 20000"])
def test_under_a_budget_the_number_of_replies_does_not_count_the_rows(watched, budget):
    db, sizes = watched.relayed()
    db.execute(f"pragma sealite_{budget}")
    query = "select value from t, generate_series(1, ?) where id = 7"
    db.execute(query, (1,)).fetchall()
    for count in (0, 1, 500):
        sizes()
        assert len(db.execute(query, (count,)).fetchall()) == count
        assert len(sizes()) == 1


def test_a_reply_that_has_no_room_for_its_padding_is_refused(tmp_path, runtime):
    with Watched(tmp_path / "instance", runtime) as instance:
        instance.limit("--oblivious", session_memory="8MiB")
        db, sizes = instance.relayed(sealite.Profile.load(instance.add_user("ann")))
        query = "select zeroblob(100000) from generate_series(1, {})"
        db.executescript(query.format(15))
        with refused("53200", "session_memory"):
            db.executescript(query.format(45))
        db.executescript("select 1")
        assert sizes() == [2 << 20, 1024, 1024]


@pytest.mark.parametrize("budget", [0, 100_000])
def test_psql_and_the_shell_take_padding(watched, budget):
    statements = [f"pragma sealite_reply_budget = {budget}", "select hex(body) from t where id = 7"]
    expected = f"{budget}\n{watched.sql(statements[1])[0][0]}\n"
    psql = watched.exec("psql", "-XAt", *(f"--command={statement}" for statement in statements))
    assert (psql.stdout, psql.stderr) == (expected, "")
    shell = watched.shell(*statements)
    assert (shell.stdout, shell.stderr) == (expected, "")


def test_psycopg_takes_padding(watched):
    query = "select id, body from t order by id"
    with postgres_connection(watched.load_profile(), autocommit=True) as db:
        assert db.execute(query).fetchall() == watched.sql(query)
        with db.pipeline():
            cursors = [db.execute("select name from t where id = %s", (i,)) for i in (1, 2)]
        assert [cursor.fetchone() for cursor in cursors] == [("name 1",), ("name 2",)]
        db.execute("create temp table copied(x integer)")
        with db.cursor().copy("copy copied from stdin") as copy:
            copy.write("1\n2\n")
        with db.cursor().copy("copy copied to stdout") as copy:
            assert b"".join(copy) == b"1\n2\n"


def test_pgbench_takes_padding_and_loses_no_update(watched, tmp_path):
    watched.session().executescript("create table tally as select 0 n")
    script = tmp_path / "script.sql"
    script.write_text("begin;\nselect n from tally \\gset\nupdate tally set n = :n + 1;\ncommit;\n")
    result = watched.exec("pgbench", "-n", "-c4", "-j4", "-t5", "-Mprepared", "-f", script)
    assert result.returncode == 0, result.stderr
    assert watched.sql("select n from tally") == [(20,)]


@pytest.mark.parametrize(
    "statement",
    [
        "select body from t where id = 7",
        "select body from t where name = 'name 7'",
        "update t set body = randomblob(12000) where id = 7",
        "call part(7, 10)",
    ],
)
def test_a_count_does_not_tell_what_the_transaction_did_before(watched, statement):
    db = watched.session()
    counts = set()
    for earlier in (
        "select 1",
        "select body from t where id = 60",
        "select body from t where name = 'name 7'",
        "update t set body = randomblob(12000) where id = 7",
        "savepoint s; update t set body = randomblob(12000) where id = 7; rollback to s",
        "call part(7, 10)",
    ):
        db.executescript(f"begin; {earlier}; {statement}")
        counts.add(int(db.execute("pragma sealite_accesses").fetchone()[0]))
        db.rollback()
    assert counts in ({4}, {5})


SPILLS = {
    "a sort": "select randomblob(9000) from t, generate_series(1, 8) order by random()",
    "a temporary table": "create temp table big as select body from t, generate_series(1, 6)",
    "a journal": """create table big as select body from t, generate_series(1, 3);
        begin; update big set body = randomblob(12000); rollback; drop table big""",
}


@pytest.mark.parametrize("oblivious", [False, True])
def test_only_the_ordinary_mode_spills_and_reports_its_memory(tmp_path, oblivious):
    with Watched(tmp_path / "instance") as instance:
        db = instance.limit(*["--oblivious"] * oblivious).session()
        db.executescript(TABLE)
        for name, script in SPILLS.items():
            instance.recorder.take()
            db.executescript(f"{script}; update t set body = randomblob(12000) where id = 1")
            files = {file for _, file, _, _ in instance.recorder.take()}
            assert "blocks" in files
            assert bool(files - {"blocks", "root", "counter"}) != oblivious, name
        instance.await_metric("connections", 1)
        for name in ("memory_bytes", "temp_bytes"):
            assert (instance.metric(name) is None) == oblivious
        assert (instance.metric("cache_hits_total") == 0) == oblivious


def test_transactions_run_one_at_a_time(watched):
    first, second = watched.session(), watched.session(timeout=0)
    second.execute("select count(*) from t").fetchall()
    first.executescript("begin; select name from t where id = 1")
    with pytest.raises(sealite.OperationalError, match="locked"):
        second.execute("select name from t where id = 2")
    first.rollback()
    assert second.execute("select name from t where id = 2").fetchall() == [("name 2",)]


def test_a_session_does_not_wait_on_its_own_cursor(watched):
    db = watched.session(timeout=1000)
    cursor = db.execute("select id from t order by id")
    assert cursor.fetchone() == (1,)
    assert db.execute("select name from t where id = 2").fetchall() == [("name 2",)]
    assert db.execute("update t set body = randomblob(12000) where id = 2").rowcount == 1
    with pytest.raises(sealite.OperationalError, match="own transaction or cursor"):
        db.execute("call part(7, 1)")
    assert len(cursor.fetchall()) == ROWS - 1
    assert len(db.execute("call part(7, 1)").fetchall()) == 1


def test_a_long_reply_ends_for_a_client_that_polls(tmp_path):
    """libpq leaves the rest of a large TLS record in a buffer that `poll` knows nothing of."""
    with Instance(tmp_path / "instance").start("--oblivious") as instance:
        instance.sql("create table a(i integer primary key, x)")
        instance.sql("insert into a select value, hex(zeroblob(30)) from generate_series(1, 3000)")
        assert instance.shell(".dump").stdout.count("INSERT") == 3000
