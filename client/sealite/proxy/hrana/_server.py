"""The listener's thread, and a thread for each connection."""

import contextlib
import logging
import select
import socket
import threading
import time
import traceback
from collections.abc import Iterator
from http import HTTPStatus

from sealite.proxy._password import Password
from sealite.proxy._upstream import Upstream
from sealite.proxy.hrana._endpoints import Endpoints
from sealite.proxy.hrana._errors import (
    COMMIT_UNKNOWN,
    UNAVAILABLE,
    HungUpError,
    RefusalError,
)
from sealite.proxy.hrana._http import Connection
from sealite.proxy.hrana._limits import Limits
from sealite.proxy.hrana._pool import Pool
from sealite.proxy.hrana._streams import Streams

_TICK_S = 0.2
_DRAIN_S = 5

_log = logging.getLogger("sealite.proxy")


@contextlib.contextmanager
def serving(
    listener: socket.socket, upstream: Upstream, password: Password, limits: Limits | None = None
) -> Iterator[None]:
    """Serves on threads of its own. At the end, requests under way get a few seconds to finish."""
    server = _Server(listener, upstream, password, limits or Limits())
    thread = threading.Thread(target=server.listen, daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.stop()
        thread.join()


class _Server:
    def __init__(
        self, listener: socket.socket, upstream: Upstream, password: Password, limits: Limits
    ) -> None:
        self._listener = listener
        self._limits = limits
        self._pool = Pool(upstream, limits)
        self._streams = Streams(self._pool, limits)
        self._endpoints = Endpoints(self._streams, password, limits)
        self._seats = threading.Semaphore(limits.connections)
        self._changed = threading.Condition()
        self._under_way = 0
        self._stopping = False

    def listen(self) -> None:
        self._listener.setblocking(False)
        poller = select.poll()
        poller.register(self._listener, select.POLLIN)
        next_tick = 0.0
        while not self._stopping:
            try:
                if poller.poll(1000 * _TICK_S):
                    self._accept()
                if time.monotonic() >= next_tick:
                    next_tick = time.monotonic() + _TICK_S
                    self._streams.tend()
                    self._pool.expire()
            except (OSError, RuntimeError) as error:  # Descriptors or threads have run out.
                _log.warning("cannot accept an HTTP connection: %s", error)
                time.sleep(_TICK_S)

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._streams.clear()  # Their transactions cannot go on, and may hold up the others.
            self._changed.wait_for(lambda: not self._under_way, _DRAIN_S)
        self._streams.clear()
        self._pool.clear()

    def _accept(self) -> None:
        with contextlib.ExitStack() as on_failure:
            peer = on_failure.enter_context(self._listener.accept()[0])
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            if self._seats.acquire(blocking=False):
                on_failure.callback(self._seats.release)
                threading.Thread(target=self._serve, args=(peer,), daemon=True).start()
                on_failure.pop_all()
                return
            cause = f"the proxy has {self._limits.connections} HTTP connections; close some"
            with contextlib.suppress(HungUpError):
                Connection(peer).refuse(_unavailable(cause))

    def _serve(self, peer: socket.socket) -> None:
        try:
            with peer, contextlib.suppress(HungUpError):
                client = Connection(peer)
                if refusal := self._answer_all(client):
                    client.refuse(refusal)
                    client.linger()
        finally:
            self._seats.release()

    def _answer_all(self, client: Connection) -> RefusalError | None:
        try:
            while True:
                head = client.read_head()
                with self._counted():
                    self._endpoints.answer(head, client)
                if not client.start_over():
                    return None
        except RefusalError as refusal:
            return refusal
        except HungUpError:
            raise
        except Exception as error:
            # The error's own text could hold SQL or a value.
            place = "".join(traceback.format_tb(error.__traceback__))
            _log.error("an HTTP request failed with %s at\n%s", type(error).__name__, place)
            cause = "commit in doubt: the proxy failed during the request; see its log"
            return RefusalError(HTTPStatus.INTERNAL_SERVER_ERROR, COMMIT_UNKNOWN, cause)

    @contextlib.contextmanager
    def _counted(self) -> Iterator[None]:
        with self._changed:
            if self._stopping:
                raise _unavailable("the proxy is stopping; any open transaction is rolled back")
            self._under_way += 1
        try:
            yield
        finally:
            with self._changed:
                self._under_way -= 1
                self._changed.notify()


def _unavailable(cause: str) -> RefusalError:
    return RefusalError(HTTPStatus.SERVICE_UNAVAILABLE, UNAVAILABLE, cause)
