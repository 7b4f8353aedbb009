"""The ways to store the table. Each runs scripts in a new process, in a directory of its own."""

import re
import secrets
import shutil
from dataclasses import dataclass
from pathlib import Path

from benchmarks import BUILD, TOOLS
from benchmarks.harness.measure import check
from benchmarks.harness.programs import output_of
from sealite_manifest.gramine import shared_libraries

_HERE = Path(__file__).parent
_DRIVER = TOOLS / "driver"
_KEY = secrets.token_hex(32)
_WAL = ("pragma journal_mode = wal;", "pragma synchronous = full;")


@dataclass(frozen=True)
class Cache:
    """The same total for every side. Sealite gives `shared_mib` of it to its own cache."""

    total_mib: int
    shared_mib: int


@dataclass(frozen=True)
class Step:
    rows: str
    took_ms: float


class Side:
    """The system's SQLite on a plain file."""

    encrypted = False

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def reset(self) -> None:
        shutil.rmtree(self.directory, ignore_errors=True)
        for name in "data", "scripts":
            (self.directory / name).mkdir(parents=True)

    def run(self, cache: Cache, *scripts: str) -> list[Step]:
        everything = (*self.pragmas(cache), "pragma journal_mode;", *scripts)
        paths = [f"scripts/{number}.sql" for number in range(len(everything))]
        for path, script in zip(paths, everything, strict=True):
            (self.directory / path).write_text(script)
        output = output_of(*self.command(cache), *paths, cwd=self.directory)
        found = re.findall(r"(.*?)^took (\S+)\n", output, re.DOTALL | re.MULTILINE)
        mode, *steps = (Step(rows.strip(), float(ms)) for rows, ms in found[-len(scripts) - 1 :])
        check(mode.rows == "wal" or _WAL[0] not in everything, f"{self.directory} has no WAL")
        return steps

    def check_encryption(self) -> None:
        """A build without the cipher would ignore the key, and look fast."""
        stored = max(self.directory.glob("data/*"), key=lambda file: file.stat().st_size)
        with stored.open("rb") as file:
            readable = b"0" * 100 in file.read(16 << 20)  # Sealite's first 4 MiB are its log.
        check(readable != self.encrypted, f"{stored} is {'not ' * readable}encrypted")

    def pragmas(self, cache: Cache) -> tuple[str, ...]:
        return (*_WAL, f"pragma cache_size = -{cache.total_mib * 1024};")

    def command(self, cache: Cache) -> tuple[object, ...]:
        return _DRIVER, "-", "data/db"


class Sealite(Side):
    encrypted = True

    def __init__(self, directory: Path, build: Path = BUILD) -> None:
        super().__init__(directory)
        self.build = build

    def reset(self) -> None:
        super().reset()
        (self.directory / "key").write_text(_KEY)

    def pragmas(self, cache: Cache) -> tuple[str, ...]:
        return (f"pragma cache_size = -{(cache.total_mib - cache.shared_mib) * 1024};",)

    def command(self, cache: Cache) -> tuple[object, ...]:
        uri = f"file:data?vfs=sealite&keyfile=key&counter=file:counter&cache_mib={cache.shared_mib}"
        return _DRIVER, self.build / "libsealite_vfs.so", uri


class Peer(Side):
    """The SQLite in a Python module, with its default cipher or with no key."""

    def __init__(self, directory: Path, module: str, *, encrypted: bool) -> None:
        super().__init__(directory)
        self.module = module
        self.encrypted = encrypted

    def pragmas(self, cache: Cache) -> tuple[str, ...]:
        prefix, suffix = ("raw:", "") if self.module == "apsw" else ("x'", "'")
        key = f'pragma key = "{prefix}{_KEY}{suffix}";'  # A raw key, which is not stretched.
        return (key,) * self.encrypted + super().pragmas(cache)

    def command(self, cache: Cache) -> tuple[object, ...]:
        return TOOLS / "peers/bin/python", _HERE / "peer_driver.py", self.module, "data/db"


class Gramine(Side):
    def __init__(self, directory: Path, *, encrypted: bool) -> None:
        super().__init__(directory)
        self.encrypted = encrypted

    def reset(self) -> None:
        super().reset()
        output_of(
            "gramine-manifest",
            f"-Ddriver={_DRIVER}",
            f"-Dlibraries={shared_libraries(_DRIVER)['libsqlite3.so.0'].resolve().parent}",
            f"-Dmount={'encrypted' if self.encrypted else 'chroot'}",
            f"-Dkey={_KEY[:32]}",
            _HERE / "driver.manifest.template",
            self.directory / "driver.manifest",
        )

    def pragmas(self, cache: Cache) -> tuple[str, ...]:
        """Gramine has no shared memory for a WAL's index, and this mode needs none."""
        return ("pragma locking_mode = exclusive;", *super().pragmas(cache))

    def command(self, cache: Cache) -> tuple[object, ...]:
        return "gramine-direct", "driver", "-", "/data/db"
