"""The systemd units in deploy/."""

import re
import shutil
import subprocess

import pytest

from support import CHECKOUT

COMMAND = "/usr/local/bin/sealite"


class Unit:
    def __init__(self, name):
        self.name = name
        self.text = (CHECKOUT / "deploy" / name).read_text()

    def setting(self, name):
        (value,) = re.findall(rf"^{name}=(.*)", self.text, re.MULTILINE)
        return value

    def verify(self, directory):
        if not shutil.which("systemd-analyze"):
            pytest.skip("systemd is not installed")
        file = directory / self.name
        file.write_text(self.text.replace(COMMAND, shutil.which("true")))
        result = subprocess.run(["systemd-analyze", "verify", file], capture_output=True, text=True)
        if "Failed to initialize manager" in result.stderr:
            pytest.skip(result.stderr.strip())
        assert result.returncode == 0, result.stderr
        assert self.name not in result.stderr
