"""Runs the store's simulator, or that of whole sessions."""

import os
import subprocess

from support import BUILD


def simulate(program, mode, first_seed, runs):
    """How often each event happened."""
    # An abort, unlike the sanitizers' usual exit, lets the simulator print its seed.
    options = dict.fromkeys(["ASAN_OPTIONS", "UBSAN_OPTIONS"], "abort_on_error=1")
    command = [BUILD / program, mode, str(first_seed), str(runs)]
    result = subprocess.run(command, env=os.environ | options, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    lines = (line.split(maxsplit=1) for line in result.stdout.splitlines())
    return {event: int(count) for count, event in lines}
