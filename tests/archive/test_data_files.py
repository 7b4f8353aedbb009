"""The writes of a base's parts, which come from many threads."""

import os
import random

from sealite.archive._directory import BLOCKS, ROOT, DataFiles


def test_neighbours_are_joined_within_a_file_and_a_late_part_is_dropped(tmp_path):
    content = random.Random(1).randbytes(3000)  # More pieces than one system call takes.
    writes = [(BLOCKS, 4 + at, memoryview(content)[at : at + 1]) for at in range(len(content))]
    writes += [(ROOT, 0, memoryview(b"root")), (BLOCKS, 0, memoryview(b"a"))]
    random.Random(2).shuffle(writes)
    with DataFiles(tmp_path, 1, os.O_RDWR | os.O_CREAT) as files:
        files.write_unordered(writes)
    files.write_unordered([(BLOCKS, 0, memoryview(b"late"))])
    assert (tmp_path / "root").read_bytes() == b"root"
    assert (tmp_path / "blocks").read_bytes() == b"a\0\0\0" + content
