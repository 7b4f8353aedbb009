"""A development instance for tests, which never outlives the process that started it."""

import atexit
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from django.db import OperationalError

from sealite import _fork
from sealite.django._client import SEALITE

# A shell stands between this process and the server, and waits for the end of its input. That
# comes however this process ends, even by SIGKILL. $1 is the directory to remove, or empty.
_GUARDIAN = """
remove=$1; shift
"$@" & exec >&-
read -r _
kill $! 2>/dev/null; wait
[ -z "$remove" ] || rm -rf -- "$remove"
"""


class Instance:
    def __init__(self, directory: Path, options: Sequence[str], *, keep: bool = False) -> None:
        """Returns once it is ready. `options` are those of `sealite dev`."""
        self.profile = directory / "profile.toml"
        command = [*SEALITE, "dev", str(directory), "--runtime=native", *options]
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            self._guardian = subprocess.Popen(
                ["/bin/sh", "-c", _GUARDIAN, "sh", "" if keep else str(directory), *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,  # After Ctrl-C, the tests' clean-up still needs it.
            )
            atexit.register(self.stop)
            _fork.in_child(self, Instance._disown)
            if not any(line.startswith(b"ready") for line in self._guardian.stdout or ()):
                self.stop()
                log.seek(0)
                raise OperationalError(f"cannot start an instance for the tests:\n{log.read()}")

    def stop(self) -> None:
        atexit.unregister(self.stop)
        self._guardian.communicate(b"\n")

    def _disown(self) -> None:
        """A forked worker must neither stop its parent's instance, nor keep it alive."""
        atexit.unregister(self.stop)
        if self._guardian.stdin:
            self._guardian.stdin.close()
