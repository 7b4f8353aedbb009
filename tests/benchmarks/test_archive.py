"""The part `archive` on small tables: it runs, and notices files that the server refuses."""

import importlib
import json
import shutil
import subprocess
import sys

import pytest

from support import CHECKOUT


def test_files_that_the_server_had_to_repair_do_not_count(monkeypatch, tmp_path, s3_area):
    monkeypatch.syspath_prepend(CHECKOUT)
    rebuilding = importlib.import_module("benchmarks.archive.rebuilding")
    directory = tmp_path / "instance"
    with rebuilding.archiving(directory, s3_area) as side:
        side.sql("create table sbtest1 as select 1 as id, 7 as k, 'a' as c")
        side.settle()
        stored = side.stored()
        assert stored.objects == len(s3_area.names())
        assert stored.base_bytes == sum(len(s3_area.get(name)) for name in s3_area.names("bases/"))
    rebuilding.check_opens(directory, s3_area, "1|7|97|a")
    (directory / "data/root").write_bytes(bytes(range(256)) * 128)
    with pytest.raises(Exception, match="the server refused the rebuilt files"):
        rebuilding.check_opens(directory, s3_area, "1|7|97|a")


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("sysbench"), reason="sysbench is not on PATH")
@pytest.mark.usefixtures("s3_area")  # It skips without MinIO.
def test_the_whole_part(tmp_path):
    small = "--scale=0.001", "--rounds=1", "--seconds=1"
    places = f"--directory={tmp_path}", f"--output={tmp_path}"
    command = [sys.executable, "-m", "benchmarks", "archive", *small, *places]
    subprocess.run(command, cwd=CHECKOUT, check=True)
    figures = json.loads((tmp_path / "archive.part.json").read_text())["figures"]
    targets = [figure["at_least"] or figure["at_most"] for figure in figures]
    assert [target for target in targets if target] == [1, 0.6, 0.6, 2, 2]
    assert all(figure["samples"][0] > 0 for figure in figures if figure["unit"] == "PUTs")
