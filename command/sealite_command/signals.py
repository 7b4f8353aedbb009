"""Cleaning up when a command is told to end."""

import contextlib
import signal
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def unwind_on_termination() -> Iterator[None]:
    """Have SIGTERM and SIGHUP run `finally` blocks, so that no temporary plaintext stays behind."""
    numbers = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
