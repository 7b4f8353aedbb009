"""A full-text table keeps terms back, and writes them as a later statement begins. If it then runs
out of memory it forgets them, and SQLite undoes only the later statement."""

import contextlib

import pytest

import sealite
from sealite import _messages as messages
from support.limited import Limited
from support.raw_client import NATIVE, RawClient

WORDS = " ".join(f"w{n}" for n in range(300))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Limited(tmp_path_factory.mktemp("torn") / "instance") as instance:
        instance.limit(session_memory="1MiB").sql("create table other(x not null)")
        yield instance


def close_statements(client, count):
    closes = (messages.close_statement(b"%d" % n) for n in range(count))
    client.exchange(b"".join(closes) + messages.SYNC)


@pytest.mark.parametrize("module", ["fts4", "fts5"])
def test_every_row_that_commits_is_in_the_index(server, module):
    table = f"{module}_notes"
    server.sql(f"create virtual table {table} using {module}(body)")
    ballast = b"".join(messages.parse(b"%d" % n, "select 1") for n in range(2000))
    later = messages.parse(b"w", "insert into other select 1 union all select 2")
    failures = 0
    for room in range(40):
        with RawClient(server.load_profile(), NATIVE) as client:
            client.ask(f"begin; insert into {table} values ('needle {WORDS}')").check()
            client.exchange(later + messages.bind(b"w", b"w") + messages.SYNC).check()
            assert client.exchange(ballast + messages.SYNC).error
            close_statements(client, room)
            failures += bool(client.exchange(messages.execute(b"w") + messages.SYNC).error)
            close_statements(client, 400)
            client.ask("commit")
    assert failures
    found = server.sql(f"select count(*) from {table} where {table} match 'needle'")
    assert found == server.sql(f"select count(*) from {table}")


@pytest.mark.parametrize(("source", "goes_on"), [("notes", True), ("words", False)])
def test_a_read_of_the_vocabulary_is_no_plain_read(limited, source, goes_on):
    """It makes FTS5 write the terms that it has kept back."""
    db = limited.limit(statement_time="200ms").session()
    db.executescript("""
        create virtual table notes using fts5(body);
        create virtual table words using fts5vocab(notes, row);
        begin; insert into notes values ('needle')""")
    with pytest.raises(sealite.OperationalError, match="statement_time"):
        db.execute(f"select count(*) from {source}, generate_series(1, 1e15)")
    with contextlib.suppress(sealite.OperationalError):
        db.execute("commit")
    assert db.execute("select count(*) from notes").fetchall() == [(int(goes_on),)]
