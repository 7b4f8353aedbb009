"""A cluster of three etcd members on loopback, as the tests start it."""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import CHECKOUT


@contextlib.contextmanager
def etcd_counter(directory: Path) -> Iterator[str]:
    """Gives the counter's URI."""
    sys.path.append(str(CHECKOUT / "tests"))
    with importlib.import_module("support.etcd").Cluster(directory, 3) as cluster:
        yield cluster.uri
