"""One HTTP/1.1 connection, by h11. Any failure of its socket is a HungUpError."""

import contextlib
import select
import socket
import time
from collections.abc import Iterator
from http import HTTPStatus

import h11

from sealite.proxy.hrana._errors import HungUpError, RefusalError

_CHUNK_BYTES = 1 << 16
_STRANGER_S = 10
# Clients drop an idle connection sooner, Go's after 90 seconds. If the proxy did, a request that
# crossed its closing would fail, and its client could not know that it had not run.
_PATIENCE_S = 120
_LINGER_S = 5
_JSON = ("Content-Type", "application/json")  # JavaScript's client compares all of it.


class Connection:
    def __init__(self, peer: socket.socket) -> None:
        self._socket = peer
        self._protocol = h11.Connection(h11.SERVER)
        self._wants_body = True
        peer.settimeout(_STRANGER_S)

    def trust(self) -> None:
        """The client has shown the password."""
        self._socket.settimeout(_PATIENCE_S)

    def has_hung_up(self) -> bool:
        """Any thread may ask."""
        poller = select.poll()
        poller.register(self._socket, select.POLLRDHUP)
        return bool(poller.poll(0))

    def check(self) -> None:
        if self.has_hung_up():
            raise HungUpError

    def read_head(self) -> h11.Request:
        event = self._next_event()
        if not isinstance(event, h11.Request):
            raise HungUpError
        self._wants_body = event.method != b"HEAD"
        return event

    def read_body(self, most_bytes: int) -> bytes:
        if self._protocol.they_are_waiting_for_100_continue:
            self._send(h11.InformationalResponse(status_code=HTTPStatus.CONTINUE, headers=[]))
        body = bytearray()
        while isinstance(event := self._next_event(), h11.Data):
            body += event.data
            if len(body) > most_bytes:
                raise RefusalError(
                    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
                    "SEALITE_REQUEST_TOO_LARGE",
                    f"a request may have {most_bytes} bytes; send several in one transaction",
                )
        return bytes(body)

    def send_part(self, data: bytes) -> None:
        self._send(*self._head(HTTPStatus.OK), h11.Data(data))

    def send_last(self, data: bytes) -> None:
        head = self._head(HTTPStatus.OK, ("Content-Length", str(len(data))))
        self._send(*head, h11.Data(data), h11.EndOfMessage())

    def refuse(self, refusal: RefusalError) -> None:
        """The connection ends. So does a response that has begun, in a way that shows."""
        body = refusal.as_json()
        headers = [("Content-Length", str(len(body))), ("Connection", "close")]
        if refusal.status == HTTPStatus.UNAUTHORIZED:
            headers.append(("WWW-Authenticate", "Bearer"))
        if head := self._head(refusal.status, *headers):
            self._send(*head, h11.Data(body if self._wants_body else b""), h11.EndOfMessage())

    def linger(self) -> None:
        """Closing with unread input would reset the connection, and lose the refusal."""
        deadline = time.monotonic() + _LINGER_S
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
            self._socket.settimeout(_LINGER_S)
            while time.monotonic() < deadline and self._socket.recv(_CHUNK_BYTES):
                pass

    def start_over(self) -> bool:
        """Whether another request may follow."""
        if self._protocol.our_state is not h11.DONE or self._protocol.their_state is not h11.DONE:
            return False
        self._protocol.start_next_cycle()
        self._wants_body = True
        return True

    def _head(self, status: HTTPStatus, *headers: tuple[str, str]) -> list[h11.Event]:
        """Nothing, if it has been sent."""
        if self._protocol.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            return []
        return [h11.Response(status_code=status, reason=status.phrase, headers=[_JSON, *headers])]

    def _next_event(self) -> object:
        try:
            while (event := self._protocol.next_event()) is h11.NEED_DATA:
                with _hanging_up():
                    self._protocol.receive_data(self._socket.recv(_CHUNK_BYTES))
        except h11.RemoteProtocolError as error:
            # h11's own words may quote a header, and so the password.
            raise RefusalError(
                HTTPStatus(error.error_status_hint),
                "PROTOCOL_ERROR",
                "this is not a whole HTTP/1.1 request; this port is for libSQL's clients, "
                "with a URL that begins with http://",
            ) from None
        return event

    def _send(self, *events: h11.Event) -> None:
        data = b"".join(self._protocol.send(event) or b"" for event in events)
        with _hanging_up():
            self._socket.sendall(data)


@contextlib.contextmanager
def _hanging_up() -> Iterator[None]:
    try:
        yield
    except OSError:
        raise HungUpError from None
