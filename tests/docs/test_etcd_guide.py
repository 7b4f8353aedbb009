"""The commands in docs/etcd.md work as they are printed, on other ports."""

import contextlib
import os
import re
import signal
import subprocess

from support import CHECKOUT, SEALITE
from support.command import PATIENCE_S, environment
from support.network import reserve_port


def test_the_guide_leads_to_a_database_on_three_members(tmp_path):
    guide = (CHECKOUT / "docs" / "etcd.md").read_text()
    script = "".join(re.findall(r"^```sh\n(.*?)^```$", guide, re.MULTILINE | re.DOTALL))
    script += "etcdctl member list\n"
    log = tmp_path / "log"
    with contextlib.ExitStack() as stack:

        def free_address(_):
            return f"127.0.0.1:{stack.enter_context(reserve_port()).getsockname()[1]}"

        shell = subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", re.sub(r"127\.0\.0\.1:\d+", free_address, script)],
            cwd=tmp_path,
            env=environment({"PATH": f"{SEALITE.parent}:{os.environ['PATH']}"}),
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

    output = log.read_text()
    assert status == 0, output
    assert "anchored in etcd" in output.splitlines()
    assert re.search(r"^/sealite/[0-9a-f]{32}$", output, re.MULTILINE)
    assert output.count(", started, member") == 3
