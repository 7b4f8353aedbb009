"""Kills the test runner, while a worker that it has forked lives on."""

import os
import signal
from pathlib import Path

from django.test import TestCase


class Crash(TestCase):
    def test_crash(self):
        if os.fork() == 0:
            os.closerange(0, 3)
            Path("worker.fifo").read_bytes()
            os._exit(0)
        os.kill(os.getpid(), signal.SIGKILL)
