"""Makes the archives for a new format: `PYTHONPATH=tests python tests/format/make_archives.py N`.

An archive that has been committed is never made again. Its keys are for these tests only.
"""

import itertools
import shutil
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from support.embedded import Embedded
from support.instance import Instance
from support.stored_format import BLOCK_BYTES, StoredDatabase
from support.users import add_user, define

HERE = Path(__file__).parent
LOG_BLOCKS = 1024


def populate(sealed):
    def root():
        return StoredDatabase(sealed.data, sealed.counter).root

    with closing(sealed.connect(isolation_level=None)) as db:
        db.execute("pragma auto_vacuum = incremental")
        db.executescript((HERE / "first_part.sql").read_text())
        first_root = root()
        versions = itertools.count()
        while root() == first_root:  # until the log is full, and there is a checkpoint
            db.execute(f"pragma user_version = {next(versions)}")
        db.executescript((HERE / "log_tail.sql").read_text())


def enrol(instance):
    instance.sql("create table t(a, b)")
    define(instance, "add(a INTEGER) AS insert into t values (:a, caller()) returning b")
    add_user(instance, "second", "owner")
    add_user(instance, "writer", "read-write")
    add_user(instance, "reader", "read-only")
    grants = ("select:t.a", "insert:t", "update:t.a", "delete:t", "call:add")
    add_user(instance, "grantee", "grants", *grants)
    add_user(instance, "caller", "procedures")


def blank_old_records(sealed):
    """They no longer count, and would not compress."""
    kept = {record.place for record in StoredDatabase(sealed.data, sealed.counter).records}
    with (sealed.data / "blocks").open("r+b") as file:
        for address in set(range(LOG_BLOCKS)) - kept:
            file.seek(address * BLOCK_BYTES)
            file.write(bytes(BLOCK_BYTES))


def pack(sealed, name):
    def anonymous(member):
        member.uid = member.gid = member.mtime = 0
        member.uname = member.gname = ""
        return member

    blank_old_records(sealed)
    with tarfile.open(HERE / name, "x:xz") as archive:
        archive.add(sealed.directory, ".", filter=anonymous)


def main(version):
    with tempfile.TemporaryDirectory() as scratch:
        embedded = Embedded(Path(scratch, "embedded"))
        populate(embedded)
        pack(embedded, f"embedded-{version}.tar.xz")

        for name, fill in ("instance", populate), ("catalog", enrol):
            with Instance(Path(scratch, name)).start() as instance:
                fill(instance)
            shutil.rmtree(instance.directory / "platform")  # It will be opened on other machines.
            pack(instance, f"{name}-{version}.tar.xz")


if __name__ == "__main__":
    main(int(sys.argv[1]))
