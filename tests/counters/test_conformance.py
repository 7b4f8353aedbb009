"""Runs conformance.c on each kind of counter."""

import subprocess

import pytest

from sealite_manifest.counter_setup.uri import parse_counter
from support import BUILD
from support.counter_services import counter_service


def conform(*arguments):
    result = subprocess.run(
        [BUILD / "asan/conformance", *arguments], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


def test_file(tmp_path):
    (tmp_path / "counter").touch()
    conform("file", tmp_path / "counter")


@pytest.mark.parametrize("kind", ["etcd", "tpm"])
def test_service(kind, tmp_path):
    with counter_service(kind, tmp_path / kind) as running:
        service = parse_counter(running.uri)
        (tmp_path / "pin").write_bytes(service.pin().compile())
        (tmp_path / "credentials").write_bytes(service.credentials(tmp_path))
        conform(kind, service.location, tmp_path / "pin", tmp_path / "credentials")
