"""A signal to stop is obeyed even where it finds Python unable to act on it.

Both moments last microseconds, so each test runs the command with a few lines that bring one about.
"""

import subprocess
import sys

import pytest

from support.deployment import Deployment

# The command, with `trouble()` run once it has printed that clients can connect.
_COMMAND = """
import builtins, signal, sys, threading, time
import sealite_command

{}

def print_and_trouble(*words, print=print, **options):
    print(*words, **options)
    if words[0].startswith(("ready", "state")):
        trouble()

builtins.print = print_and_trouble
del sys.argv[0]
sys.exit(sealite_command.main())
"""
_TROUBLES = {
    # A signal that comes just before a system call does not interrupt it, and nor does one that
    # another thread takes. Either way, its Python handler waits until the call returns.
    "as it begins to wait": """
def trouble():
    threading.Timer(0.2, signal.raise_signal, [signal.SIGTERM]).start()
""",
    # Python drops an exception that is raised there.
    "in a finalizer": """
class trouble:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)
""",
}
_PATIENCE_S = 30


@pytest.fixture(params=_TROUBLES)
def prefix(request):
    return [sys.executable, "-c", _COMMAND.format(_TROUBLES[request.param])]


def check_stops(launcher):
    try:
        assert launcher.process.wait(_PATIENCE_S) == 0, launcher.log
    except subprocess.TimeoutExpired:
        pytest.fail(f"the signal was ignored:\n{launcher.log}")
    assert "Traceback" not in launcher.log


def test_dev_stops(make_instance, prefix):
    instance = make_instance().launch(prefix=prefix)
    instance.wait_for_log("ready")
    check_stops(instance)


def test_serve_stops(tmp_path, prefix):
    with Deployment(tmp_path / "deployment") as deployment:
        build = deployment.build(deployment.charter("alice"))
        host = deployment.host().launch(build, prefix=prefix)
        host.wait_for_log("state empty")
        check_stops(host)
