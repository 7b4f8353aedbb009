"""Runs a program in the foreground, as if the user had started it."""

import signal
import subprocess
from collections.abc import Mapping, Sequence

from sealite.errors import ConfigurationError

_FORWARDED = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
# The terminal sends these to the child as well, and it decides what they mean.
_LEFT_TO_CHILD = (signal.SIGINT, signal.SIGQUIT)


def run_child(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Return the exit status, or minus the signal that ended the program."""
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def on_signal(number: int, _: object) -> None:
        if child is None:
            early.append(number)
        elif number in _FORWARDED:
            child.send_signal(number)

    previous = {
        number: signal.signal(number, on_signal)
        for number in (*_FORWARDED, *_LEFT_TO_CHILD)
        if signal.getsignal(number) != signal.SIG_IGN  # As under nohup: the child inherits that.
    }
    try:
        try:
            # Inherited descriptors stay open, for arguments such as <(command).
            child = subprocess.Popen(command, env=environment, close_fds=False)
        except OSError as error:
            raise ConfigurationError(f"cannot run {command[0]}: {error.strerror}") from None
        for number in early:
            child.send_signal(number)
        return child.wait()
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
