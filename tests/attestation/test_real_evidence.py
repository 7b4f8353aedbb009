"""The verifier, on quotes and certificates that were recorded on real SGX machines."""

import ssl
from dataclasses import replace

import dcap_qvl
import pytest
from asn1crypto import x509
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509 import CRLDistributionPoints

from sealite import AttestationError
from sealite.attestation import _service, appraise_certificate, verify_certificate, verify_quote
from sealite.attestation._certificate import bound_claims, parse_certificate
from sealite.attestation._collateral import Origin, parse_collateral
from sealite.attestation._quote import parse_quote
from sealite.policy import Policy, SignerPolicy
from sealite_launcher.simulated.authority import Signer
from support.evidence import LEGACY_OID
from support.pccs import serving

WHILE_VALID = 1756500000
REPORT_DATA = slice(368, 432)
MRSIGNER = bytes.fromhex("8f2dbc0f9c5d3378d596974b2deed1f93223cc49242899f83809bcc92546132c")


@pytest.fixture
def quote(shared_data):
    return (shared_data / "sgx/automata/quote.bin").read_bytes()


@pytest.fixture
def policy(shared_data):
    measurement = "a4f45c39dac622cb1dd32ddb35a52ec92db41d0fa88a1c911c49e59c534f61cd"
    return Policy(
        mrenclave=(bytes.fromhex(measurement),),
        collateral=shared_data / "sgx/automata/collateral.json",
        tcb_statuses=("UpToDate", "SWHardeningNeeded"),
        advisories=("INTEL-SA-00615",),
    )


@pytest.fixture
def certificate(shared_data):
    return lambda name: ssl.PEM_cert_to_DER_cert((shared_data / "sgx" / name).read_text())


def test_a_real_quote_passes_under_intels_root(quote, policy):
    report = verify_quote(quote, policy, WHILE_VALID)
    assert report.mrsigner == MRSIGNER
    assert (report.product_id, report.svn, report.report_data) == (0, 0, bytes(64))
    assert (report.fmspc, report.collateral_expires) == ("00606A000000", 1757824606)
    assert (report.tcb_status, report.advisories) == ("SWHardeningNeeded", ("INTEL-SA-00615",))


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"tcb_statuses": ("UpToDate",)}, "SWHardeningNeeded is not in attestation.tcb_statuses"),
        ({"advisories": ()}, "INTEL-SA-00615, not in attestation.advisories"),
        ({"mrenclave": (bytes(32),)}, r"MRENCLAVE a4f45c39\w+ is not in attestation.mrenclave"),
    ],
)
def test_a_stricter_policy_refuses_it(quote, policy, change, complaint):
    with pytest.raises(AttestationError, match=complaint):
        verify_quote(quote, replace(policy, **change), WHILE_VALID)


@pytest.mark.parametrize("now", [1755236485, 1757824606], ids=["early", "late"])
def test_collateral_holds_only_between_its_dates(quote, policy, now):
    with pytest.raises(AttestationError, match=r"attestation\.collateral .* until 2025-09-14T"):
        verify_quote(quote, policy, now)


def test_a_changed_quote_is_refused(quote, policy):
    changed = bytearray(quote)
    changed[REPORT_DATA.start] ^= 1
    with pytest.raises(AttestationError, match="does not verify"):
        verify_quote(bytes(changed), policy, WHILE_VALID)


def test_a_development_root_replaces_intels(quote, policy, tmp_path):
    Signer.root(tmp_path / "root.key", tmp_path / "root.crt")
    with pytest.raises(AttestationError, match=r"do not end at attestation\.development_root"):
        verify_quote(quote, replace(policy, development_root=tmp_path / "root.crt"), WHILE_VALID)


def test_a_real_quote_passes_by_its_signer(quote, policy):
    signer = SignerPolicy(mrsigner=MRSIGNER, product_id=0, min_svn=0)
    policy = replace(policy, mrenclave=(), signer=signer)
    verify_quote(quote, policy, WHILE_VALID)
    with pytest.raises(AttestationError, match=r"ISVSVN 0 is below attestation\.min_svn"):
        verify_quote(quote, replace(policy, signer=replace(signer, min_svn=1)), WHILE_VALID)


