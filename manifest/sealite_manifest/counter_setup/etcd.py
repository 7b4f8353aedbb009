"""`etcd://HOST:PORT,...?OPTIONS`: the counter is one key in an etcd cluster."""

import contextlib
import ipaddress
import re
import secrets
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote, urlencode

from sealite.errors import ConfigurationError, CounterError
from sealite_manifest.counter_setup.etcd_access import Access, read_certificates
from sealite_manifest.counter_setup.etcd_probe import find_cluster_id
from sealite_manifest.counters.etcd import SERVER_NAME_RULE, EtcdPin, is_key, is_server_name

_SCHEME = "etcd://"
_MAX_ENDPOINTS = 16
_ENDPOINT = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):(\d{1,5})", re.ASCII)

_OPTIONS = ("ca", "server_name", "cert", "key", "user", "password_file", "prefix")
_REQUIRED = ("ca", "server_name", "cert", "key")
_PATHS = ("ca", "cert", "key", "password_file")
_DEFAULT_PREFIX = "/sealite/"
_NO_PASSWORDS = "every process can read a command line, so give user=NAME&password_file=PATH"


@dataclass(frozen=True)
class Etcd:
    endpoints: tuple[tuple[str, int], ...]
    options: dict[str, str]
    """They matter at creation only. After that the charter and the enclave hold all of it."""

    @classmethod
    def parse(cls, uri: str) -> Self:
        if not uri.startswith(_SCHEME):
            raise ConfigurationError(f"an etcd counter is {_SCHEME}HOST:PORT,...?OPTIONS")
        endpoints, _, query = uri.removeprefix(_SCHEME).partition("?")
        if "@" in endpoints:
            raise ConfigurationError(_NO_PASSWORDS)
        if endpoints.count(",") >= _MAX_ENDPOINTS:
            raise ConfigurationError(f"give at most {_MAX_ENDPOINTS} etcd endpoints")
        return cls(tuple(map(_parse_endpoint, endpoints.split(","))), _parse_options(query))

    @property
    def uri(self) -> str:
        endpoints = ",".join(_join(*endpoint) for endpoint in self.endpoints)
        query = urlencode(self.options, safe="/", errors="surrogateescape", quote_via=quote)
        return f"{_SCHEME}{endpoints}?{query}".removesuffix("?")

    @property
    def location(self) -> str:
        return ",".join(_join(*address) for address in self._addresses())

    def pin(self) -> EtcdPin:
        access = self._access()
        authorities = read_certificates(Path(self.options["ca"]), "etcd CA")
        server_name, key = self.options["server_name"], _new_key(self.options)
        cluster_id = find_cluster_id(self._addresses(), authorities, server_name, access, key)
        return EtcdPin(authorities, server_name, cluster_id, key)

    def credentials(self, directory: Path) -> bytes:
        return self._access().compile()

    def _access(self) -> Access:
        if missing := [name for name in _REQUIRED if name not in self.options]:
            raise ConfigurationError(
                f"a new etcd counter needs these options in its URI: {', '.join(missing)}"
            )
        paths = {name: Path(self.options[name]) for name in _PATHS if name in self.options}
        user = self.options.get("user", "")
        return Access.load(paths["cert"], paths["key"], user, paths.get("password_file"))

    def _addresses(self) -> list[tuple[str, int]]:
        """The enclave has no resolver. A name that does not resolve is one more dead member."""
        found: list[tuple[int, str, int]] = []
        for host, port in self.endpoints:
            with contextlib.suppress(socket.gaierror, UnicodeError):
                answers = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
                found += [(rank, str(answer[4][0]), port) for rank, answer in enumerate(answers)]
        if not found:
            names = ", ".join(host for host, _ in self.endpoints)
            raise CounterError(f"no etcd endpoint resolves ({names}); check the names and DNS")
        # Every member's first address comes before any member's second.
        found.sort(key=lambda entry: entry[0])
        return list(dict.fromkeys((host, port) for _, host, port in found))[:_MAX_ENDPOINTS]


def _parse_endpoint(text: str) -> tuple[str, int]:
    if (match := _ENDPOINT.fullmatch(text)) and 0 < int(match[3]) <= 0xFFFF:
        with contextlib.suppress(ValueError):
            return match[2] or str(ipaddress.IPv6Address(match[1])), int(match[3])
    raise ConfigurationError(f"the etcd endpoint {text!r} is not HOST:PORT or [IPv6]:PORT")


def _parse_options(query: str) -> dict[str, str]:
    options: dict[str, str] = {}
    for field in filter(None, query.split("&")):
        name, _, quoted = field.partition("=")
        if name == "password":
            raise ConfigurationError(_NO_PASSWORDS)
        if name not in _OPTIONS:
            raise ConfigurationError(f"{name!r} is not an etcd option; use {', '.join(_OPTIONS)}")
        value = unquote(quoted, errors="surrogateescape")
        if name in options or not value or "\0" in value:
            raise ConfigurationError(f"the etcd option {name} takes one value")
        options[name] = str(Path(value).absolute()) if name in _PATHS else value
    if ("user" in options) != ("password_file" in options):
        raise ConfigurationError("the etcd options user and password_file go together")
    if "server_name" in options and not is_server_name(options["server_name"]):
        raise ConfigurationError(f"the etcd option server_name {SERVER_NAME_RULE}")
    if not is_key(_new_key(options)):
        raise ConfigurationError("the etcd option prefix is too long, or is not printable")
    return options


def _new_key(options: dict[str, str]) -> str:
    return options.get("prefix", _DEFAULT_PREFIX) + secrets.token_hex(16)


def _join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
