"""What went into a measurement besides the source, recorded for whoever builds it again."""

import hashlib
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

_COMPILER = re.compile(rb"\0(GCC: \([ -~]+|[ -~]{0,32}clang version [ -~]+)(?=\0)")


def sha256(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def compilers(binary: Path) -> list[str]:
    """As they signed the binary's comment section."""
    content = binary.read_bytes()
    start = max(content.find(b"\0GCC: ("), 0)  # The C runtime's, which is linked first.
    return sorted({name.decode() for name in _COMPILER.findall(content, start, start + 512)})


def packages(libraries: Iterable[Path]) -> list[str]:
    """The Debian packages that hold them, as NAME=VERSION. Other systems have none to name."""
    if not shutil.which("dpkg-query"):
        return []
    # The loader and dpkg may disagree on whether /lib is /usr/lib.
    patterns = [f"*/{path.parent.name}/{path.name}" for path in libraries]
    found = _dpkg_query("--search", *patterns)
    names = {line.partition(": ")[0] for line in found if not line.startswith("diversion ")}
    if not names:
        return []
    return sorted(_dpkg_query("--show", "--showformat=${Package}=${Version}\n", *names))


def _dpkg_query(*arguments: str) -> list[str]:
    result = subprocess.run(["dpkg-query", *arguments], capture_output=True, text=True, check=False)
    return result.stdout.splitlines()
