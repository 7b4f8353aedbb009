"""A TLS connection to a server. It knows the peer's certificate, and does not judge it."""

import select
import socket
import ssl
from collections.abc import Callable

from sealite import _messages
from sealite._pem import strict_identity
from sealite.errors import AttestationError, ConfigurationError, OperationalError
from sealite.profile import Identity, Profile

_HANDSHAKE_TIMEOUT_S = 30
_CHUNK_BYTES = 1 << 16


class Channel:
    """Once it is open, any failure of the connection is an OSError."""

    def __init__(self, profile: Profile) -> None:
        context = _tls_context(profile.identity)
        try:
            self._socket = _handshake(profile, context)
        except OSError as error:
            raise OperationalError(
                f"cannot connect to {profile.address}: {error.strerror or error}; "
                "check that the server is running, and the profile's address, which "
                "`sealite accept --address` changes"
            ) from None
        self.certificate = self._socket.getpeercert(binary_form=True) or b""
        self._socket.setblocking(False)
        self._input = select.poll()
        self._input.register(self._socket, select.POLLIN)

    def send(self, data: bytes, on_data: Callable[[bytes], None]) -> None:
        """Send, reading meanwhile: a server whose replies pile up stops reading requests."""
        unsent = memoryview(data)
        while unsent:
            try:
                unsent = unsent[self._socket.send(unsent[:_CHUNK_BYTES]) :]
            except (ssl.SSLWantWriteError, ssl.SSLWantReadError):
                self._wait_for_room_or_input()
                on_data(self.receive_now())

    def receive(self) -> bytes:
        # The chunk is larger than a TLS record, so nothing decrypted is ever left to wait unseen.
        self._input.poll()
        return self.receive_now()

    def has_input(self) -> bool:
        """Cheaper than a `receive_now` that finds nothing."""
        return bool(self._input.poll(0))

    def receive_now(self) -> bytes:
        """Whatever has arrived, which may be nothing."""
        try:
            data = self._socket.recv(_CHUNK_BYTES)
        except (ssl.SSLWantReadError, ssl.SSLWantWriteError):
            return b""
        if not data:
            raise ConnectionResetError("closed by the other side")
        return data

    def close(self) -> None:
        self._socket.close()

    def _wait_for_room_or_input(self) -> None:
        poller = select.poll()
        poller.register(self._socket, select.POLLIN | select.POLLOUT)
        poller.poll()


def _tls_context(identity: Identity) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    # No authority signs an enclave's certificate: the caller verifies the quote inside it, and no
    # later handshake may bring another.
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.options |= ssl.OP_NO_RENEGOTIATION | ssl.OP_NO_TICKET
    try:
        with strict_identity(identity) as files:
            context.load_cert_chain(files.certificate, files.key)
    except OSError:
        raise ConfigurationError(
            f"identity.certificate ({identity.certificate}) and identity.key ({identity.key}) "
            "must be a certificate and its key, in PEM"
        ) from None
    return context


def _handshake(profile: Profile, context: ssl.SSLContext) -> ssl.SSLSocket:
    with socket.create_connection((profile.host, profile.port), _HANDSHAKE_TIMEOUT_S) as plain:
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        plain.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
        plain.sendall(_messages.SSL_REQUEST)
        # One byte only: what follows it in plaintext must not pass for the enclave's words.
        answer = plain.recv(1)
        if not answer:
            raise ConnectionResetError("closed before the handshake")
        if answer == b"E":  # Its text is not shown, since anyone could have written it.
            raise OperationalError(
                f"the server at {profile.address} turned the connection away; "
                "it may have too many, so close some or try later"
            )
        if answer != b"S":
            raise AttestationError(
                f"the server at {profile.address} declined TLS, so it cannot be attested; "
                "check that the profile's address is a Sealite server's"
            )
        return context.wrap_socket(plain)
