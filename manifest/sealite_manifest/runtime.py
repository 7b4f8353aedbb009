"""The three runtimes that an enclave can be built for, and how an installed Gramine is known."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

RUNTIMES = NATIVE, DIRECT, SGX = "native", "gramine-direct", "gramine-sgx"

APPLICATION = "sealite"
"""Gramine finds sealite.manifest, sealite.manifest.sgx and sealite.sig by this name."""


def platform_of(runtime: str) -> str:
    return "sgx" if runtime == SGX else "simulated"


@dataclass(frozen=True)
class Installation:
    version: str
    pal: Path
    """The part of Gramine that is loaded first, and that no manifest names."""

    @classmethod
    def of(cls, command: Path) -> Self | None:
        """Read, and do not run, the script that is gramine-sgx or gramine-direct."""
        script = command.read_text(errors="replace")
        version = re.search(r'"Gramine (\d[^"]*)"', script)
        pal = re.search(r"^LIBPAL_PATH=(.+)$", script, re.MULTILINE)
        return cls(version[1], Path(pal[1])) if version and pal else None
