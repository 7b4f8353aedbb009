"""The verdict: evidence must be authentic, bind the certificate's key, and meet the policy."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from sealite.attestation._certificate import bound_database_id, parse_certificate
from sealite.attestation._quote import Enclave, Report, authenticate, parse_quote
from sealite.errors import AttestationError
from sealite.policy import Policy, SignerPolicy


@dataclass(frozen=True)
class Evidence:
    """What a certificate proves about whoever holds its key."""

    report: Report
    database_id: bytes | None
    """None while the server is empty or locked."""


@dataclass(frozen=True)
class Appraisal:
    """How far a certificate got, for showing to a person."""

    claimed: Enclave | None
    """What the quote says, if it parses. Anyone could have written this."""
    evidence: Evidence | None
    """Present if the quote is authentic and binds the key, even if the policy refuses it."""
    refusals: tuple[str, ...]
    """Empty only if the certificate is accepted."""


def verify_certificate(der: bytes, policy: Policy, now: int | None = None) -> Evidence:
    """Check that an enclave which the policy accepts made the certificate's key.

    The self-signature and the dates are ignored. What counts is the TLS handshake, in which the
    peer proves that it holds this key.
    """
    appraisal = appraise_certificate(der, policy, now)
    if appraisal.evidence is None or appraisal.refusals:
        raise AttestationError(appraisal.refusals[0])
    return appraisal.evidence


def appraise_certificate(der: bytes, policy: Policy, now: int | None = None) -> Appraisal:
    """As `verify_certificate`, but return every refusal instead of raising the first."""
    claimed = None
    try:
        contents = parse_certificate(der)
        quote = parse_quote(contents.quote)
        claimed = quote.enclave
        report = authenticate(quote, policy, now)
        # Before the policy, whose refusals would invite the user to accept a borrowed quote.
        evidence = Evidence(report, bound_database_id(contents, report.report_data))
    except AttestationError as error:
        return Appraisal(claimed, None, (str(error),))
    return Appraisal(claimed, evidence, tuple(_refusals(report, policy)))


def verify_quote(quote: bytes, policy: Policy, now: int | None = None) -> Report:
    """Check a bare quote against the policy, at the Unix time `now`."""
    report = authenticate(parse_quote(quote), policy, now)
    if refusal := next(_refusals(report, policy), None):
        raise AttestationError(refusal)
    return report


def _refusals(report: Report, policy: Policy) -> Iterator[str]:
    if policy.signer:
        yield from _signer_refusals(report, policy.signer)
    elif report.mrenclave not in policy.mrenclave:
        yield (
            f"the enclave's MRENCLAVE {report.mrenclave.hex()} is not in attestation.mrenclave; "
            "if the owners have upgraded, ask one for the new build, and run `sealite accept`. "
            "Do not copy it from here, since the host chooses what runs"
        )
    yield from _platform_refusals(report, policy)


def _platform_refusals(report: Report, policy: Policy) -> Iterator[str]:
    """A client shows only the first refusal, so each one gives every line that is needed."""
    causes, lines = [], ""
    if report.tcb_status not in policy.tcb_statuses:
        causes.append(
            f"the platform's TCB status {report.tcb_status} is not in attestation.tcb_statuses"
        )
        lines += f"\n  tcb_statuses = {json.dumps([*policy.tcb_statuses, report.tcb_status])}"
    if refused := [name for name in report.advisories if name not in policy.advisories]:
        causes.append(
            f"the platform is affected by {', '.join(refused)}, not in attestation.advisories"
        )
        lines += f"\n  advisories = {json.dumps([*policy.advisories, *refused])}"
    if report.tcb_status == "SWHardeningNeeded":
        remedy = "It is fully patched, and no update of the host clears this"
    else:
        remedy = "Update the platform's microcode, firmware and settings"
    for cause in causes:
        yield (
            f"{cause}. {remedy}. To accept the risk, put this under [attestation] "
            f"in the profile, in place of any setting of the same name:{lines}"
        )


def _signer_refusals(enclave: Enclave, signer: SignerPolicy) -> Iterator[str]:
    if enclave.mrsigner != signer.mrsigner:
        yield (
            f"the enclave's MRSIGNER {enclave.mrsigner.hex()} is not attestation.mrsigner; "
            "change the setting only if you trust every build that this key signs"
        )
    if enclave.product_id != signer.product_id:
        yield (
            f"the enclave's ISVPRODID {enclave.product_id} is not attestation.product_id "
            f"({signer.product_id}); this is another product, so check the profile's address"
        )
    if enclave.svn < signer.min_svn:
        yield (
            f"the enclave's ISVSVN {enclave.svn} is below attestation.min_svn "
            f"({signer.min_svn}); have the server upgraded"
        )
