"""When a commit changes nothing, SQLite can take a temporary file's changed pages for written.

It loses them as soon as it drops them from its cache, which the server has it do when memory is
tight, and after each statement in the oblivious mode.
"""

import pytest


@pytest.mark.parametrize("option", ["--limit=session_memory=5MiB", "--oblivious"])
def test_an_empty_commit_loses_no_earlier_one(limited, option):
    db = limited.limit(option).session()
    for statement in (
        "create temp table t as select value id, 0 n, zeroblob(900) from generate_series(1, 2400)",
        "update t set n = 1 where rowid <= 300",
        "begin",
        "update t set n = 2 where rowid between 301 and 900",
        "rollback",
        "update t set n = 3 where rowid = -1",
        "create table any_use_of_main(x)",
    ):
        db.execute(statement)
    assert db.execute("select sum(n) from t").fetchall() == [(300,)]


@pytest.mark.parametrize("size", [4, -16])
def test_nor_the_first_page_in_a_tiny_cache(limited, size):
    """That page is always in use, so no flush writes it."""
    db = limited.limit("--oblivious").session()
    for statement in (
        "create temp table t as select zeroblob(900) b from generate_series(1, 2400)",
        "create temp view v as select 'new'",
        f"pragma temp.cache_size = {size}",
        "update t set b = 0 where rowid = -1",
        "create table any_use_of_main(x)",
    ):
        db.execute(statement)
    assert db.execute("select * from v").fetchall() == [("new",)]
