"""What a replay repeats. Each commit of the rival's also shows that the turn was still free."""

import pytest

from support.rival import READ, SPOIL, WRITE, conflict, fails, rows, run
from support.users import define


def replay(client, rival):
    rival.commit_elsewhere()
    client.execute("commit")


def test_parameters_of_each_type(db, rival):
    pairs = list(enumerate([None, -(2**63), 0.1, "", "é\0é", b"", b"\0\xff" * 3000]))
    db.execute("begin concurrent")
    db.executemany("insert into pairs values (?, ?)", pairs)
    replay(db, rival)
    assert rival.sql("select * from pairs") == pairs


def test_a_prepared_statement_that_has_been_closed_since(postgres, rival):
    postgres.execute("begin concurrent")
    for key in 1, 3:
        postgres.execute("update t set n = %s where id = %s", (key * 2, key), prepare=True)
    postgres.execute("deallocate all")
    replay(postgres, rival)
    assert rival.numbers == [2, 0, 6]


def test_savepoints_and_failed_statements(client, rival):
    run(client, "begin concurrent", WRITE, "savepoint a", SPOIL, "savepoint b")
    with fails("23505"):
        client.execute("insert into pairs values (1, 1), (1, 1)")
    run(client, "rollback to a", "savepoint c", "insert into pairs values (2, 2)", "release c")
    replay(client, rival)
    assert (rival.numbers, rival.sql("select k from pairs")) == ([0, 1, 0], [(2,)])


def test_a_savepoint_from_before_the_replay_can_be_rolled_back_to(client, rival):
    run(client, "begin concurrent", WRITE, "savepoint s", SPOIL)
    rival.sql(WRITE)
    run(client, "create table made(x)", "rollback to s", "commit")
    assert rival.numbers == [0, 2, 0]


def test_an_error_that_would_no_longer_arise_is_a_conflict(db, rival):
    rival.sql("insert into pairs values (1, 1)")
    run(db, "begin concurrent", WRITE)
    with fails("23505"):
        db.execute("insert into pairs values (1, 2)")
    rival.sql("delete from pairs")
    with conflict():
        db.execute("commit")


def test_so_is_an_error_with_another_message(db, rival):
    rival.sql(
        """create trigger checked before insert on pairs begin
        select iif(n, raise(abort, 'too late'), raise(abort, 'too soon')) from t where id = 1;
        end"""
    )
    run(db, "begin concurrent", WRITE)
    with pytest.raises(db.IntegrityError, match="too soon"):
        db.execute("insert into pairs values (1, 1)")
    rival.sql(SPOIL)
    with conflict():
        db.execute("commit")


def test_or_rollback_in_a_replay_commits_nothing_that_follows(db, rival):
    run(db, "begin concurrent", "insert or rollback into pairs values (1, 1)", WRITE)
    rival.sql("insert into pairs values (1, 0)")
    with conflict():
        db.execute("commit")
    assert run(db, "rollback", "select sum(n) from t") == [(0,)]


def test_triggers_and_full_text_tables_act_on_the_newer_state(postgres, rival):
    rival.script(
        """create virtual table words using fts5(body);
        create trigger noted after update on t begin insert into words values ('n' || new.n); end"""
    )
    run(postgres, "begin concurrent", WRITE)
    rival.sql(WRITE)
    postgres.execute("commit")
    assert rival.sql("select rowid, body from words('n1 OR n2')") == [(1, "n1"), (2, "n2")]
    rival.sql("insert into words(words) values ('integrity-check')")


@pytest.mark.parametrize("begin", ["begin", "begin concurrent"])
def test_random_values_and_the_time(db, rival, begin):
    chance = "random(), hex(randomblob(20)), julianday('now'), current_timestamp, unixepoch()"
    told = run(db, begin, READ, f"select {chance}")
    rival.commit_elsewhere()
    told += rows(db, f"insert into pairs values (1, json_array({chance})) returning v")
    db.execute("commit")
    assert rival.sql("select v from pairs") == told[1:]


def test_random_values_are_new_after_a_replay(db, rival):
    drawn = []
    for _ in range(2):
        drawn += run(db, "begin concurrent", WRITE, "select random()")
        replay(db, rival)
        drawn += rows(db, "select random()")
    assert len(set(drawn)) == 4


