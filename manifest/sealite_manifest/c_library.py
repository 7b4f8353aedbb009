"""Whether Gramine's C library can serve a server that was linked with the system's."""

import re
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from sealite.errors import ConfigurationError

LOADER = "ld-linux-x86-64.so.2"

_MISSING = re.compile(r"/([^/\n]+): version `(\S+)' not found \(required by .*/(.+)\)")


def check_versions(loader: Path, server: Path, libraries: Mapping[str, Path]) -> None:
    """`libraries` are as the enclave will find them, by name.

    `loader` is the system's, since Gramine's runs only inside Gramine. It lists, and runs nothing.
    """
    with tempfile.TemporaryDirectory() as directory:
        for name, path in libraries.items():
            Path(directory, name).symlink_to(path.absolute())
        listing = subprocess.run(
            [loader.absolute(), "--library-path", directory, "--list", server.absolute()],
            capture_output=True,
            text=True,
            env={},
            check=False,
        )
    lacks = [
        f"{user} needs {version} of {library}"
        for library, version, user in _MISSING.findall(listing.stderr + listing.stdout)
    ]
    if lacks:
        raise ConfigurationError(
            f"this system's C library is too new for Gramine's own: {'; '.join(lacks)}. "
            "Build on an older release of the system, or install a newer Gramine"
        )
    if listing.returncode != 0:
        raise ConfigurationError(f"the enclave's libraries do not load: {listing.stderr.strip()}")
