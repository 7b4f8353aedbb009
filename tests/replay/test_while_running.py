"""The host changes the files under a database that is open."""

import contextlib
import os
from pathlib import Path

import pytest

from sealite import StaleDataError, TamperError
from support.history import SCHEMA, block, everything, flipped, pay, with_block
from support.victims import overwrite

pytestmark = pytest.mark.every_mode("embedded-linear")


def last_block(history, change):
    address = history.pages[-1].address
    return with_block(history.latest, address, change(block(history.latest, address)))


def exchanged_blocks(history):
    one, other = (b.address for b in history.pages[-2:])
    files = with_block(history.latest, one, block(history.latest, other))
    return with_block(files, other, block(history.latest, one))


ATTACKS = {
    "older directory": lambda history: history.early,
    "data file of one commit ago": lambda history: history.previous,
    "older block": lambda history: history.with_older_page(),
    "flipped block": lambda history: last_block(history, flipped),
    "zeroed block": lambda history: last_block(history, lambda old: bytes(len(old))),
    "exchanged blocks": exchanged_blocks,
    "truncated data file": lambda history: (
        history.latest | {"blocks": history.latest["blocks"][: history.pages[-1].address * 4096]}
    ),
    "emptied data file": lambda history: history.latest | {"blocks": b""},
}


@pytest.mark.parametrize("attack", ATTACKS)
def test_blocks_that_have_not_been_read_yet(history, attack):
    files = ATTACKS[attack](history)
    with history.victim.running() as sql:
        history.victim.present(files)
        with pytest.raises(TamperError):
            everything(sql)
        assert history.victim.files() == files
        history.victim.present(history.latest)
        assert everything(sql) == history.answer


def unless_noticed(mode):
    """A small cache soon has to read again."""
    return contextlib.suppress(TamperError) if mode.cache_mib else contextlib.nullcontext()


def test_what_is_in_memory_stays_the_latest_whatever_the_files_say(history):
    with history.victim.running() as sql:
        everything(sql)
        for attack in ATTACKS.values():
            history.victim.present(attack(history))
            with unless_noticed(history.mode):
                assert everything(sql) == history.answer


def test_root_and_log_are_not_read_again(history):
    files = history.latest | {"root": history.early["root"]}
    for record in history.layout.records:
        files = with_block(files, record.place, bytes(len(record.stored)))
    with history.victim.running() as sql:
        history.victim.present(files)
        assert everything(sql) == history.answer


def test_files_extended_and_then_deleted(history):
    with history.victim.running() as sql:
        history.victim.present({name: old + b"\xa5" * 5000 for name, old in history.latest.items()})
        history.victim.present({})
        assert everything(sql) == history.answer


def test_commit_on_top_of_files_that_were_rolled_back(victim):
    """It builds on what is in memory, so the next open misses the commit in between."""
    with victim.running() as sql:
        for statement in SCHEMA:
            sql(statement)
        older = victim.files()
        pay(sql)
        victim.present(older)
        with unless_noticed(victim.home.mode):
            pay(sql)
            assert sql("select balance from accounts where id = 1") == [(102,)]
    with pytest.raises(StaleDataError), victim.running():
        pass


def spill_files(pid):
    """They have no name, but the host reaches them through the process."""
    found = []
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if "sealite-spill-" in os.readlink(descriptor):  # noqa: PTH115
                found.append(descriptor)
    return found


@pytest.mark.ordinary_only("temporary files stay in memory")
def test_replayed_temporary_file(history):
    with history.victim.running() as sql:
        sql("pragma temp.cache_size = 10")
        sql("pragma temp.journal_mode = memory")
        sql(
            """create temp table scratch as with recursive n(i) as (select 1 union all
               select i + 1 from n where i < 4000) select 1 as version, zeroblob(900) from n"""
        )
        [spill] = spill_files(history.victim.pid)
        older = spill.read_bytes()
        sql("update scratch set version = 2")
        assert sql("select sum(version) from scratch") == [(8000,)]

        overwrite(spill, older)
        with pytest.raises(TamperError):
            sql("select sum(version) from scratch")
