"""One simulated machine: it measures the server, quotes for it, and gives it its sealing key."""

import hashlib
import hmac
import os
from pathlib import Path

from sealite._files import PRIVATE, replace_file
from sealite.policy import Policy
from sealite_host.simulated.authority import Signer
from sealite_host.simulated.collateral import issue_collateral
from sealite_host.simulated.quoting import QuotingEnclave

_SEALING_KEY_BYTES = 16
_ROOT, _COLLATERAL = "root.crt", "collateral.json"


def measure(server: Path, charter: bytes, runtime: str) -> bytes:
    """Stands for MRENCLAVE: a new build, charter or runtime changes it."""
    parts = (server.read_bytes(), charter, runtime.encode())
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).digest()


def simulated_policy(directory: Path, measurement: bytes) -> Policy:
    """Accepts one enclave on the platform that is, or will be, in `directory`."""
    return Policy(
        mrenclave=(measurement,),
        collateral=directory / _COLLATERAL,
        development_root=directory / _ROOT,
    )


class Platform:
    """Its root and its secret are kept in `directory`. All else is issued anew at each start."""

    def __init__(self, directory: Path, measurement: bytes) -> None:
        self.root_file = directory / _ROOT
        self.collateral_file = directory / _COLLATERAL
        self._measurement = measurement

        directory.mkdir(mode=0o700, exist_ok=True)
        secret_file = directory / "secret"
        if not secret_file.exists():
            replace_file(secret_file, os.urandom(32), PRIVATE)
        self._secret = secret_file.read_bytes()

        root = Signer.root(directory / "root.key", self.root_file)
        pck_authority = root.issue("PCK Processor CA", is_authority=True)
        self._quoting_enclave = QuotingEnclave(pck_authority)
        collateral = issue_collateral(root, pck_authority, root.issue("TCB Signing"))
        replace_file(self.collateral_file, collateral)

    def quote(self, report_data: bytes) -> bytes:
        return self._quoting_enclave.quote(self._measurement, report_data)

    def sealing_key(self) -> bytes:
        digest = hmac.digest(self._secret, b"sealing key\0" + self._measurement, "sha256")
        return digest[:_SEALING_KEY_BYTES]
