"""Which enclaves a client accepts."""

from dataclasses import dataclass
from pathlib import Path

# Intel's statuses, without Revoked: no policy can allow that one.
TCB_STATUSES = (
    "UpToDate",
    "SWHardeningNeeded",
    "ConfigurationNeeded",
    "ConfigurationAndSWHardeningNeeded",
    "OutOfDate",
    "OutOfDateConfigurationNeeded",
)
TCB_UPDATES = ("standard", "early")


@dataclass(frozen=True, kw_only=True)
class SignerPolicy:
    """Every build of one product that one key has signed, from a security version on."""

    mrsigner: bytes
    product_id: int
    min_svn: int


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The `[attestation]` table of a profile."""

    mrenclave: tuple[bytes, ...] = ()
    """The permitted measurements: more than one only during an upgrade."""

    signer: SignerPolicy | None = None
    """The alternative to `mrenclave`. With neither, no enclave is accepted."""

    collateral: Path | None = None
    """A JSON file of signed TCB info, QE identity and revocation lists. Else it is downloaded."""

    pccs: str | None = None
    """The URL of a caching service to download from, in place of Intel's."""

    pccs_root: Path | None = None
    """The certificate to trust for that service's TLS, in place of the system's authorities."""

    tcb_statuses: tuple[str, ...] = ("UpToDate",)

    advisories: tuple[str, ...] = ()
    """The security advisories that may apply to the platform."""

    tcb_update: str = "standard"
    """Which of Intel's ratings to download: "early" is its latest, with no time to patch."""

    development_root: Path | None = None
    """A simulated platform's root certificate, trusted in place of Intel's."""

    def __post_init__(self) -> None:
        if self.mrenclave and self.signer:
            raise ValueError("a policy takes mrenclave or signer, not both")
        if self.collateral and self.pccs:
            raise ValueError("a policy takes collateral or pccs, not both")
        if self.tcb_update not in TCB_UPDATES:
            raise ValueError(f"a policy's tcb_update is {' or '.join(TCB_UPDATES)}")
        if self.collateral and self.tcb_update != "standard":
            raise ValueError("a policy takes collateral or tcb_update, not both")
