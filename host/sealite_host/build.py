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
from sealite.errors import ConfigurationError
from sealite_host.runtime import NATIVE, RUNTIMES, SGX, platform_of
from sealite_host.simulated.platform import measure
from sealite_manifest import gramine
from sealite_manifest.charter import Charter

SERVER, CHARTER, COUNTER = Path("sealite-server"), Path("charter.bin"), Path("counter")
"""As the manifest names them: relative to the directory in which the server starts."""

_RECORD = "build.toml"
_MEASUREMENT_BYTES = 32


@dataclass(frozen=True)
class Build:
    directory: Path
    runtime: str
    measurement: bytes
    counter_kind: str
    tpm_device: Path | None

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
        return cls(
            directory.absolute(),
            record.text("runtime"),
            record.hex("measurement", _MEASUREMENT_BYTES),
            record.text("counter"),
            record.path("tpm_device") if "tpm_device" in record else None,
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
    if runtime != NATIVE:
        counter = COUNTER if charter.counter.kind == "file" else None
        libraries = _copy_libraries(draft)
        gramine.render(draft, SERVER, platform_of(runtime), counter, tpm_device, libraries)
    if signing_key:
        measurement = gramine.sign(draft, signing_key)
    else:
        measurement = measure(draft / SERVER, compiled, runtime)
    record: dict[str, Any] = {
        "runtime": runtime,
        "measurement": measurement.hex(),
        "counter": charter.counter.kind,
    }
    if tpm_device:
        record["tpm_device"] = str(tpm_device)
    return record


def _copy_libraries(draft: Path) -> dict[str, Path]:
    (draft / "lib").mkdir()
    copies = {}
    for name, path in gramine.shared_libraries(server_binary()).items():
        copies[name] = Path("lib", name)
        shutil.copy(path, draft / copies[name])
    return copies
