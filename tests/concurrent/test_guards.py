"""What the server checks in the schema before a statement must hold when that has the turn."""

from concurrent.futures import ThreadPoolExecutor

from support.rival import run
from support.users import add_user


def test_nobody_changes_the_schema_after_a_replay_that_reads_nothing(server, connect, rival):
    user, owner = connect(add_user(server, "user", "read-write")), connect()
    run(user, "pragma case_sensitive_like = on", "begin concurrent")
    rival.script("begin immediate; update elsewhere set n = 1")
    with ThreadPoolExecutor() as pool:
        insert = pool.submit(run, user, "insert into log(note) values ('SECRET')", "commit")
        server.await_metric("writers_waiting", 1)
        alter = pool.submit(run, owner, "alter table log add x check (note not like 'secret')")
        server.await_metric("writers_waiting", 2)
        rival.sql("commit")
    assert not insert.exception()
    assert "CHECK constraint failed" in str(alter.exception())
    server.await_metric("writers_waiting", 0)
