"""A build: one directory with all that is measured. It holds no secret, and runs from any path."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import tomli_w

from sealite._files import sync
from sealite._installation import server_binary
from sealite._settings import Settings
from sealite._version import VERSION
from sealite.errors import ConfigurationError
from sealite_host.runtime import NATIVE, RUNTIMES, SGX, platform_of
from sealite_host.simulated.platform import measure
from sealite_manifest import gramine, inputs
from sealite_manifest.charter import Charter

SERVER, CHARTER, COUNTER = Path("sealite-server"), Path("charter.bin"), Path("counter")
"""As the manifest names them: relative to the directory in which the server starts."""

_RECORD = "build.toml"
_INPUTS = ("sealite", "compilers", "gramine", "packages", "files")
_DIGEST_BYTES = 32


@dataclass(frozen=True)
class Build:
    directory: Path
    runtime: str
    measurement: bytes
    counter_kind: str
    tpm_device: Path | None
    gramine_version: str | None
    digests: dict[Path, bytes]
    """Of each file that the server is made of. Gramine's are outside the build, and absolute."""

    @classmethod
    def load(cls, directory: Path) -> Self:
        if not (directory / _RECORD).is_file():
            raise ConfigurationError(
                f"{directory} is not a build (it has no {_RECORD}); make one with `sealite build`"
            )
        known = ("runtime", "measurement", "counter", "tpm_device", "inputs")
        record = Settings.load(directory / _RECORD, "build's record", known)
        if record.text("runtime") not in RUNTIMES:
            raise record.error("runtime", f"must be one of {', '.join(RUNTIMES)}")
        made_with = record.table("inputs", _INPUTS) if "inputs" in record else None
        files = made_with.tables("files", ("path", "sha256")) if made_with else []
        return cls(
            directory.absolute(),
            record.text("runtime"),
            record.hex("measurement", _DIGEST_BYTES),
            record.text("counter"),
            record.path("tpm_device") if "tpm_device" in record else None,
            made_with.text("gramine") if made_with and "gramine" in made_with else None,
            {Path(file.text("path")): file.hex("sha256", _DIGEST_BYTES) for file in files},
        )


def make_build(
    charter: Charter,
    output: Path,
    runtime: str,
    *,
    signing_key: Path | None = None,
    tpm_device: Path | None = None,
    replace: bool = False,
) -> Build:
    """`output` appears whole or not at all. Without a signing key, one is made and thrown away."""
    output = output.resolve()
    _check_output(output, replace)
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{output.name}.", dir=output.parent) as name:
        scratch = Path(name)
        draft = scratch / "draft"
        draft.mkdir()
        if runtime == SGX and signing_key is None:
            signing_key = scratch / "signing.key"
            gramine.create_signing_key(signing_key)
        record = _assemble(draft, charter, runtime, signing_key, tpm_device)
        (draft / _RECORD).write_text(tomli_w.dumps(record), encoding="utf-8")
        for path in (*draft.rglob("*"), draft):
            sync(path)
        if output.exists():
            output.rename(scratch / "replaced")
        draft.rename(output)
    sync(output.parent)
    return Build.load(output)


def _check_output(output: Path, replace: bool) -> None:
    if (output / _RECORD).is_file():
        if not replace:
            raise ConfigurationError(
                f"{output} holds a build already; choose another directory, or add --replace"
            )
        Build.load(output)  # Other tools write files of that name too.
    elif output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise ConfigurationError(f"{output} is in the way; choose a new or an empty directory")


def _assemble(
    draft: Path, charter: Charter, runtime: str, signing_key: Path | None, tpm_device: Path | None
) -> dict[str, Any]:
    """Fill the directory, and return its record."""
    compiled = charter.compile()
    shutil.copy(server_binary(), draft / SERVER)
    (draft / CHARTER).write_bytes(compiled)
    charter.save(draft / "charter.toml")
    made_with: dict[str, Any] = {"sealite": VERSION, "compilers": inputs.compilers(draft / SERVER)}
    files = [SERVER, CHARTER]
    if runtime != NATIVE:
        installation = _installed_gramine(runtime)
        counter = COUNTER if charter.counter.kind == "file" else None
        libraries = _render(draft, platform_of(runtime), counter, tpm_device)
        made_with |= {"gramine": installation.version, "packages": inputs.packages(libraries)}
        files = [*gramine.measured_files(draft), installation.pal]
    if signing_key:
        measurement = gramine.sign(draft, signing_key)
    else:
        measurement = measure(draft / SERVER, compiled, runtime)
    files += sorted(path.relative_to(draft) for path in draft.glob("*.manifest*"))
    digests = [{"path": str(path), "sha256": inputs.sha256(draft / path).hex()} for path in files]
    return {
        "runtime": runtime,
        "measurement": measurement.hex(),
        "counter": charter.counter.kind,
        **({"tpm_device": str(tpm_device)} if tpm_device else {}),
        "inputs": {**made_with, "files": digests},
    }


def _installed_gramine(runtime: str) -> gramine.Installation:
    command = shutil.which(runtime)
    if command is None:
        raise ConfigurationError(
            f"{runtime} is not on PATH; install Gramine, or simulate SGX with --runtime {NATIVE}"
        )
    installation = gramine.Installation.of(Path(command))
    if installation is None:
        raise ConfigurationError(f"{command} is not Gramine's own script; put that first on PATH")
    return installation


def _render(draft: Path, platform: str, counter: Path | None, device: Path | None) -> list[Path]:
    """Write a manifest over copies of the system's libraries, and return the originals."""
    originals = gramine.shared_libraries(server_binary())
    copies = {name: Path("lib", name) for name in originals}
    (draft / "lib").mkdir()
    for name, copy in copies.items():
        shutil.copy(originals[name], draft / copy)
    gramine.render(draft, SERVER, platform, counter, device, copies)
    measured = gramine.measured_files(draft)
    for name, copy in copies.items():
        if copy not in measured:  # Gramine has a C library of its own.
            (draft / copy).unlink()
            del originals[name]
    return list(originals.values())