def test_a_replay_that_needs_more_random_values_repeats_none(postgres, rival):
    run(
        postgres,
        "begin concurrent",
        "insert into pairs select 1, json_group_array(random()) from t",
    )
    rival.sql("insert into t select value, 0 from generate_series(4, 50)")
    postgres.execute("commit")
    assert rival.sql("select count(distinct value) from pairs, json_each(v)") == [(50,)]


@pytest.mark.parametrize("begin", ["begin", "begin concurrent"])
def test_the_change_counters_start_as_at_begin_and_count_once(db, rival, begin):
    counters = "changes(), total_changes(), last_insert_rowid()"
    db.execute("insert into log values (41, 'a'), (42, 'b')")
    assert run(db, begin, f"select {counters} from t limit 1") == [(2, 2, 42)]
    rival.commit_elsewhere()
    run(db, f"insert into pairs values (1, json_array({counters}))", "update t set n = 1", "commit")
    assert rival.sql("select v from pairs") == [("[2,2,42]",)]
    assert rows(db, f"select {counters}") == [(3, 6, 42)]
    assert db.total_changes == 6


@pytest.fixture
def keyed(db, rival):
    rival.script(
        """create table late(id primary key references t deferrable initially deferred)
            without rowid;
        create table early(id primary key references t) without rowid"""
    )
    db.execute("pragma foreign_keys = on")
    return db


def test_a_pragma_that_was_only_compiled_binds_the_replay(db, rival):
    rival.script("create table child(id references t on delete cascade)")
    for parent in 1, 2:
        rival.sql("insert into child values (?)", (parent,))
        db.execute("begin concurrent")
        db.execute("delete from t where id = ?", (parent,))
        replay(db, rival)
        assert rival.sql("select * from child") == [(1,)]
        db.execute("explain pragma foreign_keys = on").fetchall()


def test_defer_foreign_keys_starts_as_at_begin(keyed, rival):
    run(keyed, "pragma defer_foreign_keys = on", "begin concurrent")
    run(keyed, "insert into early values (9)", "update t set id = 9 where id = 3")
    replay(keyed, rival)
    assert rival.sql("select * from early") == [(9,)]
    assert rows(keyed, "pragma defer_foreign_keys") == [(0,)]


def test_a_deferred_key_is_checked_on_the_newer_state(keyed, rival):
    run(keyed, "begin concurrent", "insert into late values (3)")
    rival.sql("delete from t where id = 3")
    with fails("23503"):
        keyed.execute("commit")
    run(keyed, "insert into t values (3, 5)", "commit")
    assert (rival.numbers, rival.sql("select * from late")) == ([0, 0, 5], [(3,)])


@pytest.mark.parametrize("begin", ["begin", "begin concurrent"])
def test_writes_to_temporary_tables_happen_once(db, rival, begin):
    run(db, "create temp table scratch as select 5 n", begin, READ, "update scratch set n = n + 1")
    rival.commit_elsewhere()
    run(db, "update t set n = (select n from scratch)", "commit")
    assert (rival.numbers, rows(db, "select n from scratch")) == ([6, 6, 6], [(6,)])


def test_a_joined_call(server, client, rival):
    define(server, f"bump(step INTEGER) AS update t set n = n + :step where id = 2; {READ}")
    assert run(client, "begin concurrent", "call bump(5)") == [(0,)]
    rival.sql(WRITE)
    run(client, "commit", "begin concurrent", "call bump(5)")
    rival.sql(SPOIL)
    with conflict():
        client.execute("commit")
    assert rival.numbers == [10, 6, 0]


def test_copy_to(postgres, rival):
    def copy_and_write():
        run(postgres, "begin concurrent", WRITE)
        with postgres.cursor().copy(f"copy ({READ}) to stdout") as copy:
            assert b"".join(copy) == b"0\n"

    copy_and_write()
    replay(postgres, rival)
    copy_and_write()
    rival.sql(SPOIL)
    with conflict():
        postgres.execute("commit")
    assert rival.numbers == [10, 1, 0]


def test_ids_that_nobody_was_told_are_chosen_again(postgres, rival):
    run(postgres, "begin concurrent", "insert into log(note) values ('draft')")
    postgres.execute("insert into pairs values (1, last_insert_rowid())")
    rival.sql("insert into log(note) values ('rival')")
    postgres.execute("commit")
    assert rival.sql("select note from log order by id") == [("rival",), ("draft",)]
    assert rival.sql("select v from pairs") == [(2,)]


