"""Downloading and caching collateral, from a mock PCCS."""

import ipaddress
import json
import ssl
import time
from dataclasses import replace
from datetime import timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from sealite import AttestationError, ConfigurationError
from sealite.attestation import _service, verify_certificate
from sealite_launcher.simulated import authority, collateral
from sealite_launcher.simulated.authority import Signer
from support.evidence import World
from support.pccs import serving

DOWNLOAD = 4  # Requests.


@pytest.fixture
def pccs(world):
    with serving(world.collateral) as mock:
        world.policy = replace(world.policy, collateral=None, pccs=mock.url)
        yield mock


@pytest.fixture
def tls_pccs(world, tmp_path):
    root = Signer.root(tmp_path / "tls.key", tmp_path / "tls.crt")
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    leaf = root.issue("PCCS", loopback)
    key = leaf.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (tmp_path / "pccs.pem").write_bytes(key + leaf.chain_pem().encode())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "pccs.pem")
    with serving(world.collateral, context) as mock:
        world.policy = replace(
            world.policy, collateral=None, pccs=mock.url, pccs_root=tmp_path / "tls.crt"
        )
        yield mock


@pytest.mark.parametrize("suffix", ["", "/", "/sgx/certification/v4/"])
def test_one_download_serves_later_connections(world, pccs, suffix):
    world.policy = replace(world.policy, pccs=pccs.url + suffix)
    assert world.verify() == world.verify()
    assert len(pccs.requests) == DOWNLOAD


def test_the_early_rating_is_asked_for_and_cached_apart(world, pccs):
    standard, early = world.policy, replace(world.policy, tcb_update="early")
    world.verify()
    assert not any("update" in request for request in pccs.requests)

    pccs.requests.clear()
    world.publish(tcb_status="OutOfDate")
    world.policy = early
    assert "OutOfDate" in world.refusal()
    assert [request.partition("/v4")[2] for request in pccs.requests if "update" in request] == [
        "/tcb?fmspc=000000000000&update=early",
        "/qe/identity?update=early",
    ]
    world.policy = standard
    assert world.verify().report.tcb_status == "UpToDate"


def test_a_cached_file_serves_as_a_profiles_collateral(world, pccs, cache):
    downloaded = world.verify()
    (file,) = cache.iterdir()
    world.policy = replace(world.policy, pccs=None, collateral=file)
    assert world.verify() == downloaded


def test_expired_collateral_is_fetched_again_and_never_used(world, pccs, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(collateral, "validity", lambda: authority.validity(timedelta(days=1)))
        world.publish()
    der = world.certificate(world.evidence())
    expires = verify_certificate(der, world.policy).report.collateral_expires
    assert expires < time.time() + 2 * 86400
    verify_certificate(der, world.policy, expires - 1)
    assert len(pccs.requests) == DOWNLOAD

    with pytest.raises(AttestationError, match=r"from attestation\.pccs: it holds from .* until"):
        verify_certificate(der, world.policy, expires)
    pccs.overrides["/tcb"] = (503, {}, b"")
    with pytest.raises(AttestationError, match="HTTP status 503"):
        verify_certificate(der, world.policy, expires)

    pccs.overrides.clear()
    pccs.requests.clear()
    world.publish()
    for _ in range(2):
        assert verify_certificate(der, world.policy, expires).report.collateral_expires > expires
    assert len(pccs.requests) == DOWNLOAD


def test_a_download_that_does_not_verify_is_not_cached(world, pccs, cache):
    world.publish(tcb_status="OutOfDate")
    world.collateral.write_text(world.collateral.read_text().replace("OutOfDate", "UpToDate"))
    assert "does not verify against the collateral from attestation.pccs" in world.refusal()
    world.publish(world.quoting.pck)
    assert "not with the trusted root's TCB Signing certificate" in world.refusal()
    assert not cache.exists()


def test_an_edited_cache_is_refused_by_name_with_no_second_try(world, pccs, cache):
    world.publish(tcb_status="OutOfDate")
    world.refusal()
    (file,) = cache.iterdir()
    file.write_text(file.read_text().replace("OutOfDate", "UpToDate"))
    assert f"delete {file}" in world.refusal()
    assert len(pccs.requests) == DOWNLOAD


@pytest.mark.parametrize("damage", [b"", b"{}", b"\xff"])
def test_an_unreadable_cache_is_replaced(world, pccs, cache, damage):
    world.verify()
    (file,) = cache.iterdir()
    file.write_bytes(damage)
    world.verify()
    assert "tcb_info" in json.loads(file.read_text())


def test_an_unwritable_cache_costs_only_downloads(world, pccs, cache):
    cache.parent.write_text("not a directory")
    assert world.verify() == world.verify()
    assert len(pccs.requests) == 2 * DOWNLOAD


@pytest.mark.parametrize(
    ("endpoint", "reply", "complaint"),
    [
        ("/tcb", (404, {}, b""), "tcb?fmspc=000000000000: HTTP status 404"),
        ("/tcb", (302, {"Location": "/moved"}, b""), "HTTP status 302"),
        ("/tcb", (200, {}, b"<html>"), "Expecting value"),
        ("/tcb", (200, {}, b"[" * 100_000), "recursion"),
        ("/tcb", (200, {}, bytes(5 << 20)), "larger than"),
        ("/qe/identity", (200, {}, b'{"signature": ""}'), "not a signed enclaveIdentity"),
        ("/pckcrl", (200, {}, b""), "no SGX-PCK-CRL-Issuer-Chain header"),
        ("/rootcacrl", (200, {}, b"3000"), "is malformed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_reply_is_named(world, pccs, endpoint, reply, complaint):
    pccs.overrides[endpoint] = reply
    refusal = world.refusal()
    assert complaint in refusal
    assert "attestation.pccs" in refusal
    assert "/moved" not in pccs.requests


def test_nothing_is_downloaded_for_a_quote_under_another_root(world, pccs, tmp_path):
    (tmp_path / "other").mkdir()
    world.quoting = World(tmp_path / "other").quoting
    assert "attestation.development_root" in world.refusal()
    assert pccs.requests == []


def test_a_development_root_never_falls_back_to_intel(world, pccs, monkeypatch):
    monkeypatch.setattr(_service, "INTEL_SERVICE", pccs.url)
    monkeypatch.setattr(_service, "INTEL_ROOT_CRL", f"{pccs.url}/root.der")
    world.policy = replace(world.policy, pccs=None)
    with pytest.raises(ConfigurationError, match=r"set attestation\.collateral or"):
        world.verify()
    assert pccs.requests == []


def test_a_pccs_with_its_own_authority_needs_it_named(world, tls_pccs):
    trusting = world.policy
    world.policy = replace(trusting, pccs_root=None)
    assert "attestation.pccs_root" in world.refusal()
    world.policy = replace(trusting, pccs_root=world.collateral)
    with pytest.raises(ConfigurationError, match=r"pccs_root .* is not a certificate"):
        world.verify()
    world.policy = trusting
    world.verify()


def test_the_suites_closed_proxy_stops_a_download(world, tls_pccs, monkeypatch):
    monkeypatch.setenv("no_proxy", "localhost")  # The mock now counts as any other host.
    assert "Connection refused" in world.refusal()
    assert tls_pccs.requests == []
