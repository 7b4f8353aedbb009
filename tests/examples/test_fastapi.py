"""examples/fastapi carries on through a restart of the server."""

import sys

from support import CHECKOUT
from support.restart_under_load import check_restart_under_load


def test_a_restart_under_load(native_instance):
    command = [sys.executable, CHECKOUT / "examples/fastapi/notes.py"]
    check_restart_under_load(native_instance, command, {"SEALITE_PROFILE": native_instance.profile})
