"""The launcher's background threads."""

import signal
import threading
from collections.abc import Callable


def start_thread(target: Callable[[], object]) -> threading.Thread:
    """It takes no signal: only the main thread runs Python's handlers, and it would sleep on."""
    thread = threading.Thread(target=target, daemon=True)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        thread.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    return thread
