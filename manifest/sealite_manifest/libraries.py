"""The shared libraries that a server loads, and so trusts, and whether they are current."""

import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sealite._installation import server_binary
from sealite.errors import ConfigurationError
from sealite_manifest.build import SERVER, Build
from sealite_manifest.runtime import NATIVE

_LDD_LINE = re.compile(r"^\s*(?:(\S+) => )?(/.*) \(0x[0-9a-f]+\)$", re.MULTILINE)
_GUIDE = "(see docs/guide/install.md)"
_SQLITE_VERSION = re.compile(rb"(?<![\w.-])3\.(\d\d)\.\d\d?(?=\0)")
_OLDEST_SQLITE = 53
_MBEDTLS_BY_ABI = {14: "2.28", 21: "3.6"}
_OLDEST_MBEDTLS_ABI = 21


@dataclass(frozen=True)
class Library:
    name: str
    text: str
    step: str | None = None
    """What to install, or None if it is current."""


def shared_libraries(binary: Path) -> dict[str, Path]:
    """All that the binary loads, the loader included, by the names that it asks for."""
    try:
        ldd = subprocess.run(
            ["ldd", binary.absolute()], capture_output=True, text=True, check=False
        )
    except FileNotFoundError:
        raise ConfigurationError("ldd is not on PATH; install it") from None
    if ldd.returncode != 0:
        raise ConfigurationError(f"ldd failed on {binary}: {(ldd.stderr or ldd.stdout).strip()}")
    if missing := re.findall(r"(\S+) => not found", ldd.stdout):
        raise ConfigurationError(f"{binary} needs {', '.join(missing)}; install them")
    found = {Path(name or path).name: Path(path) for name, path in _LDD_LINE.findall(ldd.stdout)}
    return dict(sorted(found.items()))


def review(build: Build | None) -> list[Library]:
    """Those of a build, or else of the installed server. A native build runs on this machine's."""
    try:
        if build and build.runtime != NATIVE:
            files = {path.name: path for path in build.directory.glob("lib/*")}
        else:
            files = shared_libraries(build.directory / SERVER if build else server_binary())
        return [_sqlite(files), _mbedtls(files)]
    except (ConfigurationError, OSError, ValueError) as error:
        return [
            Library("Libraries", f"cannot be checked: {error}", f"Check them by hand {_GUIDE}.")
        ]


def _sqlite(files: Mapping[str, Path]) -> Library:
    """The file may be another system's, so it is searched, and never loaded."""
    step = (
        f"Install SQLite 3.{_OLDEST_SQLITE} or later in DIR, "
        f"and build with SQLITE_PREFIX=DIR {_GUIDE}."
    )
    _, path = _find(files, "libsqlite3.so")
    if not (found := _SQLITE_VERSION.search(path.read_bytes())):
        return Library("SQLite", f"{path} does not tell its version", step)
    version = found[0].decode()
    if int(found[1]) >= _OLDEST_SQLITE:
        return Library("SQLite", version)
    flaw = "it lacks fixes for crashes that any user's SQL can cause"
    return Library("SQLite", f"{version} is too old: {flaw}", step)


def _mbedtls(files: Mapping[str, Path]) -> Library:
    """Only the file's name tells the version, and only its series."""
    name, _ = _find(files, "libmbedtls.so.")
    abi = int(name.split(".")[2])
    version = _MBEDTLS_BY_ABI.get(abi, name)
    if abi >= _OLDEST_MBEDTLS_ABI:
        return Library("mbedTLS", version)
    flaw = "it gets no security fixes, and its TLS 1.2 shows users' names to the network"
    step = f"Build on Debian 13, whose libmbedtls-dev is mbedTLS 3.6 {_GUIDE}."
    return Library("mbedTLS", f"{version} is too old: {flaw}", step)


def _find(files: Mapping[str, Path], start: str) -> tuple[str, Path]:
    for name, path in files.items():
        if name.startswith(start):
            return name, path
    raise ConfigurationError(f"the server loads no {start}*")
