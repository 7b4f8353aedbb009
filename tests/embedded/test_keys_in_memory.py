"""Closing a database leaves none of its keys on the heap or the stack."""

import subprocess
import sys

import pytest

from support.embedded import EXTENSION
from support.stored_format import StoredDatabase

CLOSE_AND_DUMP = """
import sqlite3, sys
extension, uri, script = sys.argv[1:]
loader = sqlite3.connect(":memory:")
loader.enable_load_extension(True)
loader.load_extension(extension)
db = sqlite3.connect(uri, uri=True)
db.executescript(script)
db.close()
with open("/proc/self/maps") as maps, open("/proc/self/mem", "rb", 0) as memory:
    for line in [line for line in maps if "[heap]" in line or "[stack]" in line]:
        start, end = (int(address, 16) for address in line.split()[0].split("-"))
        memory.seek(start)
        sys.stdout.buffer.write(memory.read(end - start))
"""


SCRIPTS = {
    "read": "select * from t",
    "commit": "insert into t values (1)",
    "checkpoint": "insert into t values (1);" * 520,
}


@pytest.mark.parametrize("script", SCRIPTS.values(), ids=SCRIPTS)
def test_no_key_outlasts_the_last_connection(embedded, script):
    embedded.sql("create table t as select 0")
    command = [sys.executable, "-c", CLOSE_AND_DUMP, EXTENSION, embedded.uri(), script]
    memory = subprocess.run(command, capture_output=True, check=True).stdout
    assert b"sealite" in memory
    stored = StoredDatabase(embedded.data, embedded.counter, embedded.key)
    keys = [embedded.key, *(link.key(embedded.key) for link in stored.chain)]
    keys += [block.reference.key for block in stored.live_blocks]
    assert [index for index, key in enumerate(keys) if key in memory] == []
