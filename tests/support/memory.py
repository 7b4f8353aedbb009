"""A server's memory, as the kernel sees it. All is in bytes."""

import re
from pathlib import Path

from support import CHECKOUT

MIB = 1 << 20
_LIMITS = (CHECKOUT / "server/limits/limits.h").read_text()
SEATS_MAX = int(re.search(r"SL_SEATS_MAX (\d+)", _LIMITS)[1])
STACK_BYTES = int(re.search(r"SL_STACK_BYTES \(\(size_t\)(\d+) << 20\)", _LIMITS)[1]) * MIB


def memory(pid, field):
    return int(re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]) << 10


def stacks(pid):
    """How much of each seat's stack has ever been touched."""
    text = Path(f"/proc/{pid}/smaps").read_text()
    mappings = re.findall(r"^Size: +(\d+) kB$.*?^Rss: +(\d+) kB$", text, re.DOTALL | re.MULTILINE)
    return [int(touched) << 10 for size, touched in mappings if int(size) << 10 == STACK_BYTES]
