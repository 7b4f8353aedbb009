"""Runs the stock sqlite3 program, with a library that sends its SQL to the attested server."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from sealite._child import run_child
from sealite._installation import shell_library
from sealite._libpq import pinned
from sealite.errors import ConfigurationError
from sealite.profile import Profile

# The file name that the library takes to mean the remote database.
_DATABASE = "sealite-remote"


def run_shell(profile: Profile, arguments: Sequence[str]) -> int:
    library, sqlite3 = shell_library(), _find_sqlite3()
    with pinned(profile) as pin:
        link = _preloadable(library, sqlite3, pin.directory)
        environment = pin.environment | {
            "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {link}".lstrip(),
            "SEALITE_SHELL_DATABASE": _DATABASE,
        }
        return run_child([sqlite3, _DATABASE, *arguments], environment)


def _find_sqlite3() -> str:
    program = shutil.which("sqlite3")
    if program is None:
        raise ConfigurationError("sqlite3 is not on PATH; install it (Debian: apt install sqlite3)")
    if "libsqlite3" not in _loaded_libraries(program, preload=""):
        raise ConfigurationError(
            f"{program} is statically linked or a script, so its SQL cannot be sent to the server; "
            "put a sqlite3 that links libsqlite3.so first on PATH, such as your distribution's"
        )
    return program


def _preloadable(library: Path, sqlite3: str, directory: Path) -> Path:
    """The loader skips a library that it cannot load, and the shell would then run locally."""
    link = directory / library.name  # LD_PRELOAD cannot name a path that has a space or a colon.
    link.symlink_to(library)
    loaded = _loaded_libraries(sqlite3, preload=str(link))
    if missing := re.findall(r"(\S+) => not found", loaded):
        raise ConfigurationError(
            f"the shell needs {', '.join(missing)}; install the packages that "
            "docs/guide/install.md lists"
        )
    if f"{link} (" not in loaded:
        raise ConfigurationError(
            f"{sqlite3} cannot load {library} through {directory}; build or install Sealite "
            "again, and check that TMPDIR has no space or colon in it"
        )
    return link


def _loaded_libraries(program: str, preload: str) -> str:
    """Ask the dynamic loader, as ldd does. A static program prints its version instead."""
    return subprocess.run(
        [program, "-version"],
        env=os.environ | {"LD_TRACE_LOADED_OBJECTS": "1", "LD_PRELOAD": preload},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="surrogateescape",
        check=False,
    ).stdout
