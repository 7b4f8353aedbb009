"""Hrana's JSON by hand, for what its real clients never send or never show."""

import base64
import contextlib
import http.client
import json
import socket
from dataclasses import replace

import pytest

from sealite.proxy._password import Password
from sealite.proxy._upstream import Upstream
from sealite.proxy.hrana import Limits, serving
from support.command import PATIENCE_S
from support.relay import Relay

TOKEN = "open sesame"
CLOSE = {"type": "close"}
GET_AUTOCOMMIT = {"type": "get_autocommit"}


class FailedError(Exception):
    """Its text is the code and the message."""

    def __init__(self, error):
        super().__init__(f"{error['code']}: {error['message']}")


class Client:
    """One HTTP connection, which the proxy serves on one thread, and so in order."""

    def __init__(self, port, token):
        self.http = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)
        self.token = token

    def send(self, body, path="/v3/pipeline", method="POST", **headers):
        headers = {"Authorization": f"Bearer {self.token}"} | headers
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        self.http.request(method, path, data, {k: v for k, v in headers.items() if v is not None})

    def ask(self, *arguments, **options):
        """The status, and the body's JSON."""
        self.send(*arguments, **options)
        response = self.http.getresponse()
        return response.status, json.loads(response.read(), parse_constant=_no_constant)

    def stream(self):
        return Stream(self)

    def once(self, *requests):
        """The results, on a stream of their own."""
        return self.stream().pipeline(*requests, CLOSE)[:-1]

    def rows(self, sql, *values, **named):
        return rows_of(checked(*self.once(execute(sql, *values, **named)))["result"])

    def close(self):
        self.http.close()


class Stream:
    def __init__(self, client):
        self.client = client
        self.baton = None

    def pipeline(self, *requests):
        status, body = self.client.ask({"baton": self.baton, "requests": requests})
        if status != 200:
            raise FailedError(body)
        self.baton = body["baton"]
        return body["results"]

    def ask(self, request):
        return checked(*self.pipeline(request))

    def rows(self, sql, *values):
        return rows_of(self.ask(execute(sql, *values))["result"])

    def cursor(self, request):
        self.client.send({"baton": self.baton, "batch": request["batch"]}, "/v3/cursor")
        head, *entries = map(json.loads, self.client.http.getresponse().read().splitlines())
        self.baton = head["baton"]
        return entries


def connected(proxy):
    return contextlib.closing(Client(proxy.http_port, proxy.password))


def execute(sql, *values, **named):
    statement = {
        "sql" if isinstance(sql, str) else "sql_id": sql,
        "args": list(map(_encode, values)),
        "named_args": [{"name": name, "value": _encode(value)} for name, value in named.items()],
    }
    return {"type": "execute", "stmt": statement}


def batch(*steps):
    """A step is SQL, or a condition and SQL."""
    pairs = [(None, step) if isinstance(step, str) else step for step in steps]
    steps = [{"condition": condition, "stmt": {"sql": sql}} for condition, sql in pairs]
    return {"type": "batch", "batch": {"steps": steps}}


def sequence(sql):
    return {"type": "sequence", "sql": sql}


def checked(result):
    if result["type"] == "error":
        raise FailedError(result["error"])
    return result["response"]


def codes(results):
    return [result["error"]["code"] if result["type"] == "error" else "ok" for result in results]


def step_codes(result):
    """For each step of a batch: "ok", its error's code, or None if it was skipped."""
    outcome = checked(result)["result"]
    pairs = list(zip(outcome["step_results"], outcome["step_errors"], strict=True))
    assert not any(rows and error for rows, error in pairs)
    return ["ok" if rows else error and error["code"] for rows, error in pairs]


def rows_of(result):
    return [tuple(map(_decode, row)) for row in result["rows"]]


def _encode(value):
    match value:
        case None:
            return {"type": "null"}
        case int():
            return {"type": "integer", "value": str(value)}
        case float():
            return {"type": "float", "value": value}
        case str():
            return {"type": "text", "value": value}
        case bytes():
            return {"type": "blob", "base64": base64.b64encode(value).decode()}
    return value


def _decode(value):
    if value["type"] == "blob":
        return base64.b64decode(value["base64"] + "==")
    return int(value["value"]) if value["type"] == "integer" else value.get("value")


def _no_constant(word):
    raise AssertionError(f"{word} is not JSON")


class CountingUpstream(Upstream):
    """Counts the sessions that are opened, and does not wait for a server that is away."""

    def __init__(self, profile_file):
        super().__init__(profile_file, wait_s=0)
        self.opened = 0

    def patiently(self, attempt):
        self.opened += 1
        return super().patiently(attempt)


class Relayed(CountingUpstream):
    """Each session has a relay of its own, so a statement that was sent again would succeed."""

    def profile(self):
        profile = super().profile()
        self.relay = Relay(profile.port)
        return replace(profile, port=self.relay.port)

    def stands(self, profile):
        return True


@contextlib.contextmanager
def served(profile_file, upstream=None, **limits):
    """A client of a proxy inside this process. `another` gives more, each with its connection."""
    upstream = upstream or CountingUpstream(profile_file)
    limits = Limits(**{"stream_idle_s": PATIENCE_S, "spare_session_s": PATIENCE_S} | limits)
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        stack.enter_context(serving(listener, upstream, Password(TOKEN), limits))

        def another():
            client = Client(listener.getsockname()[1], TOKEN)
            return stack.enter_context(contextlib.closing(client))

        client = another()
        client.another, client.upstream = another, upstream
        yield client


def fails(pattern):
    return pytest.raises(FailedError, match=pattern)