def test_the_default_source_is_asked_as_intels_service_expects(quote, policy, monkeypatch):
    """A mock stands at both of Intel's addresses, and serves Intel's recorded collateral."""
    points = parse_quote(quote).root.extensions.get_extension_for_class(CRLDistributionPoints)
    assert points.value[0].full_name[0].value == _service.INTEL_ROOT_CRL
    with serving(policy.collateral) as mock:
        monkeypatch.setattr(_service, "INTEL_SERVICE", mock.url)
        monkeypatch.setattr(_service, "INTEL_ROOT_CRL", f"{mock.url}/root.der")
        downloaded = verify_quote(quote, replace(policy, collateral=None), WHILE_VALID)
    assert downloaded == verify_quote(quote, policy, WHILE_VALID)
    assert mock.requests == [
        "/sgx/certification/v4/tcb?fmspc=00606A000000",
        "/sgx/certification/v4/qe/identity",
        "/sgx/certification/v4/pckcrl?ca=platform&encoding=der",
        "/root.der",
    ]


def test_a_legacy_certificate_passes_once_its_outdated_platform_is_allowed(certificate, policy):
    der = certificate("konvera/gramine-cert.pem")
    measurement = "f94ccbe6a504676b2edbefdcb8781a512913f7d8864c6f88592a843d0f9d4a66"
    policy = replace(policy, mrenclave=(bytes.fromhex(measurement),))
    with pytest.raises(AttestationError, match="TCB status OutOfDate"):
        verify_certificate(der, policy, WHILE_VALID)
    advisories = {f"INTEL-SA-00{number}" for number in (615, 657, 767, 828, 837, 960)}
    policy = replace(policy, tcb_statuses=("OutOfDate",), advisories=tuple(advisories))
    report = verify_certificate(der, policy, WHILE_VALID).report
    assert set(report.advisories) == advisories
    assert report.mrsigner.hex().startswith("285dd1a739713e723e46f5964310423e")


@pytest.mark.parametrize(
    ("maker", "mrenclave", "mrsigner", "fmspc"),
    [
        ("gramine", "0866e7ca11b9f4ef", "adc53501f21ced9b", "00606A000000"),
        ("intel-sgxsdk", "09e218a4be9dadbf", "e0c86c51e05ad859", "00706A100000"),
    ],
)
def test_interoperable_certificates_bind_their_keys_but_are_from_debug_enclaves(
    certificate, policy, maker, mrenclave, mrsigner, fmspc
):
    der = certificate(f"interoperable-ra-tls/{maker}-cert.pem")
    contents = parse_certificate(der)
    assert "pubkey-hash" in bound_claims(contents, contents.quote[REPORT_DATA])
    assert parse_quote(contents.quote).platform.fmspc == fmspc
    claimed = appraise_certificate(der, policy, WHILE_VALID).claimed
    assert (claimed.mrenclave[:8].hex(), claimed.mrsigner[:8].hex()) == (mrenclave, mrsigner)
    with pytest.raises(AttestationError, match="DEBUG attribute is set"):
        verify_certificate(der, policy, WHILE_VALID)


def test_both_quotes_of_gramines_debug_certificate_are_authentic(certificate, policy):
    der = certificate("interoperable-ra-tls/gramine-cert.pem")
    contents = parse_certificate(der)
    extensions = x509.Certificate.load(der)["tbs_certificate"]["extensions"]
    (legacy,) = (e["extn_value"].contents for e in extensions if e["extn_id"].dotted == LEGACY_OID)
    bound_claims(replace(contents, quote=legacy, claims=None), legacy[REPORT_DATA])
    root = parse_quote(legacy).root
    signed = parse_collateral(policy.collateral.read_text(), Origin("", ""), root).signed
    for quote in (contents.quote, legacy):
        # dcap-qvl looks at the DEBUG bit last, after every signature.
        with pytest.raises(ValueError, match="Debug mode is enabled"):
            dcap_qvl.verify_with_root_ca(
                quote, signed, root.public_bytes(Encoding.DER), WHILE_VALID
            )
