"""changes() in the first write after a replay, where SQLite's own count has been disturbed."""

from sealite import _messages as messages
from support.raw_client import POSTGRES
from support.rival import READ, conflict, run

THREE_ROWS = "update t set n = n"
STORE = "update t set n = changes() where id = 3"


def test_it_outlasts_a_second_compilation(connect_raw, rival):
    client = connect_raw(POSTGRES)
    for sql in THREE_ROWS, "pragma defer_foreign_keys = on", "begin", READ:
        client.run(sql)
    rival.commit_elsewhere()
    described = messages.parse(b"store", STORE) + messages.describe_statement(b"store")
    execute = messages.bind(b"", b"store") + messages.execute(b"")
    client.exchange(described + execute + messages.SYNC).check()
    client.run("commit")
    assert rival.numbers == [0, 0, 3]


def test_a_trigger_that_runs_later_does_not_matter(client, rival):
    rival.sql("create trigger later after update on t begin delete from log; end")
    run(client, THREE_ROWS, "begin", READ)
    rival.commit_elsewhere()
    run(client, STORE, "commit")
    assert rival.numbers == [0, 0, 3]


def test_it_is_not_guessed_in_a_trigger(client, rival):
    """SQLite's 0 is right here, and would be wrong before the trigger's first statement."""
    rival.sql("""create trigger counts after update on elsewhere when new.n < 0 begin
                     delete from log; insert into pairs values (1, changes()); end""")
    run(client, THREE_ROWS, "begin", READ)
    rival.commit_elsewhere()
    with conflict():
        client.execute("update elsewhere set n = -1")
