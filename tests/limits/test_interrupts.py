"""SQLite undoes nothing when it interrupts a statement that seems only to read. But some of those
run SQL of their own, which is then left half done."""

import contextlib

import pytest

import sealite
from support.limited import FOREVER, Limited, refused

ROWS = {"f5": 100_000, "f4": 200_000}
WORDS = " || ' ' || ".join(["hex(randomblob(8))"] * 4)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """Both full-text tables have a long merge before them."""
    with Limited(tmp_path_factory.mktemp("interrupts") / "instance") as instance:
        instance.limit().session().executescript(f"""
            create table t(x);
            create virtual table f4 using fts4(b);
            create virtual table f5 using fts5(b);
            insert into f5(f5, rank) values ('automerge', 0), ('crisismerge', 1000);
            insert into f5(f5, rank) values ('hashsize', 100000);
            insert into f5 select {WORDS} from generate_series(1, 100000);
            insert into f5(f5, rank) values ('crisismerge', 16);
            insert into f4 select b from f5;
            insert into f4 select b from f5;
            create virtual table r using rtree(id, low, high);
            insert into r select value, value, value + 1 from generate_series(1, 20000);
        """)
        instance.cleanup.close()
        yield instance.limit(statement_time="100ms")


@pytest.fixture
def db(prepared):
    with prepared.cleanup:
        yield prepared.session()


def cut_short(db, sql):
    with contextlib.suppress(sealite.OperationalError):
        db.execute(sql).fetchall()
        pytest.skip("this machine finishes the statement within its limit")


def test_a_function_leaves_no_transaction_open(db):
    cut_short(db, "select count(rtreecheck(iif(value, 'r', 0))) from generate_series(1, 1000)")
    assert not db.in_transaction


@pytest.mark.parametrize(
    ("table", "flush"), [("f5", "savepoint s"), ("f4", "select optimize(f4) from f4 limit 1")]
)
def test_a_flush_that_is_cut_short_commits_nothing(db, table, flush):
    for _ in range(4):
        db.executescript(f"begin; insert into {table} values ('needle')")
        cut_short(db, flush)
        with contextlib.suppress(sealite.OperationalError):
            db.execute("commit")
        assert db.execute(f"select rowid from {table} where rowid > {ROWS[table]}").fetchall() == []


def test_a_plain_read_still_leaves_its_transaction_open(db):
    db.executescript("begin; insert into t values (1)")
    with refused("57014", "statement_time"):
        db.execute(FOREVER)
    db.execute("commit")
    assert db.execute("select * from t").fetchall() == [(1,)]
