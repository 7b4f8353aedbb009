"""What more users, statements and portals cost, in bytes and instructions and not in time."""

import os
import re
import shlex
import statistics
from pathlib import Path

import pytest

from sealite import Profile, _messages
from sealite._installation import server_binary
from sealite.admin import Admin, compile_rights
from support.peer import Peer

FEW_NAMES = 300
AT_MOST = 13


def bytes_moved(pid):
    counts = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
    return int(counts["rchar"]) + int(counts["wchar"])


def test_one_more_user_moves_as_many_bytes_among_600_as_among_30(limited):
    limited.limit(cache_size="1MiB")
    pid, rights = limited.server_pid, compile_rights(Profile.load(limited.profile), "read-only")
    costs = []
    with Admin(limited.profile) as admin:
        for number in range(600):
            before = bytes_moved(pid)
            admin.add_user(f"user{number}", os.urandom(32), rights)
            costs.append(bytes_moved(pid) - before)
        assert len(admin.users()) == 601
    # The median leaves out the odd checkpoint.
    few, many = statistics.median(costs[20:40]), statistics.median(costs[-20:])
    assert 0 < many <= 1.25 * few


def use_names(peer, count):
    """All are open at once. A table would not do: SQLite walks a list of its open cursors."""
    names = [b"name%d" % number for number in range(count)]
    sql = "select value from generate_series(1, 10)"
    for message, reply in (
        (lambda name: _messages.parse(name, sql), "1"),
        (lambda name: _messages.bind(name, name), "2"),
        (lambda name: _messages.execute(name, 1), "Ds"),
        (_messages.close_portal, "3"),
        (_messages.close_statement, "3"),
    ):
        peer.send(*map(message, names), _messages.SYNC)
        replies = re.sub("[^123DsE]", "", peer.until("Z"))
        assert replies == reply * count, peer.errors[:1]


@pytest.mark.long
def test_ten_times_the_statements_and_portals_take_ten_times_the_instructions(limited, tmp_path):
    counted = tmp_path / "counted-server"
    counted.write_text(f"""#!/bin/sh
        exec valgrind -q --tool=callgrind --separate-threads=yes \\
            --toggle-collect=sl_session_run --dump-after=sl_session_run \\
            --callgrind-out-file={shlex.quote(str(tmp_path))}/counts \\
            {shlex.quote(str(server_binary()))} "$@"
    """)
    counted.chmod(0o755)
    limited.env = {"SEALITE_SERVER": counted}
    limited.limit().await_metric("connections", 0)

    def instructions(count):
        """A session's end writes its count, which leaves out the handshake: that varies."""
        with Peer(limited.profile) as peer:
            use_names(peer, count)
            limited.await_metric("connections", 1)
            earlier = set(tmp_path.glob("counts.*"))
        limited.await_metric("connections", 0)
        (file,) = set(tmp_path.glob("counts.*")) - earlier
        return int(re.search(r"^totals: (\d+)", file.read_text(), re.MULTILINE)[1])

    instructions(1)  # It pays for whatever happens only once.
    idle, few, many = map(instructions, (0, FEW_NAMES, 10 * FEW_NAMES))
    assert 5 < (many - idle) / (few - idle) <= AT_MOST
