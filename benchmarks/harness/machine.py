"""What a reader needs to know of the machine and the software behind a figure."""

import os
import platform
import re
import sqlite3
from pathlib import Path

from benchmarks import CHECKOUT
from benchmarks.harness.measure import BenchmarkError
from benchmarks.harness.programs import output_of


def describe(scratch: Path) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    disk = _ask("findmnt", "--noheadings", "--output=FSTYPE,SOURCE", "--target", scratch)
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{memory / 2**30:.0f} GiB, {disk}, Linux {platform.release()}, "
        f"SQLite {sqlite3.sqlite_version}, "
        f"Sealite {_ask('git', '-C', CHECKOUT, 'describe', '--always', '--dirty')}, no SGX used. "
        f"Load average at the start: {os.getloadavg()[0]:.1f}"
    )


def _ask(*command: object) -> str:
    try:
        return " ".join(output_of(*command).split())
    except (OSError, BenchmarkError):
        return "unknown"
