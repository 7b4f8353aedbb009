"""SQLite puts off an automatic commit for as long as any statement that writes is unfinished, and
a query can hold one of those inside it."""

import pytest

import sealite
from support.limited import Limited

HOLDS_A_WRITER = "select value from pragma_journal_mode cross join generate_series(1, 100000)"


@pytest.fixture(scope="module", params=[[], ["--oblivious"]], ids=["ordinary", "oblivious"])
def server(request, tmp_path_factory):
    with Limited(tmp_path_factory.mktemp("postponed") / "instance") as instance:
        instance.limit(*request.param, value_size="1MiB").session().executescript("""
            create table t(x);
            create virtual table words using fts4(body);
            insert into words values ('a'); insert into words values ('b');
        """)
        yield instance


@pytest.mark.parametrize(
    "statement",
    [
        "insert into t values (1) returning x",
        "insert into t values (length(randomblob(3000000)))",
        "insert into t select 1 union all select abs(-9223372036854775808)",
        "delete from words",
    ],
)
def test_a_write_that_cannot_commit_fails_and_never_commits_later(server, statement):
    with server.cleanup:
        db = server.session()
        cursor = db.execute(HOLDS_A_WRITER)
        cursor.fetchone()
        with pytest.raises(sealite.DatabaseError):
            db.execute(statement).fetchall()
        cursor.close()
        assert db.execute("select count(*) from t").fetchall() == [(0,)]
        assert db.execute("select count(*) from words").fetchall() == [(2,)]
