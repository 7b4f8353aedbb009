"""Serves PostgreSQL's protocol. Each new client has a thread until it has a session.

So a password, an attestation or a server that is away holds up no other client. The client then
moves to one of a few loops, which relay the open connections.
"""

import contextlib
import itertools
import logging
import math
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial

from sealite._position import later
from sealite._session import lookout
from sealite.errors import AttestationError, Error
from sealite.profile import Profile
from sealite.proxy import _wire
from sealite.proxy._backend import Backend, open_backend
from sealite.proxy._greeting import Cancellation, Login, greet
from sealite.proxy._lobby import Lobby
from sealite.proxy._loop import Loop
from sealite.proxy._password import Password
from sealite.proxy._positions import Positions
from sealite.proxy._relay import Relay
from sealite.proxy._upstream import Upstream

_MOST_LOOPS = 4
_GRACE_S = 5
_ACCEPT_PAUSE_S = 0.1
_WATCH_PAUSE_S = 1
_STOPPING = _wire.fatal(_wire.SHUTDOWN, "the proxy is stopping; connect again when it is back")
_OUTDATED = _wire.fatal(_wire.SHUTDOWN, "the proxy's profile has changed; connect again")

_log = logging.getLogger("sealite.proxy")


@contextlib.contextmanager
def serving(
    listener: socket.socket,
    upstream: Upstream,
    password: Password | None,
    on_failure: Callable[[], None],
) -> Iterator[None]:
    """Serves on other threads. At the end, what is under way has a few seconds to finish."""
    service = _Service(listener, upstream, password)

    def run_loop(loop: Loop, cores: list[int]) -> None:
        # Two loops on one core leave another idle. A sandbox may forbid the choice.
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, cores)
        try:
            loop.run(partial(service.on_tick, loop))
        except BaseException:
            on_failure()
            raise

    cores, count = sorted(os.sched_getaffinity(0)), len(service.loops)
    threads = [
        threading.Thread(target=run_loop, args=(loop, cores[n::count]), daemon=True)
        for n, loop in enumerate(service.loops)
    ]
    with service.positions.kept():
        for thread in threads:
            thread.start()
        threading.Thread(target=service.accept_all, daemon=True).start()
        threading.Thread(target=service.keep_watch, daemon=True).start()
        try:
            yield
        finally:
            service.stop()
            for thread in threads:
                thread.join()


class _Service:
    def __init__(
        self, listener: socket.socket, upstream: Upstream, password: Password | None
    ) -> None:
        # With fewer loops than cores, a core idles while its threads wait for a loop on another.
        self.loops = [Loop() for _ in range(min(len(os.sched_getaffinity(0)), _MOST_LOOPS))]
        self._turns = itertools.cycle(self.loops)
        self.positions = Positions()
        self._listener = listener
        self._upstream = upstream
        self._password = password
        self._lobby = Lobby()
        self._newcomers: set[socket.socket] = set()
        self._relays: dict[bytes, Relay] = {}  # By cancel key. Only its loop adds or drops one.
        self._stop_at = math.inf

    def accept_all(self) -> None:
        while self._stop_at == math.inf:
            try:
                client, _ = self._listener.accept()
            except OSError as error:
                if self._stop_at == math.inf:
                    _log.warning("cannot accept a connection: %s", error.strerror)
                    time.sleep(_ACCEPT_PAUSE_S)
                continue
            self._lobby.enter(client)
            self._newcomers.add(client)
            try:
                threading.Thread(target=self._receive, args=(client,), daemon=True).start()
            except RuntimeError as error:
                _log.warning("cannot accept a connection: %s", error)
                self._lobby.leave(client)
                self._newcomers.remove(client)
                client.close()

    def keep_watch(self) -> None:
        """The pumps wait for a silent server for ever, so this looks for its successor."""
        while self._stop_at == math.inf:
            time.sleep(_WATCH_PAUSE_S)
            verdicts: dict[bytes, bool] = {}
            for relay, backend in [(each, each.backend) for each in self._relays.copy().values()]:
                reached, certificate = backend.reached, backend.connection.certificate
                if reached.other_addresses and certificate not in verdicts:
                    verdicts[certificate] = lookout(reached, certificate).is_superseded()
                if verdicts.get(certificate):
                    relay.loop.call(partial(relay.abandon, backend))

    def stop(self) -> None:
        self._stop_at = time.monotonic() + _GRACE_S
        self._listener.shutdown(socket.SHUT_RDWR)
        self._upstream.stop_waiting()
        self._lobby.send_away(after_s=0)

    def on_tick(self, loop: Loop) -> bool:
        """Whether the loop should go on."""
        is_stopping, is_late = self._stop_at < math.inf, time.monotonic() >= self._stop_at
        self._lobby.send_away()
        relays = {key: relay for key, relay in self._relays.copy().items() if relay.loop is loop}
        for key, relay in relays.items():
            relay.close_if_overdue()
            if not relay.is_open:
                del self._relays[key]
            elif is_stopping:
                relay.dismiss(_STOPPING, at_once=is_late)
            elif not self._upstream.stands(relay.backend.profile):
                relay.retire(_OUTDATED)
        if not is_stopping:
            return True
        is_busy = self._newcomers or not all(r.has_finished for r in relays.values())
        return bool(is_busy) and not is_late

    def _receive(self, client: socket.socket) -> None:
        with contextlib.ExitStack() as unless_relayed, contextlib.suppress(OSError):
            unless_relayed.callback(self._newcomers.remove, client)
            unless_relayed.enter_context(client)
            try:
                request = self._greet(client)
                if isinstance(request, Cancellation):
                    self._cancel(request.key)
                    return
                backend = self._open(request)
            except Error as error:
                client.sendall(_wire.refusal(error))
                return
            unless_relayed.pop_all()
            loop = next(self._turns)
            loop.call(partial(self._relay, loop, client, request, backend))

    def _greet(self, client: socket.socket) -> Login | Cancellation:
        try:
            if client.family != socket.AF_UNIX:
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            return greet(client, self._password)
        except Error as error:
            _log.warning("refused a local client: %s", error)
            raise
        finally:
            self._lobby.leave(client)

    def _open(self, login: Login, earlier: Profile | None = None, seen: str = "") -> Backend:
        def attempt(profile: Profile) -> Backend:
            if earlier and profile.database_id != earlier.database_id:
                raise AttestationError(
                    "a connection's session has ended, and the profile now has another "
                    "database_id; if that is intended, connect again"
                )
            position = later(seen, self.positions.recall(profile))
            return open_backend(profile, login.parameters, position)

        return self._upstream.patiently(attempt)

    def _relay(self, loop: Loop, client: socket.socket, login: Login, backend: Backend) -> None:
        self._newcomers.remove(client)
        # The key is the proxy's own, since the server's changes with each session. Drivers take
        # its first half for a process id, which is positive.
        key = secrets.randbits(63).to_bytes(8)
        reopen = partial(self._open, login)
        self._relays[key] = Relay(loop, client, backend, reopen, self.positions.note)
        self._relays[key].greet(key)

    def _cancel(self, key: bytes) -> None:
        if relay := self._relays.get(key):
            relay.loop.call(relay.cancel_waiting_request)
            relay.backend.cancel()
