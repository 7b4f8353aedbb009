"""The owner's first contact with etcd, which finds mistakes before a charter fixes them."""

import base64
import http.client
import json
import socket
import ssl
from collections.abc import Iterable
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from sealite.errors import ConfigurationError, CounterError
from sealite_manifest.counter_setup.etcd_access import Access

_TIMEOUT_S = 2


def find_cluster_id(
    addresses: Iterable[tuple[str, int]],
    authorities: Iterable[x509.Certificate],
    server_name: str,
    access: Access,
    key: str,
) -> bytes:
    """From the first member that proves its name and lets us read `key`."""
    context = _tls_context(authorities, access)
    causes = []
    for host, port in addresses:
        try:
            with (
                socket.create_connection((host, port), _TIMEOUT_S) as plain,
                context.wrap_socket(plain, server_hostname=server_name) as tls,
            ):
                return _read_cluster_id(tls, access, key)
        except ssl.SSLCertVerificationError as error:
            causes.append(f"{host}:{port}: its certificate fails: {error.verify_message}")
        except (OSError, http.client.HTTPException) as error:
            causes.append(f"{host}:{port}: {error}")
        except (KeyError, OverflowError, TypeError, ValueError):
            causes.append(f"{host}:{port}: its reply is not etcd's")
    raise CounterError(
        f"no etcd endpoint serves the counter ({'; '.join(causes)}); check the cluster and the URI"
    )


def _tls_context(authorities: Iterable[x509.Certificate], access: Access) -> ssl.SSLContext:
    """As near to the enclave's as OpenSSL comes."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.hostname_checks_common_name = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        for authority in authorities:
            context.load_verify_locations(cadata=authority.public_bytes(Encoding.DER))
        context.load_cert_chain(access.certificate_file, access.key_file)
    except ssl.SSLError as error:
        raise ConfigurationError(f"the certificates for etcd cannot be used: {error}") from None
    return context


def _read_cluster_id(tls: ssl.SSLSocket, access: Access, key: str) -> bytes:
    connection = http.client.HTTPConnection(str(tls.server_hostname))
    connection.sock = tls
    connection.auto_open = False  # It would connect again without TLS.
    headers: dict[str, str] = {}

    def post(path: str, request: dict[str, str]) -> Any:
        connection.request("POST", f"/v3/{path}", json.dumps(request), headers)
        response = connection.getresponse()
        body = response.read()
        if response.status != http.client.OK:
            raise http.client.HTTPException(f'it answered {response.status}, "{_reason(body)}"')
        return json.loads(body)

    if access.user:
        login = post("auth/authenticate", {"name": access.user, "password": access.password})
        headers["Authorization"] = login["token"]
    reply = post("kv/range", {"key": base64.b64encode(key.encode()).decode()})
    return int(reply["header"]["cluster_id"]).to_bytes(8)


def _reason(body: bytes) -> str:
    try:
        return str(json.loads(body)["message"])
    except (KeyError, TypeError, ValueError):
        return body[:160].decode(errors="replace").strip()
