"""The check that an example service carries on through a crash of the server, under load.

The service listens on 127.0.0.1:$PORT. `POST /notes` with {"text": ...} answers 201 after the
commit, or 503 if the database is away or the commit is in doubt. `GET /notes` lists them all.
"""

import collections
import contextlib
import http.client
import itertools
import json
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

from support.command import PATIENCE_S, environment, wait_until
from support.network import reserve_port

WRITERS = 4
NOTES_EACH = 10
"""Each writer has this many notes acknowledged before the crash, and as many after it."""

_PAUSE_AFTER_REFUSAL_S = 0.05


def check_restart_under_load(instance, command, env=None, cwd=None):
    log = instance.directory.with_name(f"{instance.directory.name}-service.log")
    with _service(command, env or {}, cwd, log) as port:
        with _Load(port) as load:
            load.await_more()
            instance.kill()
            instance.start()
            load.await_more()
        notes = _await_notes(port)
    stored = collections.Counter(note["text"] for note in notes)
    repeated = [text for text, count in stored.items() if count > 1]
    assert not repeated, f"these notes were stored more than once: {repeated}"
    lost = set(itertools.chain(*load.acknowledged)) - stored.keys()
    assert not lost, f"these notes were acknowledged, and are lost: {lost}"
    assert len({note["id"] for note in notes}) == len(notes), "two notes have the same id"


class _Load:
    def __init__(self, port):
        self.acknowledged = [[] for _ in range(WRITERS)]
        self._port = port
        self._stop = threading.Event()
        self._pool = ThreadPoolExecutor(WRITERS)

    def __enter__(self):
        self._writers = [self._pool.submit(self._write, number) for number in range(WRITERS)]
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._pool.shutdown()
        for writer in self._writers:
            writer.result()

    def await_more(self):
        goals = [(notes, len(notes) + NOTES_EACH) for notes in self.acknowledged]

        def is_over():
            has_failed = any(writer.done() for writer in self._writers)
            return has_failed or all(len(notes) >= goal for notes, goal in goals)

        wait_until(is_over, "notes to be acknowledged")

    def _write(self, writer):
        for number in itertools.count():
            text = f"writer {writer}'s note №{number}"
            status, body = _request(self._port, "POST", json.dumps({"text": text}))
            assert status in (201, 503), f"POST /notes gave {status}: {body[:2000]}"
            if status == 201:
                self.acknowledged[writer].append(text)
            if self._stop.wait(0 if status == 201 else _PAUSE_AFTER_REFUSAL_S):
                return


@contextlib.contextmanager
def _service(command, env, cwd, log):
    with reserve_port() as reservation, log.open("wb") as output:
        port = reservation.getsockname()[1]
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env=environment(env | {"PORT": port}),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            _await_notes(port, lambda: process.poll() is None)
            yield port
        except BaseException as error:
            error.add_note(f"The service's output:\n{log.read_text(errors='replace')[-8000:]}")
            raise
        finally:
            _end_group(process)


def _end_group(process):
    with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(10)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _await_notes(port, is_running=lambda: True):
    """A pool may still hold a connection to the old server, so a 503 is tried again."""
    answers = []

    def has_answered():
        assert is_running(), "the service has ended"
        with contextlib.suppress(ConnectionError):
            status, body = _request(port, "GET")
            assert status in (200, 503), f"GET /notes gave {status}: {body[:2000]}"
            if status == 200:
                answers.append(json.loads(body))
        return answers

    wait_until(has_answered, "GET /notes")
    return answers[0]


def _request(port, method, body=None):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, PATIENCE_S)) as service:
        service.request(method, "/notes", body, {"Content-Type": "application/json"})
        response = service.getresponse()
        return response.status, response.read()
