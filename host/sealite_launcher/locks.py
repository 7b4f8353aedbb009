"""Host locks against two servers on the same files. They stop mistakes; the counter stops malice.

They are taken here because the host cannot see a lock taken inside Gramine.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path

from sealite.errors import OperationalError

# A killed launcher's server dies a moment after it, and holds the locks until then.
_PATIENCE_S = 2.0
_RETRY_S = 0.02


@contextlib.contextmanager
def locked(path: Path) -> Iterator[int]:
    """Lock a file or directory. A process that inherits the descriptor holds the lock too."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        deadline = time.monotonic() + _PATIENCE_S
        while not _try_lock(descriptor):
            if time.monotonic() > deadline:
                raise OperationalError(f"{path} is in use by another server; stop that one first")
            time.sleep(_RETRY_S)
        yield descriptor
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
