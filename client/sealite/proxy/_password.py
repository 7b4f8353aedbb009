"""The password that local clients give, and the server's half of SCRAM-SHA-256 (RFC 7677).

The exchange is written out here because scramp, the Python library that has a server's half,
refuses the empty user name that libpq sends.
"""

import base64
import hashlib
import hmac
import os
import re
import secrets
import unicodedata
from collections.abc import Callable
from typing import Self

from sealite.errors import ConfigurationError

VARIABLE = "SEALITE_PROXY_PASSWORD"

_ITERATIONS = 4096
# The name is ignored. "y" means that the client could bind to a TLS channel, and we have none.
_CLIENT_FIRST = re.compile(rb"([ny],,)(n=[^,]*,r=([^,]+)(?:,.*)?)")
_CLIENT_FINAL = re.compile(rb"(c=([^,]*),r=([^,]*)(?:,.*)?),p=([A-Za-z0-9+/]{43}=)")


class Password:
    def __init__(self, text: str) -> None:
        self._text = text.encode()
        self._salt = secrets.token_bytes(16)
        salted = hashlib.pbkdf2_hmac("sha256", self._text, self._salt, _ITERATIONS)
        self._stored_key = hashlib.sha256(_sign(salted, b"Client Key")).digest()
        self._server_key = _sign(salted, b"Server Key")

    @classmethod
    def from_environment(cls) -> Self | None:
        text = os.environ.get(VARIABLE)
        if not text:
            return None
        if text != text.strip():
            raise ConfigurationError(
                f"${VARIABLE} begins or ends with a space or a line end; remove that"
            )
        # Drivers prepare such characters in different ways, so only some of them would get in.
        if not (text.isprintable() and unicodedata.is_normalized("NFKC", text)):
            raise ConfigurationError(
                f"${VARIABLE} has a character that is invisible, or has several spellings; "
                "make another with `openssl rand -hex 24`"
            )
        return cls(text)

    def matches(self, token: str) -> bool:
        return hmac.compare_digest(token.encode(errors="replace"), self._text)

    def challenge(self, client_first: bytes, ask: Callable[[bytes], bytes]) -> bytes | None:
        """The server's final message, if the client proves that it knows the password.

        `ask` sends the server's first message, and returns the client's final one.
        """
        first = _CLIENT_FIRST.fullmatch(client_first)
        if not first:
            return None
        nonce = first[3] + secrets.token_hex(18).encode()
        server_first = b"r=%s,s=%s,i=%d" % (nonce, base64.b64encode(self._salt), _ITERATIONS)
        final = _CLIENT_FINAL.fullmatch(ask(server_first))
        if not final or final[2] != base64.b64encode(first[1]) or final[3] != nonce:
            return None
        exchange = b",".join((first[2], server_first, final[1]))
        proof, signature = base64.b64decode(final[4]), _sign(self._stored_key, exchange)
        client_key = bytes(one ^ other for one, other in zip(proof, signature, strict=True))
        if not hmac.compare_digest(hashlib.sha256(client_key).digest(), self._stored_key):
            return None
        return b"v=" + base64.b64encode(_sign(self._server_key, exchange))


def _sign(key: bytes, message: bytes) -> bytes:
    return hmac.digest(key, message, "sha256")
