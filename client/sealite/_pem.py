"""PEM files as people save them, for libraries that read only the strict form."""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from sealite._files import PRIVATE
from sealite._settings import decode, read_file
from sealite.profile import Identity


def read_pem(path: Path, what: str) -> bytes:
    return _tidy(read_file(path, what))


@contextlib.contextmanager
def strict_identity(identity: Identity) -> Iterator[Identity]:
    """Files that OpenSSL can read, here or in a child. A tidied copy exists only in memory."""
    with (
        _strict(identity.certificate, "certificate (identity.certificate)") as certificate,
        _strict(identity.key, "key (identity.key)") as key,
    ):
        yield replace(identity, certificate=certificate, key=key)


@contextlib.contextmanager
def _strict(path: Path, what: str) -> Iterator[Path]:
    saved = read_file(path, what)
    if (tidy := _tidy(saved)) == saved:
        yield path
        return
    with os.fdopen(os.memfd_create("pem"), "wb", buffering=0) as copy:
        os.fchmod(copy.fileno(), PRIVATE)
        copy.write(tidy)
        yield Path("/proc/self").resolve() / "fd" / str(copy.fileno())


def _tidy(saved: bytes) -> bytes:
    # The text around a PEM block is free, and so is its encoding.
    lines = (line.strip() for line in decode(saved, errors="replace").splitlines())
    pem = "".join(f"{line}\n" for line in lines if line)
    return re.sub(r"(?m)^DEK-Info:.*\n", "\\g<0>\n", pem).encode()  # The one blank line it needs.
