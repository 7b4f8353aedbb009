"""The one root that a policy trusts: Intel's, or the development root that it names."""

from cryptography import x509
from cryptography.hazmat.primitives import hashes

from sealite.errors import AttestationError
from sealite.keys import load_certificate
from sealite.policy import Policy

# Every quote carries its root, so the digest is enough to recognise Intel's.
_INTEL_ROOT_SHA256 = "44a0196b2b99f889b8e149e95b807a350e7424964399e885a7cbb8ccfab674d3"


def trusted_root(claimed: x509.Certificate, policy: Policy) -> x509.Certificate:
    """Return the root that a quote's chain ends at, if it is the policy's."""
    if policy.development_root is None:
        if claimed.fingerprint(hashes.SHA256()).hex() != _INTEL_ROOT_SHA256:
            raise AttestationError(
                "the quote is simulated: its certificates do not end at Intel's root, so no SGX "
                "hardware vouches for this server. Only a profile that sets "
                "attestation.development_root accepts a development instance"
            )
    elif claimed != load_certificate(policy.development_root):
        raise AttestationError(
            f"the quote's certificates do not end at attestation.development_root "
            f"({policy.development_root}); use the profile of the instance at this address, or "
            "`sealite accept --platform` if the database has moved to another simulated platform"
        )
    return claimed
