"""The verifier, on simulated evidence with one thing wrong at a time."""

import hashlib
import json
import random
from dataclasses import replace

import cbor2
import pytest

from sealite import AttestationError, Profile
from sealite.attestation import appraise_certificate, verify_certificate
from sealite.keys import identity_in
from sealite.policy import SignerPolicy
from support.evidence import DATABASE_ID, MEASUREMENT


def test_correct_evidence_passes(world):
    evidence = world.verify()
    assert (evidence.report.mrenclave, evidence.database_id) == (MEASUREMENT, DATABASE_ID)


@pytest.mark.parametrize(
    ("flags", "name"),
    [(0x04, "INIT"), (0x07, "DEBUG"), (0x01, "MODE64BIT"), (0x15, "PROVISION"), (0x25, "EINIT")],
)
def test_attributes(world, flags, name):
    assert name in world.refusal(flags=flags)


def test_statuses_and_advisories_need_allowing(world):
    world.publish(tcb_status="OutOfDate", advisories=["SA-1", "SA-2"])
    assert "OutOfDate is not in attestation.tcb_statuses" in world.refusal()
    world.policy = replace(world.policy, tcb_statuses=("OutOfDate",), advisories=("SA-1",))
    assert "by SA-2, not in attestation.advisories" in world.refusal()
    world.policy = replace(world.policy, advisories=("SA-1", "SA-2"))
    assert world.verify().report.tcb_status == "OutOfDate"


@pytest.mark.parametrize(
    ("status", "remedy"), [("SWHardeningNeeded", "fully patched"), ("OutOfDate", "microcode")]
)
def test_the_lines_of_a_refusal_can_be_appended_to_the_profile(world, tmp_path, status, remedy):
    world.publish(tcb_status=status, advisories=["SA-1", 'SA-"2'])
    file = tmp_path / "profile.toml"
    identity = identity_in(tmp_path, "alice")
    Profile(host="db", port=1, policy=world.policy, identity=identity).save(file)
    words, _, lines = world.refusal().partition("\n")
    assert remedy in words
    file.write_text(file.read_text() + lines)
    world.policy = Profile.load(file).policy
    assert world.verify().report.tcb_status == status

    world.publish(advisories=["SA-3"])
    assert world.refusal().endswith(':\n  advisories = ["SA-1", "SA-\\"2", "SA-3"]')


@pytest.mark.parametrize(
    "signer",
    [
        pytest.param(lambda world: world.quoting.pck, id="a platform's own key"),
        pytest.param(lambda world: world.pck_authority.issue("TCB Signing"), id="wrong issuer"),
        pytest.param(lambda world: world.root.issue("Other"), id="wrong role"),
    ],
)
def test_only_the_tcb_signer_may_sign_collateral(world, signer):
    world.publish(signer(world))
    assert "not with the trusted root's TCB Signing certificate" in world.refusal()


def test_edited_collateral_is_refused(world):
    world.publish(tcb_status="OutOfDate")
    file = world.policy.collateral
    file.write_text(file.read_text().replace("OutOfDate", "UpToDate"))
    assert "does not verify" in world.refusal()


def test_malformed_collateral_is_named(world):
    good = json.loads(world.policy.collateral.read_text())
    for bad in ["{", "[]", "{}", *(json.dumps(good | {field: 1}) for field in good)]:
        world.policy.collateral.write_text(bad)
        assert "attestation.collateral" in world.refusal()


def test_the_quote_must_cover_the_claims(world):
    assert "report data" in world.refusal(report_data=b"other")
    digest = hashlib.sha256(cbor2.dumps(world.claims)).digest()
    assert "report data" in world.refusal(report_data=digest + b"padding")


def test_the_claims_must_name_the_key(world):
    del world.claims["pubkey-hash"]
    assert "pubkey-hash" in world.refusal()


@pytest.mark.parametrize("claim", [b"short", "sixteen letters.", 1])
def test_the_database_id_must_be_well_formed(world, claim):
    world.claims["database-id"] = claim
    assert "database-id" in world.refusal()


