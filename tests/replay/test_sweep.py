"""Damages every block of a small database in turn."""

import contextlib
import re

import pytest

from sealite import TamperError
from sealite.admin import Admin
from support.history import everything
from support.stored_format import BLOCK_BYTES, DATABASE, DIRECTORY, ROOT_BYTES, VOLUMES
from support.victims import EmbeddedVictim

pytestmark = pytest.mark.every_mode()


@contextlib.contextmanager
def damaged(path, address):
    with path.open("r+b", buffering=0) as file:
        offset = address * BLOCK_BYTES + address * 37 % BLOCK_BYTES
        file.seek(offset)
        [original] = file.read(1)
        for value in (original ^ 0x10, original):
            file.seek(offset)
            file.write(bytes([value]))
            if value != original:
                yield


def needed(history, volumes):
    root = history.layout.root.place * ROOT_BYTES // BLOCK_BYTES
    return {
        "root": set(range(root, root + ROOT_BYTES // BLOCK_BYTES)),
        "blocks": {b.address for b in history.blocks if b.volume in volumes}
        | {r.place for r in history.layout.records},
    }


def reopen_and_read(history):
    try:
        with history.victim.running() as sql:
            assert everything(sql) == history.answer
    except TamperError:
        return True
    return False


def verify(admin):
    reports = []
    with contextlib.suppress(TamperError):
        admin.verify(lambda *_: None, reports.append)
        assert not reports
    return reports


def sweep(history, is_noticed):
    noticed = {name: set() for name in history.latest}
    for name, content in history.latest.items():
        for address in range(len(content) // BLOCK_BYTES):
            with damaged(history.victim.home.data / name, address):
                if is_noticed(name, address):
                    noticed[name].add(address)
    assert history.victim.files() == history.latest
    return noticed


def test_exactly_the_blocks_in_use_are_noticed(history):
    """Embedded, by opening again and reading all. Served, by `verify` while it runs."""
    if isinstance(history.victim, EmbeddedVictim):
        if history.mode.oblivious:
            pytest.skip("oblivious: each read moves the blocks")
        assert sweep(history, lambda *_: reopen_and_read(history)) == needed(history, {DATABASE})
        return

    with history.victim.running(), Admin(history.victim.home.profile) as admin:

        def is_named(name, address):
            reports = verify(admin)
            if name == "blocks":
                assert [int(re.match(r"block (\d+)", r)[1]) for r in reports] in ([], [address])
            return bool(reports)

        assert sweep(history, is_named) == needed(history, range(VOLUMES))


@pytest.mark.long
def test_each_block_in_use_with_a_restart(history):
    """An oblivious database reads them all in the shuffle that follows an unclean close."""
    if history.mode.oblivious:
        history.assert_query_fails(history.with_older_page(), TamperError)
        history.victim.present(history.latest)
    step = 20 if history.mode.oblivious and not isinstance(history.victim, EmbeddedVictim) else 1
    # The log may have replaced all that a node of its tree refers to.
    nodes = {block.address for block in history.blocks if block.level and history.mode.oblivious}
    for name, addresses in needed(history, {history.volume, DIRECTORY}).items():
        for address in sorted(addresses - nodes)[::step]:
            with damaged(history.victim.home.data / name, address):
                assert reopen_and_read(history), (name, address)
