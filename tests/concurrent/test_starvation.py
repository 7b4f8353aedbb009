"""After three conflicts in a row, one transaction takes the turn before it reads."""

import pytest

from support.rival import READ, SPOIL, WRITE, conflict, run


def lose(client, rival, begin, times):
    for _ in range(times):
        run(client, begin, READ)
        rival.sql(SPOIL)
        with conflict():
            run(client, WRITE, "commit")
        client.execute("rollback")


@pytest.mark.parametrize("begin", ["begin", "begin concurrent"])
def test_the_fourth_attempt_cannot_lose_and_the_next_is_as_the_first(client, rival, begin):
    for _ in range(2):
        lose(client, rival, begin, times=3)
        run(client, begin, READ)
        assert not rival.finds_the_turn_free()
        run(client, WRITE, "commit")
    assert rival.numbers == [60, 2, 0]


def test_a_commit_starts_the_count_again(db, rival):
    for _ in range(3):
        lose(db, rival, "begin concurrent", times=2)
        run(db, "begin concurrent", READ, WRITE)
        assert rival.finds_the_turn_free()
        db.execute("commit")


def test_a_look_between_attempts_does_not(db, rival):
    for _ in range(3):
        lose(db, rival, "begin concurrent", times=1)
        run(db, READ)
    run(db, "begin concurrent", READ)
    assert not rival.finds_the_turn_free()


def test_a_read_only_transaction_leaves_the_turn_to_the_next(postgres, rival):
    lose(postgres, rival, "begin", times=3)
    run(postgres, "begin read only", READ)
    assert rival.finds_the_turn_free()
    run(postgres, "commit", "begin", READ)
    assert not rival.finds_the_turn_free()
