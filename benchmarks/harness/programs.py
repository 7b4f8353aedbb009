"""Running a program to its end."""

import re
import shlex
import subprocess
from typing import Any

from benchmarks.harness.measure import BenchmarkError, check


def output_of(*command: object, **options: Any) -> str:  # The options are subprocess.run's.
    words = [str(word) for word in command]
    options.setdefault("input", "")
    done = subprocess.run(words, capture_output=True, text=True, check=False, **options)
    said = done.stdout[-500:] + done.stderr[-1500:]
    check(done.returncode == 0, f"{shlex.join(words)} exited with {done.returncode}:\n{said}")
    return str(done.stdout)


def number_in(report: str, pattern: str) -> float:
    if not (found := re.search(pattern, report)):
        raise BenchmarkError(f"found no {pattern!r} in:\n{report}")
    return float(found[1])
