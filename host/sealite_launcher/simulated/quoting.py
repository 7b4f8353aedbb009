"""A quoting enclave: version 3 DCAP quotes, with ECDSA P-256 and a PCK certificate chain."""

import hashlib
import os
import struct

from asn1crypto import core
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from sealite_launcher.simulated import model
from sealite_launcher.simulated.authority import Signer, raw_signature

# Version, key type, TEE type, QE SVN, PCE SVN, QE vendor id, user data.
_HEADER = struct.Struct("<HHIHH16s20x")
# CPUSVN, ATTRIBUTES (flags, XFRM), MRENCLAVE, MRSIGNER, ISVPRODID, ISVSVN, report data.
_REPORT = struct.Struct("<16s32xQQ32s32x32s96xHH60x64s")
_VERSION, _ECDSA_P256, _TEE_SGX, _PCK_CHAIN = 3, 2, 0, 5
_XFRM_X87_SSE = 0x03
_INTEL_QE_VENDOR_ID = bytes.fromhex(
    "939a7233f79c4ca9940a0db3957f0607"
)  # Verifiers accept no other.
_SGX_OID = "1.2.840.113741.1.13.1"


class QuotingEnclave:
    def __init__(self, pck_authority: Signer) -> None:
        self.pck = pck_authority.issue("PCK Certificate", _sgx_extension())
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._certification = self._certify()

    def quote(
        self,
        mrenclave: bytes,
        report_data: bytes,
        flags: int = model.INIT | model.MODE64BIT,
        *,
        mrsigner: bytes = bytes(32),
        product_id: int = 0,
        svn: int = 0,
    ) -> bytes:
        signed = _HEADER.pack(
            _VERSION, _ECDSA_P256, _TEE_SGX, model.QE_SVN, model.PCE_SVN, _INTEL_QE_VENDOR_ID
        ) + _REPORT.pack(
            model.CPU_SVN, flags, _XFRM_X87_SSE, mrenclave, mrsigner, product_id, svn, report_data
        )
        return signed + _sized("<I", raw_signature(self._key, signed) + self._certification)

    def _certify(self) -> bytes:
        """The attestation key, and this enclave's own report on it, signed with the PCK key."""
        point = self._key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
        public_key = point[1:]
        authentication = os.urandom(32)
        report = _REPORT.pack(
            model.CPU_SVN,
            model.QE_FLAGS,
            _XFRM_X87_SSE,
            b"",
            model.QE_MRSIGNER,
            model.QE_PRODUCT_ID,
            model.QE_SVN,
            hashlib.sha256(public_key + authentication).digest(),
        )
        return (
            public_key
            + report
            + raw_signature(self.pck.key, report)
            + _sized("<H", authentication)
            + struct.pack("<H", _PCK_CHAIN)
            + _sized("<I", self.pck.chain_pem().encode() + b"\0")
        )


def _sized(length_format: str, data: bytes) -> bytes:
    return struct.pack(length_format, len(data)) + data


def _sgx_extension() -> x509.UnrecognizedExtension:
    tcb = [*map(core.Integer, model.CPU_SVN), core.Integer(model.PCE_SVN)]
    value = _numbered(
        _SGX_OID,
        core.OctetString(os.urandom(16)),  # PPID
        _numbered(f"{_SGX_OID}.2", *tcb, core.OctetString(model.CPU_SVN)),
        core.OctetString(model.PCE_ID),
        core.OctetString(model.FMSPC),
        core.Enumerated(contents=b"\0"),  # SGX type: standard
    )
    return x509.UnrecognizedExtension(x509.ObjectIdentifier(_SGX_OID), value.dump())


def _numbered(parent_oid: str, *values: core.Asn1Value) -> core.Sequence:
    """Intel's layout: a sequence of pairs, in which the nth value's OID is the parent's plus n."""
    pairs = (
        core.Sequence(contents=core.ObjectIdentifier(f"{parent_oid}.{n}").dump() + value.dump())
        for n, value in enumerate(values, start=1)
    )
    return core.Sequence(contents=b"".join(pair.dump() for pair in pairs))
