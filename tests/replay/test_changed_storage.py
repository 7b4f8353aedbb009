"""The host stops the database, and changes, cuts or removes what it stored."""

import shutil

import pytest

from sealite import CounterError, TamperError
from support.history import block, flipped, root_slot, with_block, with_root_slot
from support.stored_format import BLOCK_BYTES, ROOT_BYTES, SPACE, digest

pytestmark = pytest.mark.every_mode("embedded-linear")

DAMAGE = {"flipped": flipped, "zeroed": lambda content: bytes(len(content))}


def redigested(link):
    """A link's digest needs no key, so the host can make a changed link look whole."""
    return link[:-32] + digest(link[:-32])


@pytest.mark.parametrize("damage", DAMAGE)
def test_data_block(history, damage):
    address = history.pages[-1].address
    files = with_block(history.latest, address, DAMAGE[damage](block(history.latest, address)))
    history.assert_query_fails(files, TamperError)


def test_two_blocks_exchanged_and_then_put_right(history):
    one, other = (page.address for page in history.pages[-2:])
    files = with_block(history.latest, one, block(history.latest, other))
    history.assert_query_fails(with_block(files, other, block(history.latest, one)), TamperError)
    history.assert_served(history.latest)


def test_node_of_the_page_map(history):
    address = history.layout.page_maps[history.volume].top.address
    files = with_block(history.latest, address, flipped(block(history.latest, address)))
    history.assert_query_fails(files, TamperError)


def test_space_map_which_can_be_rebuilt(history):
    [address] = (b.address for b in history.blocks if (b.volume, b.level) == (SPACE, 0))
    files = with_block(history.latest, address, flipped(block(history.latest, address)))
    history.assert_served(files)


@pytest.mark.parametrize("disguise", [bytes, redigested], ids=["plainly", "disguised"])
def test_log_record(history, disguise):
    record = history.layout.records[1]
    files = with_block(history.latest, record.place, disguise(flipped(record.stored)))
    history.assert_refused(files, TamperError)


@pytest.mark.parametrize("damage", DAMAGE)
def test_anchored_root_slot(history, damage):
    root = history.layout.root
    files = with_root_slot(history.latest, root.place, DAMAGE[damage](root.stored))
    history.assert_refused(files, TamperError)


def test_root_slot_that_is_not_in_use(history):
    slot = 1 - history.layout.root.place
    damaged = flipped(root_slot(history.latest, slot))
    history.assert_served(with_root_slot(history.latest, slot, damaged))


@pytest.mark.parametrize("name", ["root", "blocks"])
@pytest.mark.parametrize("fate", ["truncated", "emptied", "deleted"])
def test_file(history, name, fate):
    last_needed = {
        "root": history.layout.root.place * ROOT_BYTES,
        "blocks": max(b.address for b in history.blocks) * BLOCK_BYTES,
    }
    size = last_needed[name] + 100 if fate == "truncated" else 0
    files = history.latest | {name: history.latest[name][:size]}
    if fate == "deleted":
        del files[name]
    history.assert_refused(files, TamperError)


def test_files_extended(history):
    history.assert_served({name: old + b"\xa5" * 5000 for name, old in history.latest.items()})


def test_emptied_directory_is_not_created_anew(history):
    history.assert_refused({}, TamperError)
    history.assert_refused({"root": b"", "blocks": b""}, TamperError)


def test_missing_directory_and_then_the_right_one(history):
    shutil.rmtree(history.victim.home.data)
    with pytest.raises(TamperError), history.victim.running():
        pass
    assert not history.victim.home.data.exists()
    history.assert_served(history.latest)


def test_data_without_its_counter_is_not_adopted(history):
    saved = history.victim.read_counter()
    history.victim.set_counter(b"")
    try:
        history.assert_refused(history.latest, CounterError)
    finally:
        history.victim.set_counter(saved)
