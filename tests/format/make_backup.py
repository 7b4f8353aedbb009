"""Makes a new format's backup: `PYTHONPATH=tests python tests/format/make_backup.py N`.

An archive that has been committed is never made again. Its keys are for these tests only.
"""

import sys
import tarfile
import tempfile
from pathlib import Path

from support.site import Site

HERE = Path(__file__).parent


def anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def main(version):
    with (
        tempfile.TemporaryDirectory() as scratch,
        Site(Path(scratch), "alice", "bob", "carol", threshold=2).create() as site,
        tarfile.open(HERE / f"backup-{version}.tar.xz", "x:xz") as archive,
    ):
        site.sql("create table long as select printf('%070000d', 1) as text")  # for a second piece
        archive.add(site.backup(), "backup", filter=anonymous)
        archive.add(site.deployment.keys, "keys", filter=anonymous)


if __name__ == "__main__":
    main(int(sys.argv[1]))
