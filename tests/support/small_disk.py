"""A file system that can really be filled: a tmpfs, in namespaces of its own. It takes no root."""

import contextlib
import errno
import itertools
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

_MOUNT = 'mount -t tmpfs -o size=48m,nr_inodes=128 small "$0" && echo mounted && exec cat'


@dataclass(frozen=True)
class SmallDisk:
    path: Path
    """It leads to the disk from inside the namespaces and from outside."""
    prefix: list[str]
    """Runs a command inside."""

    def fill(self, leaving=0):
        """Takes all but `leaving` bytes. If that is none, no file can be made either."""
        filler = self.path / "filler"
        filler.mkdir()
        (filler / "bytes").write_bytes(bytes(shutil.disk_usage(self.path).free - leaving))
        if not leaving:
            with pytest.raises(OSError, match=rf"Errno {errno.ENOSPC}"):
                all((filler / str(number)).touch() is None for number in itertools.count())

    def make_room(self):
        shutil.rmtree(self.path / "filler")


@contextlib.contextmanager
def small_disk(mount_point):
    mount_point.mkdir()
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", _MOUNT, mount_point]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as holder:
        if (said := holder.stdout.readline().strip()) != "mounted":
            pytest.skip(f"a tmpfs cannot be mounted in a user namespace here ({said})")
        yield SmallDisk(
            Path(f"/proc/{holder.pid}/root{mount_point}"),
            ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"],
        )