@pytest.mark.parametrize(
    "evidence",
    [
        None,
        b"\xff",
        cbor2.dumps([b"", b""]),
        cbor2.dumps(cbor2.CBORTag(60000, [b"", "text"])),
        cbor2.dumps(cbor2.CBORTag(60000, [b"not a quote", b""])),
    ],
)
def test_malformed_evidence(world, evidence):
    with pytest.raises(AttestationError):
        verify_certificate(world.certificate(evidence), world.policy)


@pytest.mark.filterwarnings("ignore")  # `cryptography` remarks on some of the damage.
def test_damage_is_refused_or_changes_nothing(world):
    der = world.certificate(world.evidence())
    expected = verify_certificate(der, world.policy)
    refused = 0
    for position in random.Random(1).sample(range(len(der)), 600):
        damaged = bytearray(der)
        damaged[position] ^= 1 << position % 8
        try:
            assert verify_certificate(bytes(damaged), world.policy) == expected
        except AttestationError:
            refused += 1
    assert refused > 400


SIGNED = {"mrsigner": b"s" * 32, "product_id": 0x0102, "svn": 0x0304}


def trust_signer(world):
    signer = SignerPolicy(mrsigner=b"s" * 32, product_id=0x0102, min_svn=0x0304)
    world.policy = replace(world.policy, mrenclave=(), signer=signer)


@pytest.mark.parametrize("svn", [0x0304, 0x0400])
def test_a_signer_policy_takes_any_measurement_from_its_version_on(world, svn):
    trust_signer(world)
    report = world.verify(**SIGNED | {"svn": svn}).report
    assert (report.product_id, report.svn) == (0x0102, svn)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"mrsigner": b"t" * 32}, f"MRSIGNER {'74' * 32} is not attestation.mrsigner"),
        ({"product_id": 0x0103}, "ISVPRODID 259 is not attestation.product_id (258)"),
        ({"svn": 0x0303}, "ISVSVN 771 is below attestation.min_svn (772)"),
        ({"flags": 0x07}, "DEBUG"),
    ],
)
def test_a_signer_policy_refuses(world, change, complaint):
    trust_signer(world)
    assert complaint in world.refusal(**SIGNED | change)


def test_a_policy_names_its_enclaves_in_exactly_one_way(world):
    world.policy = replace(world.policy, mrenclave=())
    assert "not in attestation.mrenclave" in world.refusal()
    trust_signer(world)
    with pytest.raises(ValueError, match="not both"):
        replace(world.policy, mrenclave=(MEASUREMENT,))


def test_an_appraisal_lists_every_refusal(world):
    trust_signer(world)
    world.publish(tcb_status="OutOfDate", advisories=["SA-1"])
    refusals = appraise_certificate(world.certificate(world.evidence()), world.policy).refusals
    settings = ["mrsigner", "product_id", "min_svn", "tcb_statuses", "advisories"]
    for setting, refusal in zip(settings, refusals, strict=True):
        assert f"attestation.{setting}" in refusal


def test_no_policy_accepts_a_revoked_platform(world):
    world.publish(tcb_status="Revoked")
    world.policy = replace(world.policy, tcb_statuses=("Revoked",))
    assert "Revoked" in world.refusal()


def test_the_legacy_format_binds_the_key_and_names_no_database(world):
    der = world.certificate(None, legacy=world.legacy_quote())
    assert verify_certificate(der, world.policy).database_id is None
    borrowed = world.certificate(None, legacy=world.quoting.quote(MEASUREMENT, b"another key"))
    with pytest.raises(AttestationError, match="does not cover the certificate's key"):
        verify_certificate(borrowed, world.policy)


def test_the_legacy_format_is_no_fallback(world):
    both = world.certificate(world.evidence(), legacy=b"ignored")
    assert verify_certificate(both, world.policy).database_id == DATABASE_ID
    with pytest.raises(AttestationError, match="evidence"):
        verify_certificate(world.certificate(b"\xff", legacy=world.legacy_quote()), world.policy)
