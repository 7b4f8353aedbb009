"""Backup, restore and rekey of a database eight times the size of the server's cache."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.command import environment
from support.site import Site

MIB = 1 << 20
DATABASE_MIB, SERVER_MIB, CLIENT_MIB = 512, 128, 96
SUMMARY = "select count(*), sum(unicode(hex(substr(x, -1))) * rowid) from big"


def server_peak(machine):
    stage = (machine.directory / ".stage").resolve()
    children = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    [pid] = [pid for pid in children if Path(f"/proc/{pid}/cwd").resolve() == stage]
    return peak_of(Path(f"/proc/{pid}/status").read_text())


def peak_of(status):
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) // 1024


def client_peak(site, *arguments):
    """Not by wait4, whose figure begins with that of the process that forked."""
    program = """if True:
        import sys, sealite_command
        assert sealite_command.main() == 0
        print(open("/proc/self/status").read())"""
    command = [sys.executable, "-c", program, *arguments, "--profile", site.profiles["alice"]]
    return peak_of(subprocess.check_output(command, env=environment(), text=True))


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_memory_does_not_grow_with_the_database(tmp_path):
    file = tmp_path / "large.backup"
    with Site(tmp_path, "alice").create() as site:
        site.sql(
            "create table big as select randomblob(65536) as x "
            f"from generate_series(1, {DATABASE_MIB * 16})"
        )
        summary, new, peaks = site.sql(SUMMARY), site.successor(), {}
        for place, *command in ((site, "rekey"), (site, "backup", file), (new, "restore", file)):
            place.machine.start(place.build)
            client = client_peak(place, *command)
            peaks[command[0]] = server_peak(place.machine), client
        print(f"peak MiB of the server and the client: {peaks}")
        assert file.stat().st_size > DATABASE_MIB * MIB
        assert new.sql(SUMMARY) == summary
        assert all(server < SERVER_MIB and client < CLIENT_MIB for server, client in peaks.values())
