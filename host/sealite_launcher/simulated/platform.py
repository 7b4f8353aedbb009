"""One simulated machine: it quotes for a measured server, and gives it its sealing key."""

import hmac
import os
from pathlib import Path

from sealite._files import PRIVATE, refresh_file, replace_file
from sealite_launcher.simulated.authority import Signer
from sealite_launcher.simulated.collateral import issue_collateral
from sealite_launcher.simulated.quoting import QuotingEnclave
from sealite_manifest.simulated import COLLATERAL, ROOT

_SEALING_KEY_BYTES = 16


class Platform:
    """Its root and its secret are kept in `directory`. All else is issued anew at each start."""

    def __init__(self, directory: Path, measurement: bytes) -> None:
        self.root_file = directory / ROOT
        self.collateral_file = directory / COLLATERAL
        self.measurement = measurement

        directory.mkdir(mode=0o700, exist_ok=True)
        secret_file = directory / "secret"
        if not secret_file.exists():
            replace_file(secret_file, os.urandom(32), PRIVATE)
        self._secret = secret_file.read_bytes()

        root = Signer.root(directory / "root.key", self.root_file)
        pck_authority = root.issue("PCK Processor CA", is_authority=True)
        self._quoting_enclave = QuotingEnclave(pck_authority)
        collateral = issue_collateral(root, pck_authority, root.issue("TCB Signing"))
        refresh_file(self.collateral_file, collateral)

    def quote(self, report_data: bytes) -> bytes:
        return self._quoting_enclave.quote(self.measurement, report_data)

    def sealing_key(self) -> bytes:
        digest = hmac.digest(self._secret, b"sealing key\0" + self.measurement, "sha256")
        return digest[:_SEALING_KEY_BYTES]
