"""A PostgreSQL client's first messages, up to its proof of the password."""

import socket
from dataclasses import dataclass

from sealite.errors import OperationalError
from sealite.proxy import _wire
from sealite.proxy._listeners import is_another_user
from sealite.proxy._password import VARIABLE, Password

_LONGEST_BYTES = 8192  # The first four bytes of any HTTP request or TLS handshake claim far more.
_CANCEL, _SSL, _GSS = ((80877102 + step).to_bytes(4) for step in range(3))
_MECHANISM = b"SCRAM-SHA-256\0"
_SASL, _SASL_CONTINUE, _SASL_FINAL = 10, 11, 12
_MALFORMED = "08P01"


@dataclass(frozen=True)
class Login:
    parameters: dict[bytes, bytes]


@dataclass(frozen=True)
class Cancellation:
    key: bytes


def greet(client: socket.socket, password: Password | None) -> Login | Cancellation:
    """Raises an error to tell the client, or an OSError if it has gone or speaks something else."""
    request = _read_counted(client)
    for _ in _GSS, _SSL:
        if request in (_GSS, _SSL):
            client.sendall(b"N")
            request = _read_counted(client)
    if is_another_user(client):
        raise _refused("28000", "the proxy's socket is only for the user who runs the proxy")
    version, body = request[:4], request[4:]
    if version == _CANCEL:
        return Cancellation(body)
    if version[:2] != _wire.PROTOCOL_3_0[:2]:
        raise _refused("0A000", "the proxy speaks protocol 3 only")
    parameters = _read_parameters(body)
    extensions = [name for name in parameters if name.startswith(b"_pq_.")]
    if extensions or version != _wire.PROTOCOL_3_0:
        declined = len(extensions).to_bytes(4) + b"".join(name + b"\0" for name in extensions)
        client.sendall(_wire.message(b"v", _wire.PROTOCOL_3_0 + declined))
    if password:
        _authenticate(client, password)
    if b"sealite.position" in parameters.get(b"options", b""):
        raise _refused("22023", "the proxy keeps the position itself; leave out sealite.position")
    return Login({name: value for name, value in parameters.items() if name not in extensions})


def _read_parameters(body: bytes) -> dict[bytes, bytes]:
    words = body.split(b"\0")
    names, values = words[:-2:2], words[1:-2:2]
    if words[-2:] != [b"", b""] or len(names) != len(values) or not all(names):
        raise _refused(_MALFORMED, "malformed start-up message")
    return dict(zip(names, values, strict=True))


def _authenticate(client: socket.socket, password: Password) -> None:
    def tell(step: int, body: bytes) -> None:
        client.sendall(_wire.message(b"R", step.to_bytes(4) + body))

    def ask(step: int, body: bytes) -> bytes:
        tell(step, body)
        if _read_exactly(client, 1) != b"p":
            raise _refused(_MALFORMED, "the proxy asks for a password, by SCRAM-SHA-256")
        return _read_counted(client)

    choice = ask(_SASL, _MECHANISM + b"\0")
    client_first = choice[len(_MECHANISM) + 4 :] if choice.startswith(_MECHANISM) else b""
    final = password.challenge(client_first, lambda body: ask(_SASL_CONTINUE, body))
    if final is None:
        raise _refused("28P01", f"password authentication failed; give the proxy's ${VARIABLE}")
    tell(_SASL_FINAL, final)


def _read_counted(client: socket.socket) -> bytes:
    length = int.from_bytes(_read_exactly(client, 4))
    if not 4 < length <= _LONGEST_BYTES:
        raise ConnectionAbortedError("this is not PostgreSQL's protocol")
    return _read_exactly(client, length - 4)


def _read_exactly(client: socket.socket, size: int) -> bytes:
    """Never reads ahead: whatever follows the greeting is for the relay."""
    data = client.recv(size, socket.MSG_WAITALL)
    if len(data) < size:
        raise ConnectionResetError("closed by the other side")
    return data


def _refused(sqlstate: str, text: str) -> OperationalError:
    error = OperationalError(text)
    error.sqlstate = sqlstate
    return error
