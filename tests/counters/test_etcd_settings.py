"""Mistakes in an etcd counter's URI, files and pin. Each is refused before etcd is contacted."""

import re
import socket
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519

from sealite._settings import Settings
from sealite.errors import ConfigurationError, CounterError
from sealite_manifest.counter_setup.etcd import Etcd
from sealite_manifest.counter_setup.etcd_access import read_certificates
from sealite_manifest.counters.etcd import EtcdPin
from support.command import run_sealite
from support.pki import Authority


@pytest.mark.parametrize(
    ("uri", "complaint"),
    [
        ("etcd:one:1", "is etcd://HOST:PORT"),
        ("etcd://", "'' is not HOST:PORT"),
        ("etcd://one", "'one' is not HOST:PORT"),
        ("etcd://one:1,", "'' is not HOST:PORT"),
        ("etcd://one:0", "not HOST:PORT"),
        ("etcd://one:65536", "not HOST:PORT"),
        ("etcd://https://one:1", "not HOST:PORT"),
        ("etcd://::1:1", "not HOST:PORT"),
        ("etcd://[1:2]:1", "not HOST:PORT"),
        ("etcd://" + ",".join(["one:1"] * 17), "at most 16"),
        ("etcd://one:1?cacert=x", "'cacert' is not an etcd option"),
        ("etcd://one:1?ca", "ca takes one value"),
        ("etcd://one:1?ca=x&ca=y", "ca takes one value"),
        ("etcd://one:1?user=x", "go together"),
        ("etcd://one:1?server_name=127.0.0.1", "not an address"),
        ("etcd://one:1?server_name=x%0D%0A", "a DNS name"),
        ("etcd://one:1?prefix=" + "x" * 224, "too long"),
    ],
)
def test_mistakes_in_the_uri(uri, complaint):
    with pytest.raises(ConfigurationError, match=re.escape(complaint)):
        Etcd.parse(uri)


@pytest.mark.parametrize(
    "uri", ["etcd://me:hunter2@127.0.0.1:1", "etcd://[::1]:1?password=hunter2"]
)
def test_a_password_in_the_uri_is_refused_and_not_repeated(tmp_path, uri):
    result = run_sealite("dev", tmp_path / "instance", "--counter", uri)
    assert result.returncode == 2
    assert "password_file" in result.stderr
    assert "hunter2" not in result.stderr
    assert not (tmp_path / "instance").exists()


def test_the_remembered_uri_means_the_same_from_another_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    etcd = Etcd.parse("etcd://one:1,[::1]:2?ca=a%26b+c%20d.crt")
    monkeypatch.chdir("/")
    assert etcd.options == {"ca": str(tmp_path / "a&b+c d.crt")}
    assert Etcd.parse(etcd.uri) == etcd


def test_names_are_resolved_for_the_enclave(monkeypatch):
    known = {"one": ["::1", "127.0.0.1"], "two": ["127.0.0.2", "127.0.0.1"]}

    def resolve(host, port, **_):
        if host not in known:
            raise socket.gaierror
        return [(None, None, None, "", (address, port)) for address in known[host]]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    assert Etcd.parse("etcd://one:1,gone:1,two:1").location == "[::1]:1,127.0.0.2:1,127.0.0.1:1"
    with pytest.raises(CounterError, match=r"resolves \(gone\)"):
        _ = Etcd.parse("etcd://gone:1").location


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("cert=client.crt", "needs these options in its URI: key"),
        ("cert=absent&key=client.key", "cannot read the etcd client certificate"),
        ("cert=client.key&key=client.key", "not a certificate in PEM"),
        ("cert=client.crt&key=client.crt", "not an unencrypted private key"),
        ("cert=client.crt&key=named.key", "not the key of"),
        ("cert=edwards.crt&key=edwards.key", "ECDSA or RSA"),
        ("cert=long.crt&key=client.key", "6144 fit"),
        ("cert=named.crt&key=named.key&user=me&password_file=password", "has a common name"),
        ("cert=client.crt&key=client.key&user=me&password_file=client.key", "must be one line"),
    ],
)
def test_mistakes_in_the_credentials(tmp_path, monkeypatch, options, complaint):
    monkeypatch.chdir(tmp_path)
    authority = Authority(tmp_path)
    Path("long.crt").write_bytes(authority.issue("client").certificate.read_bytes() * 20)
    Path("password").write_text("secret\n")
    authority.issue("named", common_name="me")
    authority.issue("edwards", key=ed25519.Ed25519PrivateKey.generate())
    etcd = Etcd.parse(f"etcd://127.0.0.1:1?ca=ca.crt&server_name=counter&{options}")
    with pytest.raises(ConfigurationError, match=complaint):
        etcd.credentials(tmp_path)


@pytest.mark.parametrize(
    ("field", "value"),
    [("ca", "ca.crt"), ("server_name", "10.0.0.1"), ("cluster_id", "abc"), ("key", "a\0b")],
)
def test_mistakes_in_the_pin(tmp_path, field, value):
    def load(document):
        return EtcdPin.load(Settings(tmp_path / "charter.toml", document, EtcdPin.fields))

    pin = EtcdPin(read_certificates(Authority(tmp_path).certificate, "CA"), "name", bytes(8), "/k")
    assert load(pin.document()) == pin
    with pytest.raises(ConfigurationError, match=f"charter.toml: {field} must"):
        load(pin.document() | {field: value})
