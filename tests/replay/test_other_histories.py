"""The host presents files that are whole and not older, but of another line of commits."""

import pytest

from sealite import StaleDataError, SupersededError, TamperError
from support.history import History, block, with_block
from support.victims import EmbeddedVictim

pytestmark = pytest.mark.every_mode("embedded-linear")

MOVES = "select * from moves"


def test_another_databases_files(history, make_victim, tmp_path):
    """Embedded, the two share their key. Served, they share the build."""
    embedded = isinstance(history.victim, EmbeddedVictim)
    key = history.victim.master_key()
    victim = EmbeddedVictim(tmp_path / "other", key, history.mode) if embedded else make_victim()
    other = History(victim)
    assert (
        history.mode.oblivious or other.layout.counter.sequence == history.layout.counter.sequence
    )

    history.assert_refused(other.latest, TamperError)
    for name in history.latest:
        history.assert_refused(history.latest | {name: other.latest[name]}, TamperError)
    address = history.pages[-1].address
    files = with_block(history.latest, address, block(other.latest, address))
    history.assert_query_fails(files, TamperError)


def test_unanchored_commit_held_back_and_presented_after_a_later_one(victim):
    with victim.running() as sql:
        sql("create table moves(move)")
        before_the_swap = victim.read_counter()
        sql("insert into moves values ('held back')")
        held_back = victim.files()
        held_sequence = victim.layout().counter.sequence
    victim.present(held_back)
    victim.set_counter(before_the_swap)  # as if the host had stopped it between sync and swap

    with victim.running() as sql:
        assert sql(MOVES) == []
        sql("insert into moves values ('acknowledged')")
    latest = victim.files()
    if not victim.home.mode.oblivious:  # a bare number would take either
        assert victim.layout().counter.sequence == held_sequence

    victim.present(held_back)
    with pytest.raises(StaleDataError), victim.running():
        pass
    assert victim.files() == held_back
    victim.present(latest)
    with victim.running() as sql:
        assert sql(MOVES) == [("acknowledged",)]


def test_two_live_copies(victim, tmp_path):
    """The locks keep two copies off one counter file, so the test carries its value across."""
    with victim.running() as first:
        first("create table moves(move)")
        first("insert into moves values ('before the fork')")
        copy = victim.clone(tmp_path / "copy")
        with copy.running() as second:
            victim.set_counter(copy.read_counter())
            with pytest.raises(SupersededError):
                first("insert into moves values ('on the loser')")
            with pytest.raises(SupersededError):
                first(MOVES)
            assert victim.read_counter() == copy.read_counter()
            second("insert into moves values ('on the survivor')")
            assert second(MOVES) == [("before the fork",), ("on the survivor",)]

    victim.set_counter(copy.read_counter())
    with pytest.raises(StaleDataError), victim.running():
        pass


def test_copy_that_missed_a_commit_cannot_start(victim, tmp_path):
    with victim.running() as first:
        first("create table moves(move)")
        copy = victim.clone(tmp_path / "copy")
        first("insert into moves values ('after the copy')")
        copy.set_counter(victim.read_counter())
        with pytest.raises(StaleDataError), copy.running():
            pass
        assert copy.read_counter() == victim.read_counter()
        first("insert into moves values ('still serving')")
