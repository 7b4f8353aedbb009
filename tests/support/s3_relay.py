"""A relay in front of a store, with the store's certificate, that fails as a network can."""

import contextlib
import socket
import ssl
import threading
import time
from typing import NamedTuple

from support.command import PATIENCE_S, wait_until


class Request(NamedTuple):
    method: str
    path: str
    size_bytes: int


class _Fault(NamedTuple):
    of: str
    least_bytes: int
    answer: bytes | None


class S3Relay:
    """`with` starts it. A fault that is counted applies to requests whose first line has `of`."""

    def __init__(self, store):
        self.delay_s = 0
        self.requests = []
        self.before_request = lambda request: None
        self._target = ("127.0.0.1", store.port)
        self.is_blind = False  # New connections then reach the store's own TLS, and no fault.
        self.present(store.identity)
        self._onward = ssl.create_default_context(cafile=store.authority.certificate)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._lock = threading.Lock()
        self._clients = set()
        self._faults = []
        self._is_cut = False
        self._flowing = threading.Event()
        self._flowing.set()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.cut()
        self._flowing.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def present(self, identity):
        """To new connections."""
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*identity)
        self._tls = tls

    def cut(self):
        """Ends every connection, and each new one, until `mend`."""
        with self._lock:
            self._is_cut = True
            for client in self._clients:
                with contextlib.suppress(OSError):
                    client.shutdown(socket.SHUT_RDWR)

    def stall(self):
        """Holds requests until `mend`. They then arrive late, even if their sender has gone."""
        self._flowing.clear()

    def mend(self):
        self._is_cut = False
        self._flowing.set()

    def lose_answers(self, count=1, of="PUT", least_bytes=0):
        """The store carries these out, and then the connection ends."""
        self._faults += [_Fault(of, least_bytes, None)] * count

    def refuse(self, count=1, status=503, code="SlowDown", of="PUT"):
        """These never reach the store."""
        body = f"<Error><Code>{code}</Code></Error>"
        answer = f"HTTP/1.1 {status} Refused\r\nContent-Length: {len(body)}\r\n\r\n{body}"
        self._faults += [_Fault(of, 0, answer.encode())] * count

    def forget_faults(self):
        self._faults.clear()

    @property
    def faults_left(self):
        return len(self._faults)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with contextlib.suppress(OSError, EOFError), client, contextlib.ExitStack() as stack:
            with self._lock:
                if self._is_cut:
                    return
                self._clients.add(handle := stack.enter_context(client.dup()))
            stack.callback(self._forget, handle)
            server = stack.enter_context(socket.create_connection(self._target))
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            if self.is_blind:
                threading.Thread(target=_copy, args=[client, server], daemon=True).start()
                _copy(server, client)
                return
            near = stack.enter_context(self._tls.wrap_socket(client, server_side=True))
            far = stack.enter_context(self._onward.wrap_socket(server, server_hostname="localhost"))
            requests, answers = (stack.enter_context(end.makefile("rb")) for end in (near, far))
            while self._carry(_read_message(requests), near, far, answers):
                pass

    def _forget(self, handle):
        with self._lock:
            self._clients.discard(handle)

    def _carry(self, message, near, far, answers):
        """Whether the connection goes on."""
        line = message[: message.index(b"\r\n")].decode()
        request = Request(*line.split()[:2], len(message) - message.index(b"\r\n\r\n") - 4)
        with self._lock:
            self.requests.append(request)
            fitting = (
                f for f in self._faults if f.of in line and f.least_bytes <= request.size_bytes
            )
            fault = next(fitting, None)
            if fault:
                self._faults.remove(fault)
        if fault and fault.answer:
            near.sendall(fault.answer)
            return True
        self.before_request(request)
        self._flowing.wait()
        time.sleep(self.delay_s)
        with contextlib.suppress(OSError):  # A store may answer, and hang up, before the end.
            far.sendall(message)
        answer = _read_message(answers, has_body=request.method != "HEAD")
        if not fault:
            near.sendall(answer)
        return not fault


@contextlib.contextmanager
def holding(relay, folder):
    """Keeps back the PUTs to that folder. Gives a function that waits for the first."""
    has_come, may_go = threading.Event(), threading.Event()

    def hold(request):
        if request.method == "PUT" and f"/{folder}/" in request.path:
            has_come.set()
            may_go.wait(PATIENCE_S)

    relay.before_request = hold
    try:
        yield lambda: wait_until(has_come.is_set, f"a PUT to {folder}")
    finally:
        may_go.set()


def _copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


def _read_message(stream, has_body=True):
    def take(data):
        if not data:
            raise EOFError
        pieces.append(data)
        return data

    pieces = []
    take(stream.readline())
    headers = {}
    while line := take(stream.readline()).strip():
        name, _, value = line.lower().partition(b":")
        headers[name] = value.strip()
    if has_body and headers.get(b"transfer-encoding") == b"chunked":
        while size := int(take(stream.readline()), 16):
            take(stream.read(size + 2))
        take(stream.readline())
    elif has_body and (size := int(headers.get(b"content-length", 0))):
        while size:
            size -= len(take(stream.read(size)))
    return b"".join(pieces)
