"""/metrics and /health over HTTP. It runs in the launcher, so that the enclave needs none."""

import socket
import socketserver
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

from sealite.errors import OperationalError
from sealite_launcher.monitoring import metrics
from sealite_launcher.monitoring.status import Status


class Endpoint(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, address: tuple[str, int], status: Callable[[], Status]) -> None:
        self.status = status
        self._host = f"[{address[0]}]" if ":" in address[0] else address[0]
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        try:
            super().__init__(address, _Handler)
        except OSError as error:
            raise OperationalError(
                f"--metrics: cannot listen on {self._host}:{address[1]} ({error.strerror}); "
                "choose another address, or port 0 for a free one"
            ) from None

    @property
    def url(self) -> str:
        return f"http://{self._host}:{self.server_address[1]}/metrics"

    def handle_error(self, *_: object) -> None:
        """A client that hangs up is nothing to log."""


class _Handler(BaseHTTPRequestHandler):
    server: Endpoint
    timeout = 10

    def do_GET(self) -> None:
        status = self.server.status()
        path = self.path.partition("?")[0]
        if path == "/metrics":
            self._reply(HTTPStatus.OK, metrics.render(status), metrics.CONTENT_TYPE)
        elif path == "/health":
            problem, reason = status.health()
            self._reply(HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK, f"{reason}\n")
        else:
            self._reply(HTTPStatus.NOT_FOUND, "there are only /metrics and /health\n")

    def do_HEAD(self) -> None:
        self.do_GET()

    def log_message(self, *_: object) -> None:
        """Nor is a request."""

    def _reply(self, code: HTTPStatus, text: str, content_type: str = "text/plain") -> None:
        body = text.encode()
        self.send_response(code)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)
