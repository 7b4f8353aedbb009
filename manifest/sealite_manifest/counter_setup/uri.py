"""`--counter`: a file's path, or a service."""

from pathlib import Path

from sealite.errors import ConfigurationError
from sealite_manifest.counter_setup.etcd import Etcd
from sealite_manifest.counter_setup.service import Service
from sealite_manifest.counter_setup.tpm import Tpm

Counter = Path | Service

_SERVICES: dict[str, type[Service]] = {"etcd": Etcd, "tpm": Tpm}


def parse_counter(uri: str) -> Counter:
    kind, _, rest = uri.partition(":")
    if kind in _SERVICES:
        return _SERVICES[kind].parse(uri)
    if kind != "file" or not rest:
        raise ConfigurationError(
            f"{uri!r} is not of the form file:PATH, etcd://HOST:PORT,... or tpm:TCTI"
        )
    return Path(rest)
