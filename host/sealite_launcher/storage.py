"""The host's files for one database: the data directory, and the counter if that is a file."""

from dataclasses import dataclass
from pathlib import Path

from sealite._files import sync
from sealite.errors import CounterError, TamperError


@dataclass(frozen=True)
class Storage:
    data: Path
    counter: Path | None

    @property
    def places(self) -> list[Path]:
        """What one process at a time may use."""
        return [self.data, self.counter] if self.counter else [self.data]

    def is_blank(self) -> bool:
        """Whether nothing was ever written: each file is absent or empty."""
        return not any(file.exists() and file.stat().st_size for file in self._files())

    def lay_out(self) -> None:
        """Make the empty files for a creation. Gramine could not make their names durable."""
        if self.counter and not self.counter.parent.is_dir():
            raise CounterError(f"{self.counter.parent} does not exist; make it for the counter")
        self.data.mkdir(mode=0o700, exist_ok=True)
        for file in self._files():
            file.touch(mode=0o600)
        for directory in (self.data, *(place.parent for place in self.places)):
            sync(directory)

    def check_present(self) -> None:
        if not self.data.is_dir():
            raise TamperError(
                f"the data directory {self.data} is missing; put it back, or for a new database "
                "choose a counter that no other has used"
            )
        if self.counter and not self.counter.is_file():
            raise CounterError(
                f"the counter {self.counter} is missing, so the data cannot be shown to be fresh; "
                "put it back, or say where it is with --counter file:PATH"
            )

    def _files(self) -> list[Path]:
        return [self.data / "root", self.data / "blocks", *self.places[1:]]
