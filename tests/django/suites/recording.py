"""A test runner that writes the names of the tests that passed to the file $PASSED."""

import os
import unittest
from pathlib import Path

from django.test.runner import DiscoverRunner


class Result(unittest.TextTestResult):
    def startTestRun(self):  # noqa: N802
        self.passed = set()

    def addSuccess(self, test):  # noqa: N802
        super().addSuccess(test)
        self.passed.add(test.id())

    def stopTestRun(self):  # noqa: N802
        Path(os.environ["PASSED"]).write_text("\n".join(sorted(self.passed)))


class Runner(DiscoverRunner):
    def get_resultclass(self):
        return Result
