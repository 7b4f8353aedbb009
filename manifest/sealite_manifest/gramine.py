"""Renders and signs the enclave's manifest, with Gramine's own tools."""

import subprocess
import tomllib
from collections.abc import Mapping
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from sealite._files import PRIVATE, refresh_file, replace_file
from sealite._installation import manifest_template
from sealite._settings import read_file
from sealite.errors import ConfigurationError
from sealite_manifest import c_library, lint
from sealite_manifest.libraries import shared_libraries as shared_libraries
from sealite_manifest.runtime import APPLICATION as APPLICATION
from sealite_manifest.runtime import Installation as Installation

_KEY_BITS, _KEY_EXPONENT = 3072, 3  # SGX takes no other RSA key.


def render(
    directory: Path,
    server: Path,
    platform: str,
    counter: Path | None,
    device: Path | None = None,
    libraries: Mapping[str, Path] | None = None,
) -> Path:
    """Write the manifest into `directory`, to which each path may be relative, and check it."""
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
    text = _run(directory, "gramine-manifest", *defines, str(manifest_template()))
    refresh_file(directory / manifest, text.encode())
    rendered = _load(directory)
    mounted = {
        mount["path"].removeprefix("/lib/"): directory / mount["uri"].removeprefix("file:")
        for mount in rendered["fs"]["mounts"]
        if mount["path"].startswith("/lib/")
    }
    try:
        if found := lint.problems(rendered, platform, counter, device):
            raise ConfigurationError(f"{manifest_template()} is unsafe: {'; '.join(found)}")
        c_library.check_versions(
            directory / libraries[c_library.LOADER], directory / server, mounted
        )
    except ConfigurationError:
        (directory / manifest).unlink()
        raise
    return directory / manifest


def measured_files(directory: Path) -> list[Path]:
    """Those that the manifest in `directory` pins by their digests, as it names them."""
    manifest = _load(directory)
    files = (*manifest["sgx"]["trusted_files"], manifest["loader"]["entrypoint"])
    return [Path(file["uri"].removeprefix("file:")) for file in files]


def sign(directory: Path, key: Path) -> bytes:
    """Sign the manifest that was rendered into `directory`, and return its MRENCLAVE."""
    _check_signing_key(key)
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
    pem = rsa.generate_private_key(_KEY_EXPONENT, _KEY_BITS).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    replace_file(path, pem, PRIVATE)


def _check_signing_key(path: Path) -> None:
    try:
        key = serialization.load_pem_private_key(read_file(path, "signing key"), password=None)
    except (ValueError, TypeError):
        key = None
    if not (
        isinstance(key, rsa.RSAPrivateKey)
        and (key.key_size, key.public_key().public_numbers().e) == (_KEY_BITS, _KEY_EXPONENT)
    ):
        raise ConfigurationError(
            f"{path} is not an unencrypted {_KEY_BITS}-bit RSA key with the exponent "
            f"{_KEY_EXPONENT}; make one with gramine-sgx-gen-private-key"
        )


def _load(directory: Path) -> lint.Manifest:
    return tomllib.loads((directory / f"{APPLICATION}.manifest").read_text(encoding="utf-8"))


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
        raise ConfigurationError(f"{command[0]} is not on PATH; install Gramine") from None
    if result.returncode != 0:
        raise ConfigurationError(f"{command[0]} failed: {(result.stderr or result.stdout).strip()}")
    return result.stdout
