"""The imaginary processor and quoting enclave, on which quotes and collateral must agree."""

import hashlib

FMSPC = bytes(6)
PCE_ID = bytes(2)
PCE_SVN = 1
CPU_SVN = bytes([1] * 16)

QE_MRSIGNER = hashlib.sha256(b"Sealite simulated quoting enclave").digest()
QE_PRODUCT_ID = 1
QE_SVN = 1

# Bits of an enclave's ATTRIBUTES.FLAGS.
INIT, MODE64BIT, PROVISIONKEY = 0x01, 0x04, 0x10
QE_FLAGS = INIT | MODE64BIT | PROVISIONKEY