@pytest.mark.parametrize("begin", ["begin", "begin concurrent"])
def test_an_open_cursor_goes_on_where_it_was(db, rival, begin):
    db.execute(begin)
    cursor = db.execute("select value from many")
    assert cursor.fetchone() == (1,)
    rival.commit_elsewhere()
    run(db, WRITE, "commit")
    assert [value for (value,) in cursor] == list(range(2, 201))
    assert rival.numbers == [0, 1, 0]


def test_an_open_cursor_outlasts_a_conflict(db, rival):
    db.execute("begin")
    cursor = db.execute("select value from many")
    rival.sql("update many set value = -value")
    with conflict():
        db.execute(WRITE)
    assert [value for (value,) in cursor] == list(range(1, 201))


def test_rows_that_a_closed_cursor_never_sent_may_change(db, rival):
    run(db, "begin concurrent", WRITE)
    db.execute("select value from many").close()
    rival.sql("delete from many where value > 150")
    db.execute("commit")
    assert rival.numbers == [0, 1, 0]


def test_a_default_that_is_random_is_stored_as_it_was_told(client, rival):
    rival.sql(
        "create table tokens(k primary key, v text default (hex(randomblob(9)))) without rowid"
    )
    told = run(client, "begin concurrent", "insert into tokens(k) values (1), (2) returning v")
    replay(client, rival)
    assert rival.sql("select v from tokens") == told


def test_what_the_dialect_makes_of_a_statement(postgres, rival):
    run(postgres, "begin concurrent", "set local application_name = 'x'", "truncate t, many")
    postgres.execute("insert into pairs values (cast(%s as int), %s)", ("4", "four"))
    replay(postgres, rival)
    assert (rival.numbers, rival.sql("select * from pairs")) == ([], [(4, "four")])


def test_a_statement_keeps_the_attached_table_that_it_was_compiled_for(db, rival):
    run(db, "attach ':memory:' as side", "create table side.tally as select 0 n")
    count = "update tally set n = n + 1"
    db.execute(count)
    rival.sql("create table tally as select 0 n")
    run(db, "begin concurrent", WRITE, count)
    assert not rival.finds_the_turn_free()
    db.execute("commit")
    assert rows(db, "select n from side.tally union all select n from main.tally") == [(2,), (0,)]


def test_a_later_change_of_rank_does_not_reach_an_earlier_statement(db, rival):
    rival.sql("create virtual table f using fts5(title, body)")
    rival.sql("insert into f values ('fig', 'x y z'), ('pear', 'fig fig fig')")
    rival.sql("insert into f values ('a', 'b'), ('c', 'd'), ('e', 'f')")
    run(
        db,
        "begin concurrent",
        "insert into pairs select 1, title from f('fig') order by rank limit 1",
        "insert into f(f, rank) values ('rank', 'bm25(100.0, 1.0)')",
    )
    replay(db, rival)
    assert rival.sql("select * from pairs") == [(1, "pear")]
    assert rows(db, "select title from f('fig') order by rank limit 1") == [("fig",)]


def test_a_table_that_was_missing_must_still_be(db, rival):
    run(db, "begin concurrent", WRITE)
    with fails("42P01"):
        db.execute("select * from missing")
    rival.sql("create table missing(x)")
    with conflict():
        db.execute("commit")


def test_a_kept_statement_does_not_keep_an_earlier_deferral(postgres, rival):
    """SQLite leaves RESTRICT out as it compiles under defer_foreign_keys, and the end of a
    transaction clears that flag without expiring statements."""
    rival.sql("""create table child(id primary key references t on delete restrict
                                    deferrable initially deferred) without rowid""")
    work = "begin concurrent", "delete from t where id = 3", "insert into t values (3, 7)"
    run(postgres, "pragma foreign_keys = on")
    run(postgres, "pragma defer_foreign_keys = on")
    run(postgres, *work)
    rival.commit_elsewhere()
    run(postgres, "commit")

    run(postgres, *work)
    rival.sql("insert into child values (3)")  # so the DELETE, run alone, would now be refused
    with conflict():
        run(postgres, "commit")
    rival.sql("drop table child")
