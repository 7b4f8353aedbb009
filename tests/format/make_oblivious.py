"""Makes oblivious archives: `PYTHONPATH=tests python tests/format/make_oblivious.py N`.

An archive that has been committed is never made again. Its keys are for these tests only.
"""

import random
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from make_backup import anonymous

from support.embedded import Embedded
from support.modes import LINEAR
from support.site import Site
from support.stored_format import BLOCK_BYTES, StoredDatabase

HERE = Path(__file__).parent
FILLERS = 54  # They fill the tree, and reading one takes a single path: both favour the stash.


def populate(db):
    db.execute("pragma auto_vacuum = incremental")
    for number in range(FILLERS):
        db.execute(f"create table filler_{number} as select {number} as number")
    for script in ("first_part.sql", "log_tail.sql"):
        db.executescript((HERE / script).read_text())


def layout(embedded):
    return StoredDatabase(embedded.data, embedded.counter, embedded.key)


def blank_unused_blocks(embedded):
    stored, file = layout(embedded), embedded.data / "blocks"
    kept = {block.address for block in stored.live_blocks} | {r.place for r in stored.records}
    with file.open("r+b") as blocks:
        for address in set(range(file.stat().st_size // BLOCK_BYTES)) - kept:
            blocks.seek(address * BLOCK_BYTES)
            blocks.write(bytes(BLOCK_BYTES))


def main(version):
    with tempfile.TemporaryDirectory() as scratch:
        embedded = Embedded(Path(scratch, "embedded"), mode=LINEAR)
        with closing(embedded.connect()) as db:
            populate(db)
            while not layout(embedded).tree().stash:
                db.execute(f"select * from filler_{random.randrange(FILLERS)}").fetchall()
        blank_unused_blocks(embedded)
        with tarfile.open(HERE / f"embedded-{version}.tar.xz", "x:xz") as archive:
            archive.add(embedded.directory, ".", filter=anonymous)

        with (
            Site(Path(scratch, "site"), "alice", mode=LINEAR) as site,
            tarfile.open(HERE / f"backup-{version}.tar.xz", "x:xz") as archive,
        ):
            with site.create().connect() as db:
                db.execute("drop table t")
                populate(db)
            archive.add(site.backup(), "backup", filter=anonymous)
            archive.add(site.deployment.keys, "keys", filter=anonymous)


if __name__ == "__main__":
    main(int(sys.argv[1]))
