"""Renders and signs the enclave's manifest, with Gramine's own tools."""

import re
import subprocess
import tomllib
from collections.abc import Mapping
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from sealite._files import PRIVATE, replace_file
from sealite._installation import manifest_template
from sealite.errors import ConfigurationError

APPLICATION = "sealite"
"""Gramine finds sealite.manifest, sealite.manifest.sgx and sealite.sig by this name."""

_LDD_LINE = re.compile(r"^\s*(?:(\S+) => )?(/.*) \(0x[0-9a-f]+\)$", re.MULTILINE)


def render(
    directory: Path,
    server: Path,
    platform: str,
    counter: Path | None,
    device: Path | None = None,
    libraries: Mapping[str, Path] | None = None,
) -> Path:
    """Write the manifest into `directory`, to which each path may be relative, and lint it."""
    libraries = libraries or shared_libraries(server)
    variables = {
        "server": server,
        "platform": platform,
        "counter": counter or "",
        "device": device or "",
        "libraries": "\n".join(f"{name}={path}" for name, path in libraries.items()),
    }
    defines = [f"--define={name}={value}" for name, value in variables.items()]
    manifest = f"{APPLICATION}.manifest"
    _run(directory, "gramine-manifest", *defines, str(manifest_template()), manifest)
    return directory / manifest


def sign(directory: Path, key: Path) -> bytes:
    """Sign the manifest that was rendered into `directory`, and return its MRENCLAVE."""
    _run(
        directory,
        "gramine-sgx-sign",
        f"--key={key.absolute()}",
        f"--manifest={APPLICATION}.manifest",
        f"--output={APPLICATION}.manifest.sgx",
    )
    view = _run(
        directory, "gramine-sgx-sigstruct-view", "--output-format=toml", f"{APPLICATION}.sig"
    )
    return bytes.fromhex(tomllib.loads(view)["mr_enclave"])


def create_signing_key(path: Path) -> None:
    """SGX takes only 3072-bit RSA keys with the exponent 3."""
    pem = rsa.generate_private_key(public_exponent=3, key_size=3072).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    replace_file(path, pem, PRIVATE)


def shared_libraries(binary: Path) -> dict[str, Path]:
    """All that the binary loads, the loader included, by the names that it asks for."""
    listing = _run(binary.parent, "ldd", str(binary))
    if missing := re.findall(r"(\S+) => not found", listing):
        raise ConfigurationError(f"{binary} needs {', '.join(missing)}; run `make build`")
    found = {Path(name or path).name: Path(path) for name, path in _LDD_LINE.findall(listing)}
    return dict(sorted(found.items()))


def _run(directory: Path, *command: str) -> str:
    try:
        result = subprocess.run(
            command,
            cwd=directory,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
    except FileNotFoundError:
        raise ConfigurationError(f"{command[0]} is not on PATH; install it") from None
    if result.returncode != 0:
        raise ConfigurationError(f"{command[0]} failed: {(result.stderr or result.stdout).strip()}")
    return result.stdout
