"""The measurement of an enclave on the simulated platform, and the policy that accepts it."""

import hashlib
from pathlib import Path

from sealite.policy import Policy

ROOT, COLLATERAL = "root.crt", "collateral.json"
"""The public files in the simulated platform's directory."""


def measure(server: Path, charter: bytes, runtime: str) -> bytes:
    """Stands for MRENCLAVE: a new build, charter or runtime changes it."""
    parts = (server.read_bytes(), charter, runtime.encode())
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).digest()


def simulated_policy(directory: Path, measurement: bytes) -> Policy:
    """Accepts one enclave on the platform that is, or will be, in `directory`."""
    return Policy(
        mrenclave=(measurement,),
        collateral=directory / COLLATERAL,
        development_root=directory / ROOT,
    )
