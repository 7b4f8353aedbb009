"""Makes a multi-party database and its backup: `PYTHONPATH=tests python make_parties.py N`.

An archive that has been committed is never made again. Its keys are for these tests only.
Archive 1 is from the first release, which kept no list of the schema's steps.
"""

import sys
import tarfile
import tempfile
from pathlib import Path

from make_backup import anonymous

from support.parties import Parties
from support.tpm import Swtpm

HERE = Path(__file__).parent


def main(version):
    with (
        tempfile.TemporaryDirectory() as scratch,
        Swtpm(Path(scratch, "tpm")) as tpm,
        Parties(Path(scratch, "site"), tpm.uri).create() as site,
        tarfile.open(HERE / f"parties-{version}.tar.xz", "x:xz") as archive,
    ):
        archive.add(site.backup(), "backup", filter=anonymous)
        site.machine.stop()
        Path(scratch, "tpm-state").write_bytes(tpm.save())
        archive.add(Path(scratch, "tpm-state"), "tpm-state", filter=anonymous)
        archive.add(site.machine.data, "data", filter=anonymous)
        archive.add(site.charter, "charter.toml", filter=anonymous)
        archive.add(site.deployment.keys, "keys", filter=anonymous)


if __name__ == "__main__":
    main(int(sys.argv[1]))
