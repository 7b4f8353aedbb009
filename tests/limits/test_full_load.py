"""The default limits fit the signed enclave, where every address that is mapped is memory."""

import re
import socket

import pytest

import sealite
from support import CHECKOUT
from support.command import wait_until
from support.limited import Limited
from support.memory import MIB, SEATS_MAX, STACK_BYTES, memory, stacks

TEMPLATE = (CHECKOUT / "gramine.manifest.template").read_text()
ENCLAVE_BYTES = int(re.search(r'enclave_size = "(\d+)G"', TEMPLATE)[1]) << 30
HEAP_BYTES = int(re.search(r'brk.max_size = "(\d+)M"', TEMPLATE)[1]) * MIB
THREADS = int(re.search(r"max_threads = (\d+)", TEMPLATE)[1])
# Gramine 1.9's three stacks for a thread, its two save areas and its two control pages.
GRAMINE_THREAD_BYTES = (256 + 64 + 32 + 2 * 16 + 2 * 4) << 10
MEMORY_ON_SGX = "960MiB"
HOLD = "select value from generate_series(1, 1e9) where iif(value, zeroblob(?) || '', 0) notnull"


def fill(sessions, size):
    """Cursors that hold `size` bytes each, until the limit on all sessions refuses one."""
    held = []
    with pytest.raises(sealite.Error, match=f"limit memory={MEMORY_ON_SGX}"):  # noqa: PT012
        for db in sessions:
            held.append(db.execute(HOLD, (size,)))
    return held


@pytest.mark.long
@pytest.mark.timeout(600)
def test_every_seat_taken_and_all_memory_used(tmp_path, runtime):
    with Limited(tmp_path / "instance", runtime) as server:
        pid = server.limit(memory=MEMORY_ON_SGX, handshake_time="none").server_pid
        idle_bytes = memory(pid, "VmSize") - len(stacks(pid)) * STACK_BYTES
        server.await_metric("connections", 0)
        sessions = [server.session() for _ in range(256)]
        address = ("127.0.0.1", server.load_profile().port)
        for _ in range(4 + 64):
            server.cleanup.enter_context(socket.create_connection(address))
        server.await_metric("handshakes", 4 + 64)
        sessions[0].execute(
            "create table t as select zeroblob(1e6) from generate_series(1, 70)"
        )  # more than the cache holds

        # Every other piece is given back, which leaves holes too small for the larger ones.
        for cursor in fill(sessions, 2 * MIB + MIB // 2)[::2]:
            cursor.close()
        large = fill(sessions, 20 * MIB)
        assert len(large) > 5
        assert all(db.execute("select count(*) from t").fetchone() == (70,) for db in sessions)

        wait_until(lambda: len(stacks(pid)) == 256 + 4 + 64, "a thread for each seat")
        heap_bytes = memory(pid, "VmPeak") - idle_bytes - len(stacks(pid)) * STACK_BYTES
    fixed_bytes = idle_bytes + SEATS_MAX * STACK_BYTES + THREADS * GRAMINE_THREAD_BYTES
    print(f"\nMiB: heap {heap_bytes // MIB}, all else {fixed_bytes // MIB}")
    assert 960 * MIB < heap_bytes < HEAP_BYTES
    assert fixed_bytes + HEAP_BYTES < ENCLAVE_BYTES
    # Gramine places the program at random before it sets the heap aside, in one piece.
    assert 2 * HEAP_BYTES + idle_bytes + THREADS * GRAMINE_THREAD_BYTES < ENCLAVE_BYTES
