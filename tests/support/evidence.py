"""Simulated evidence, made without a server."""

import hashlib

import cbor2
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from sealite import AttestationError
from sealite.attestation import verify_certificate
from sealite.policy import Policy
from sealite_launcher.simulated.authority import Signer, validity
from sealite_launcher.simulated.collateral import issue_collateral
from sealite_launcher.simulated.quoting import QuotingEnclave

MEASUREMENT = b"m" * 32
DATABASE_ID = b"d" * 16
LEGACY_OID = "0.6.9.42.840.113741.1337.6"


class World:
    """A platform and an enclave on it, all correct until a test says otherwise."""

    def __init__(self, directory):
        self.root = Signer.root(directory / "root.key", directory / "root.crt")
        self.pck_authority = self.root.issue("PCK Processor CA", is_authority=True)
        self.quoting = QuotingEnclave(self.pck_authority)
        self.collateral = directory / "collateral.json"
        self.policy = Policy(
            mrenclave=(bytes(32), MEASUREMENT),
            collateral=self.collateral,
            development_root=directory / "root.crt",
        )
        self.publish()
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.key_info = self.key.public_key().public_bytes(
            Encoding.DER, PublicFormat.SubjectPublicKeyInfo
        )
        key_hash = cbor2.dumps([1, hashlib.sha256(self.key_info).digest()])
        self.claims = {"pubkey-hash": key_hash, "database-id": DATABASE_ID}

    def publish(self, signer=None, **level):
        signer = signer or self.root.issue("TCB Signing")
        collateral = issue_collateral(self.root, self.pck_authority, signer, **level)
        self.collateral.write_bytes(collateral)

    def evidence(self, report_data=None, **quote_options):
        claims = cbor2.dumps(self.claims)
        report_data = report_data or hashlib.sha256(claims).digest()
        quote = self.quoting.quote(MEASUREMENT, report_data, **quote_options)
        return cbor2.dumps(cbor2.CBORTag(60000, [quote, claims]))

    def legacy_quote(self):
        return self.quoting.quote(MEASUREMENT, hashlib.sha256(self.key_info).digest())

    def certificate(self, evidence, legacy=None):
        name = x509.Name.from_rfc4514_string("CN=test")
        builder = x509.CertificateBuilder(name, name, self.key.public_key(), 1, *validity())
        for oid, value in ((LEGACY_OID, legacy), ("2.23.133.5.4.9", evidence)):
            if value is not None:
                extension = x509.UnrecognizedExtension(x509.ObjectIdentifier(oid), value)
                builder = builder.add_extension(extension, critical=False)
        return builder.sign(self.key, hashes.SHA256()).public_bytes(Encoding.DER)

    def verify(self, **options):
        return verify_certificate(self.certificate(self.evidence(**options)), self.policy)

    def refusal(self, **options):
        with pytest.raises(AttestationError) as caught:
            self.verify(**options)
        return str(caught.value)
