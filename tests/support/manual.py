"""Runs the commands that a page of the docs prints."""

import contextlib
import os
import re
import signal
import subprocess
import sys

from support import SEALITE
from support.command import PATIENCE_S, environment
from support.network import reserve_port

BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_PORT = re.compile(r"(?:(?<=127\.0\.0\.1:)|(?<=port=))\d+")

# What a reader does by looking: waits for a server, and goes on in another terminal.
_WAITS = {
    r"^(sealite dev (\S+)(?:[^\n#|]*))(#.*)?$": (
        r"\1 >\2.log & until grep -qs ^ready \2.log; do kill -0 $!; sleep 0.05; done; cat \2.log"
    ),
    r"^(sealite proxy [^\n#&]*)[#&].*$": (
        r"\1 >proxy.log & until grep -qs ^ready proxy.log; do kill -0 $!; sleep 0.05; done"
    ),
    r"port=(\d+) \\\n.*startup-clear &$": (
        r"\g<0>\nuntil (: </dev/tcp/127.0.0.1/\1) 2>/dev/null; do sleep 0.05; done"
    ),
}


def script_of(page, left_out="$^"):
    script = ""
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            code = f"{sys.executable} - <<'EXAMPLE'\n{code}EXAMPLE\n"
        script += re.sub(f"{left_out}.*", "", code, flags=re.MULTILINE)
    return script


def run_script(script, directory, variables=None):
    """On free ports. Returns the output, and kills what the script left running."""
    log = directory / "script.log"
    with contextlib.ExitStack() as stack:
        ports = {
            port: str(stack.enter_context(reserve_port()).getsockname()[1])
            for port in set(_PORT.findall(script))
        }
        script = _PORT.sub(lambda found: ports[found[0]], script)
        for pattern, replacement in _WAITS.items():
            script = re.sub(pattern, replacement, script, flags=re.MULTILINE)
        path = {"PATH": f"{SEALITE.parent}:{os.environ['PATH']}"}
        shell = subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=directory,
            env=environment(path | (variables or {})),
            stdin=subprocess.DEVNULL,
            stdout=stack.enter_context(log.open("wb")),
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            status = shell.wait(PATIENCE_S)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert status == 0, log.read_text()
    return log.read_text()
