"""`--counter tpm:TCTI`: an NV index of a TPM 2.0."""

import contextlib
import io
import ipaddress
import re
import secrets
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sealite._files import PRIVATE, replace_file
from sealite._settings import read_file
from sealite.errors import ConfigurationError, CounterError
from sealite_manifest.counter_setup.tpm_commands import Commands
from sealite_manifest.counters.tpm import INDICES, KEY_HANDLES, SHA256, TpmPin, parse_handle

_FORMS = "tpm:swtpm:host=ADDRESS,port=PORT or tpm:device:/dev/tpmrm0"
_HANDLES = {"key": KEY_HANDLES, "index": INDICES}
_STORAGE_KEY = 0x8100_0001
_OWNER_INDICES = range(0x0100_0000, 0x0140_0000)
_SECRET_FILE, _SECRET_BYTES = "tpm.secret", 32
_TIMEOUT_S = 10


@dataclass(frozen=True)
class Tpm:
    place: Path | tuple[str, int]
    """A device, or an address and a port."""

    key: int | None = None
    index: int | None = None

    @classmethod
    def parse(cls, uri: str) -> Self:
        tcti, _, query = uri.partition("?")
        try:
            options = _options(query, "&", tuple(_HANDLES))
            handles = {name: _handle(name, text) for name, text in options.items()}
            return cls(_place(tcti), **handles)
        except ValueError as error:
            raise ConfigurationError(f"in the counter {uri}, {error}") from None

    @property
    def uri(self) -> str:
        chosen = {"key": self.key, "index": self.index}
        query = "&".join(f"{name}={handle:#010x}" for name, handle in chosen.items() if handle)
        return f"{self.location}?{query}" if query else self.location

    @property
    def location(self) -> str:
        if isinstance(self.place, Path):
            return f"tpm:device:{self.place}"
        return f"tpm:swtpm:host={self.place[0]},port={self.place[1]}"

    def pin(self) -> TpmPin:
        """Trusts the TPM that answers now, and gives it a storage key if it has none."""
        try:
            with self._connect() as stream:
                commands = Commands(stream)
                name = self._key_name(commands)
                return TpmPin(self._unused_index(commands), self.key or _STORAGE_KEY, name)
        except OSError as error:
            raise CounterError(
                f"{self.location} is unreachable ({error.strerror or error}); "
                "make the TPM available and try again"
            ) from None

    def credentials(self, directory: Path) -> bytes:
        path = directory / _SECRET_FILE
        if not path.exists():
            replace_file(path, secrets.token_bytes(_SECRET_BYTES), PRIVATE)
        return read_file(path, "TPM index's secret")

    @contextlib.contextmanager
    def _connect(self) -> Iterator[io.RawIOBase]:
        if isinstance(self.place, Path):
            with io.FileIO(self.place, "r+") as device:
                yield device
        else:
            with (
                socket.create_connection(self.place, _TIMEOUT_S) as connection,
                connection.makefile("rwb", buffering=0) as stream,
            ):
                yield stream

    def _key_name(self, commands: Commands) -> bytes:
        handle = self.key or _STORAGE_KEY
        if self.key is None and commands.key_name(handle) is None:
            commands.create_storage_key(handle)
        name = commands.key_name(handle)
        if name is None or not name.startswith(SHA256):
            raise CounterError(
                f"the TPM has no key with a SHA-256 name at {handle:#010x}; "
                "name another with key=HANDLE"
            )
        return name

    def _unused_index(self, commands: Commands) -> int:
        index = self.index or secrets.choice(_OWNER_INDICES)
        if commands.has_index(index):
            raise CounterError(
                f"the TPM's index {index:#010x} is in use; name another with index=HANDLE"
            )
        return index


def _place(tcti: str) -> Path | tuple[str, int]:
    if found := re.fullmatch(r"tpm:device(?::(.*))?", tcti):
        path = found[1] or "/dev/tpmrm0"
        if not re.fullmatch(r"/dev/tpmrm[0-9]{1,5}", path):
            raise ValueError("the device must be the kernel's resource manager, as /dev/tpmrm0 is")
        return Path(path)
    if found := re.fullmatch(r"tpm:swtpm(?::(.*))?", tcti):
        options = _options(found[1] or "", ",", ("host", "port"))
        return _address(options.get("host", "localhost")), _port(options.get("port", "2321"))
    raise ValueError(f"the TCTI is not one that the enclave speaks; use {_FORMS}")


def _options(text: str, separator: str, known: tuple[str, ...]) -> dict[str, str]:
    options: dict[str, str] = {}
    for option in text.split(separator) if text else ():
        name, _, value = option.partition("=")
        if name not in known:
            raise ValueError(f"{name!r} is not an option there; use {' or '.join(known)}")
        if name in options:
            raise ValueError(f"{name} is given twice")
        options[name] = value
    return options


def _address(host: str) -> str:
    """The enclave looks up no names."""
    with contextlib.suppress(ValueError):
        if "%" not in host:
            return str(ipaddress.ip_address("127.0.0.1" if host == "localhost" else host))
    raise ValueError(f"host must be a numeric address, not {host!r}")


def _port(text: str) -> int:
    if not (re.fullmatch(r"[0-9]{1,5}", text) and 0 < int(text) < 65536):
        raise ValueError(f"port must be from 1 to 65535, not {text!r}")
    return int(text)


def _handle(name: str, text: str) -> int:
    try:
        return parse_handle(text, _HANDLES[name])
    except ValueError as error:
        raise ValueError(f"{name} {error}") from None
