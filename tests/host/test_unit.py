"""The systemd unit. No test has systemd run it."""

import shlex

import sealite
from support import SEALITE
from support.units import COMMAND, Unit

UNIT = Unit("sealite.service")


def test_systemd_accepts_it(tmp_path):
    UNIT.verify(tmp_path)


def test_its_command_serves(deployment):
    host = deployment.host()
    values = {
        COMMAND: SEALITE,
        "${BUILD}": deployment.build(deployment.charter("alice")),
        "/var/lib/sealite": host.directory,
        "${LISTEN}": "127.0.0.1:0",
        "$OPTIONS": f"--counter=file:{deployment.directory}/elsewhere",
    }
    host.spawn([values.get(word, word) for word in shlex.split(UNIT.setting("ExecStart"))])
    assert host.await_state("empty").stop() == 0
    assert (deployment.directory / "elsewhere").exists()


def test_it_is_not_restarted_after_what_a_restart_cannot_cure():
    final = set(map(int, UNIT.setting("RestartPreventExitStatus").split()))
    lasting = (sealite.TamperError, sealite.StaleDataError, sealite.SupersededError)
    assert final > {error.exit_status for error in lasting}
    assert sealite.CounterError.exit_status not in final


def test_it_starts_after_the_clock_is_set_and_again_after_a_step():
    assert "time-sync.target" in UNIT.setting("After").split()
    assert UNIT.setting("Restart") == "on-failure"
    assert "1" not in UNIT.setting("RestartPreventExitStatus").split()
