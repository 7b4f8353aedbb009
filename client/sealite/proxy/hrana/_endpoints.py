"""Who may ask, and for what."""

import re
from collections.abc import Mapping
from http import HTTPStatus

import h11

from sealite.proxy._password import Password
from sealite.proxy.hrana import _answers, _requests
from sealite.proxy.hrana._errors import RefusalError
from sealite.proxy.hrana._http import Connection
from sealite.proxy.hrana._limits import Limits
from sealite.proxy.hrana._output import Output
from sealite.proxy.hrana._streams import Streams

_CURSOR = b"/v3/cursor"
# Clients ask which versions there are without their token.
_METHODS = {
    **dict.fromkeys((b"/v2", b"/v3"), b"GET"),
    **dict.fromkeys((b"/v2/pipeline", b"/v3/pipeline", _CURSOR), b"POST"),
}
_LOOPBACK = re.compile(rb"(127\.0\.0\.1|localhost\.?|\[::1\])(:\d+)?", re.IGNORECASE)


class Endpoints:
    def __init__(self, streams: Streams, password: Password, limits: Limits) -> None:
        self._streams = streams
        self._password = password
        self._limits = limits

    def answer(self, head: h11.Request, client: Connection) -> None:
        headers = dict(head.headers)
        path = head.target.partition(b"?")[0]
        _refuse_web_pages(headers)
        _check_route(head.method, path, headers)
        if head.method == b"GET":
            client.read_body(0)
            client.send_last(b"{}")
            return
        self._check_token(headers)
        client.trust()
        body = client.read_body(self._limits.request_bytes)
        fields = _requests.read_body(body)
        with self._streams.lend(_requests.baton_of(fields), client) as loan:
            loan.stream.counts_changes = b"total_changes" in body.lower()
            out = Output(client.send_part)
            if path == _CURSOR:
                _answers.answer_cursor(loan, _requests.batch_of(fields), out)
            else:
                _answers.answer_pipeline(loan, _requests.pipeline_of(fields), out)
            self._streams.finish(loan)
            client.send_last(out.take())

    def _check_token(self, headers: Mapping[bytes, bytes]) -> None:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        given = token.strip().decode(errors="replace")
        if not (scheme.lower() == b"bearer" and self._password.matches(given)):
            raise RefusalError(
                HTTPStatus.UNAUTHORIZED,
                "UNAUTHORIZED",
                "the token is missing or wrong; give the proxy's SEALITE_PROXY_PASSWORD as the "
                "client's authToken",
            )


def _refuse_web_pages(headers: Mapping[bytes, bytes]) -> None:
    """Browsers send these headers, and a page whose name now leads to loopback sends that name."""
    if b"origin" in headers or b"sec-fetch-site" in headers:
        raise RefusalError(
            HTTPStatus.FORBIDDEN, "FORBIDDEN", "web pages may not use the proxy; ask from a server"
        )
    if not _LOOPBACK.fullmatch(headers.get(b"host", b"")):
        raise RefusalError(
            HTTPStatus.FORBIDDEN, "FORBIDDEN", "the URL's host must be 127.0.0.1 or localhost"
        )


def _check_route(method: bytes, path: bytes, headers: Mapping[bytes, bytes]) -> None:
    if b"websocket" in headers.get(b"upgrade", b"").lower():
        status, cause = HTTPStatus.BAD_REQUEST, "WebSocket is not served; use an http:// URL"
    elif path.startswith(b"/v3-protobuf"):  # On 404 a client goes on to ask for JSON.
        status, cause = HTTPStatus.NOT_FOUND, "Protobuf is not served; use JSON, at /v3"
    elif path not in _METHODS:
        status, cause = HTTPStatus.NOT_FOUND, "only Hrana's /v2 and /v3 are served"
    elif method != _METHODS[path]:
        status, cause = HTTPStatus.METHOD_NOT_ALLOWED, f"use {_METHODS[path].decode()} here"
    else:
        return
    raise RefusalError(status, "NOT_SUPPORTED", cause)
