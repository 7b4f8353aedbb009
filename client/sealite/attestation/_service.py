"""Downloads collateral, by version 4 of the API that Intel's service and a PCCS share.

Nothing here is trusted: every part is signed, and is checked as if it came from a file.
"""

import http.client
import json
import ssl
import urllib.error
import urllib.parse
import urllib.request
from dataclasses import dataclass
from email.message import Message
from pathlib import Path

from sealite._settings import read_text
from sealite.attestation._collateral import PlatformKind
from sealite.errors import AttestationError, ConfigurationError
from sealite.policy import Policy

INTEL_SERVICE = "https://api.trustedservices.intel.com"
# Only a PCCS has an endpoint for the root's revocation list. Intel's root names this place.
INTEL_ROOT_CRL = "https://certificates.trustedservices.intel.com/IntelSGXRootCA.der"

_API = "/sgx/certification/v4"
_TIMEOUT_S = 15
_MAX_REPLY_BYTES = 4 << 20


@dataclass(frozen=True)
class Service:
    name: str
    remedy: str
    api: str
    root_crl: str
    tls_root: Path | None = None
    """Trusted in place of the system's authorities."""
    early: bool = False

    def download(self, platform: PlatformKind) -> str:
        """Return the text of a collateral file."""
        opener = _opener(self.tls_root)
        fields = {}
        try:
            url = f"{self.api}/tcb?fmspc={platform.fmspc}" + ("&update=early" if self.early else "")
            body, headers = _get(opener, url)
            fields["tcb_info"], fields["tcb_info_signature"] = _statement(body, "tcbInfo")
            fields["tcb_info_issuer_chain"] = _chain(headers, "TCB-Info-Issuer-Chain")

            url = f"{self.api}/qe/identity" + ("?update=early" if self.early else "")
            body, headers = _get(opener, url)
            identity = _statement(body, "enclaveIdentity")
            fields["qe_identity"], fields["qe_identity_signature"] = identity
            chain = _chain(headers, "SGX-Enclave-Identity-Issuer-Chain")
            fields["qe_identity_issuer_chain"] = chain

            url = f"{self.api}/pckcrl?ca={platform.ca}&encoding=der"
            body, headers = _get(opener, url)
            fields["pck_crl"] = _crl_in_hex(body)
            fields["pck_crl_issuer_chain"] = _chain(headers, "SGX-PCK-CRL-Issuer-Chain")

            url = self.root_crl
            fields["root_ca_crl"] = _crl_in_hex(_get(opener, url)[0])
        except (OSError, ValueError, RecursionError, http.client.HTTPException) as error:
            raise AttestationError(
                f"cannot get collateral from {self.name}: {url}: {_reason(error)}; {self.remedy}"
            ) from None
        return json.dumps(fields, indent=2)


def choose_service(policy: Policy) -> Service:
    early = policy.tcb_update == "early"
    if policy.pccs:
        api = policy.pccs.rstrip("/").removesuffix(_API) + _API
        remedy = "check that service, or set attestation.collateral to a file instead"
        return Service("attestation.pccs", remedy, api, f"{api}/rootcacrl", policy.pccs_root, early)
    if policy.development_root:
        raise ConfigurationError(
            "Intel has no collateral for attestation.development_root; "
            "set attestation.collateral or attestation.pccs"
        )
    remedy = "try again later, or set attestation.pccs or attestation.collateral"
    return Service("Intel's service", remedy, INTEL_SERVICE + _API, INTEL_ROOT_CRL, early=early)


def _opener(tls_root: Path | None) -> urllib.request.OpenerDirector:
    """Unlike the default one it follows no redirect, so it talks only to the chosen service."""
    pem = read_text(tls_root, "certificate (attestation.pccs_root)") if tls_root else None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if pem is None:
        context.load_default_certs()
    else:
        try:
            context.load_verify_locations(cadata=pem)
        except (ssl.SSLError, ValueError, TypeError):
            message = f"attestation.pccs_root ({tls_root}) is not a certificate in PEM"
            raise ConfigurationError(message) from None
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.ProxyHandler())
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.HTTPSHandler(context=context))
    opener.add_handler(urllib.request.UnknownHandler())
    return opener


def _get(opener: urllib.request.OpenerDirector, url: str) -> tuple[bytes, Message]:
    with opener.open(url, timeout=_TIMEOUT_S) as reply:
        if reply.status != http.HTTPStatus.OK:
            raise ValueError(f"HTTP status {reply.status}")
        body = reply.read(_MAX_REPLY_BYTES + 1)
        if len(body) > _MAX_REPLY_BYTES:
            raise ValueError(f"the reply is larger than {_MAX_REPLY_BYTES} bytes")
        return body, reply.headers


def _statement(body: bytes, member: str) -> tuple[str, str]:
    """The signed text, which is the member without white space, and its signature."""
    match json.loads(body):
        case {"signature": str(signature), **members} if member in members:
            return json.dumps(members[member], separators=(",", ":"), ensure_ascii=False), signature
    raise ValueError(f"the reply is not a signed {member}")


def _chain(headers: Message, name: str) -> str:
    if name not in headers:
        raise ValueError(f"the reply has no {name} header")
    return urllib.parse.unquote(headers[name])


def _crl_in_hex(body: bytes) -> str:
    """Intel sends DER, which is never all ASCII at this length. A PCCS may send it in hex."""
    return body.decode().strip() if body.isascii() else body.hex()


def _reason(error: Exception) -> str:
    cause = error.reason if isinstance(error, urllib.error.URLError) else error
    if isinstance(cause, ssl.SSLCertVerificationError):
        return (
            f"its TLS certificate is not trusted ({cause.verify_message}; "
            "attestation.pccs_root can name a PCCS's own)"
        )
    if isinstance(cause, http.client.HTTPException):
        return "the reply is not valid HTTP"  # Its text would repeat the peer's bytes.
    return str(getattr(cause, "strerror", None) or cause)
