"""The systemd unit. No test has systemd run it."""

import re
import shlex
import shutil
import subprocess

import pytest

import sealite
from support import CHECKOUT, SEALITE

UNIT = (CHECKOUT / "deploy" / "sealite.service").read_text()
COMMAND = "/usr/local/bin/sealite"


def setting(name):
    (value,) = re.findall(rf"^{name}=(.*)", UNIT, re.MULTILINE)
    return value


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_it(tmp_path):
    unit = tmp_path / "sealite.service"
    unit.write_text(UNIT.replace(COMMAND, shutil.which("true")))
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    if "Failed to initialize manager" in result.stderr:
        pytest.skip(result.stderr.strip())
    assert result.returncode == 0, result.stderr
    assert unit.name not in result.stderr


def test_its_command_serves(deployment):
    host = deployment.host()
    values = {
        COMMAND: SEALITE,
        "${BUILD}": deployment.build(deployment.charter("alice")),
        "/var/lib/sealite": host.directory,
        "${LISTEN}": "127.0.0.1:0",
        "$OPTIONS": f"--counter=file:{deployment.directory}/elsewhere",
    }
    host.spawn([values.get(word, word) for word in shlex.split(setting("ExecStart"))])
    assert host.await_state("empty").stop() == 0
    assert (deployment.directory / "elsewhere").exists()


def test_it_is_not_restarted_after_what_a_restart_cannot_cure():
    final = set(map(int, setting("RestartPreventExitStatus").split()))
    lasting = (sealite.TamperError, sealite.StaleDataError, sealite.SupersededError)
    assert final > {error.exit_status for error in lasting}
    assert sealite.CounterError.exit_status not in final


def test_it_starts_after_the_clock_is_set_and_again_after_a_step():
    assert "time-sync.target" in setting("After").split()
    assert setting("Restart") == "on-failure"
    assert "1" not in setting("RestartPreventExitStatus").split()
