"""The files stop growing under steady updates, shrink with the data, and rest near its size."""

import random
from contextlib import closing

import pytest

from support.command import wait_until
from support.differential import fill, scalar
from support.stored_format import StoredDatabase

MIB = 1 << 20
ROWS = 12_000  # 47 MiB, so that a second copy of the data would break the bound.


def stored_bytes(sealed):
    return sum(file.stat().st_size for file in (*sealed.data.iterdir(), sealed.counter))


def bound(db):
    """1.05 times plain SQLite's file, and 16 MiB."""
    return 1.05 * scalar(db, "pragma page_count") * scalar(db, "pragma page_size") + 16 * MIB


def put_to_rest(sealed, db):
    db.close()
    if hasattr(sealed, "stop"):
        assert sealed.stop() == 0


def update_steadily(db, rng):
    """Writes 36 MiB. The second call passes a checkpoint."""
    for _ in range(160):
        db.execute("update t set x = randomblob(4000) where rowid % 7 = ?", (rng.randrange(7),))


@pytest.mark.parametrize("stalled_reader", [False, True])
def test_steady_updates_stop_growing_the_files(sealed, db, stalled_reader):
    rng = random.Random(1)
    db.executescript(f"create table t(x); {fill(400, 4000)}")
    with closing(sealed.connect(isolation_level=None)) as reader:
        if stalled_reader:
            reader.execute("begin")
        before = reader.execute("select * from t").fetchall()
        update_steadily(db, rng)
        warmed_up = stored_bytes(sealed)
        update_steadily(db, rng)
        assert stored_bytes(sealed) <= warmed_up + MIB / 4
        assert (reader.execute("select * from t").fetchall() == before) == stalled_reader


@pytest.mark.parametrize(
    ("setting", "shrinking"),
    [
        ("none", "delete from t where rowid % 10; vacuum"),
        ("full", "delete from t where rowid % 10"),
        ("incremental", "delete from t where rowid % 10; pragma incremental_vacuum"),
    ],
    ids=["vacuum", "auto_vacuum", "incremental_vacuum"],
)
def test_the_files_shrink_with_the_data_while_open(sealed, db, setting, shrinking):
    db.executescript(f"pragma auto_vacuum = {setting}; create table t(x); {fill(ROWS, 4000)}")
    assert stored_bytes(sealed) > ROWS * 4000
    db.executescript(shrinking)
    limit = bound(db)
    assert limit < 22 * MIB
    wait_until(lambda: stored_bytes(sealed) <= limit, "the files to shrink")
    assert scalar(db, "pragma integrity_check") == "ok"


@pytest.mark.parametrize(
    "work",
    ["update t set x = randomblob(4000)", "vacuum", f"begin; {fill(ROWS, 4000)}; rollback"],
    ids=["update", "vacuum", "rollback"],
)
def test_at_rest_the_files_are_little_larger_than_plain_sqlites(sealed, db, work):
    db.executescript(f"create table t(x); {fill(ROWS, 4000)}; {work}")
    limit = bound(db)
    put_to_rest(sealed, db)
    assert stored_bytes(sealed) <= limit


def test_an_idle_server_gives_space_back(native_instance):
    with closing(native_instance.connect(isolation_level=None)) as db:
        db.executescript(
            f"create table t(x); {fill(ROWS, 4000)}; update t set x = randomblob(4000)"
        )
        limit = bound(db)
        wait_until(lambda: stored_bytes(native_instance) <= limit, "the files to shrink")


def test_no_block_leaks(embedded):
    with closing(embedded.connect()) as db:
        db.execute("create table t(x)")
        for work in (
            fill(ROWS, 4000),
            f"begin; {fill(3000)}; rollback",
            "update t set x = 1 where rowid % 100 = 0",
            "delete from t where rowid % 10; vacuum",
        ):
            db.executescript(work)
            stored = StoredDatabase(embedded.data, embedded.counter, embedded.key)
            needed = {block.address for block in stored.live_blocks}
            assert stored.used_addresses() == needed | set(range(stored.log_blocks))


def test_small_commits_keep_their_blocks_together_and_share_no_secret(embedded):
    rng = random.Random(1)
    with closing(embedded.connect()) as db:
        db.executescript(f"create table t(x); {fill(2000, 4000)}")
        for _ in range(100):
            rows = rng.sample(range(1, 2001), 4)
            db.execute("update t set x = randomblob(4000) where rowid in (?, ?, ?, ?)", rows)
            db.commit()
        stored = StoredDatabase(embedded.data, embedded.counter, embedded.key)
        for body in stored.bodies[-90:]:
            addresses = [change.reference.address for change in body.changes]
            assert addresses == list(range(addresses[0], addresses[0] + 4))  # Not page 1.
        secrets = [change.reference.key for body in stored.bodies for change in body.changes]
        secrets += [link.salt for link in stored.chain]
        assert len(set(secrets)) == len(secrets)


def test_the_buckets_of_an_oblivious_tree_stay_together(embedded):
    with closing(embedded.connect(embedded.uri(oblivious=1, cache_mib=1))) as db:
        db.executescript(f"create table t(x); {fill(300, 4000)}")
        db.execute("pragma sealite_budget = 4")  # So that each read commits.
        for row in range(1, 151):
            assert scalar(db, f"select length(x) from t where rowid = {row}") == 4000
    stored = StoredDatabase(embedded.data, embedded.counter, embedded.key)
    slots = {b.index: b.address for b in stored.live_blocks if (b.volume, b.level) == (5, 0)}
    whole = [slots[first + 3] == slots[first] + 3 for first in range(0, len(slots), 4)]
    assert sum(whole) > 0.8 * len(whole)
