"""A TCP relay on loopback, to stand for a host that watches or loses the server's replies."""

import contextlib
import select
import socket
import threading


class Relay:
    """Carries one connection to `port`. Once `cut_at_reply` is set, the next reply ends it."""

    def __init__(self, port):
        self.cut_at_reply = False
        self.bytes_before_cut = 0  # So much of that reply passes, at least.
        self.requests = bytearray()  # All that the client has sent.
        self._replies = []
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.thread = threading.Thread(target=self._carry, daemon=True)
        self.thread.start()

    def take_replies(self):
        """What the server has sent between one request and the next, since the last time."""
        replies, self._replies = self._replies, []
        return [reply for reply in replies if reply]

    def _carry(self):
        with self._listener:
            client, _ = self._listener.accept()
        with contextlib.suppress(OSError), client, socket.create_connection(self._target) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            while True:
                source = select.select([client, server], [], [])[0][0]
                data = source.recv(1 << 16)
                if source is client or not self._replies:
                    self._replies.append(bytearray())
                is_cut = self.cut_at_reply and len(self._replies[-1]) >= self.bytes_before_cut
                if not data or (source is server and is_cut):
                    return
                if source is server:
                    self._replies[-1] += data
                else:
                    self.requests += data
                (server if source is client else client).sendall(data)
