"""The benchmarks' own logic, on invented samples. Nothing here is timed or installed."""

import importlib
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from support import CHECKOUT


@pytest.fixture
def harness(monkeypatch):
    monkeypatch.syspath_prepend(CHECKOUT)
    return [
        importlib.import_module(f"benchmarks.harness.{name}") for name in ("measure", "results")
    ]


def test_from_rounds_to_the_report(harness, tmp_path):
    measure, results = harness
    options = measure.Options(scale=1, rounds=3, seconds=1, scratch=tmp_path)
    report, turns = tmp_path / "report.md", []

    def side(name, samples):
        return lambda: turns.append(name) or samples.pop(0)

    def part(name, ours, theirs):
        samples = measure.interleave(3, side("a", [2, 30, 8]), side("b", [1, 10, 2]))
        yield measure.Figure(f"{name} <time>", "ms", *samples, at_most=2.5)
        assert f"{name} <time>" in report.read_text(), "saved before the part has ended"
        measure.check_same("the sum", {"ours": ours, "theirs": theirs})
        yield measure.Figure(f"{name} rate", "tps", *samples, at_least=2.5)

    assert results.record("same", part("same", "7", "7"), options, tmp_path)
    assert "".join(turns) == "abbaab"
    assert not results.record("other", part("other", "7", "8"), options, tmp_path)
    assert not results.record("empty", part("empty", "", ""), options, tmp_path)

    text = report.read_text()
    assert "| same <time> | 8 ms (2 to 30) | 2 ms (1 to 10) | 3x (2 to 4) | ≤ 2.5 | NO |" in text
    assert "| 3x (2 to 4) | ≥ 2.5 | yes |" in text
    assert "FAILED: the sum: the results differ. ours: 7; theirs: 8" in text
    assert "FAILED: the sum: the results are empty" in text
    labels = set(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())
    assert {"same <time>", "same rate", "3.00x"} <= labels
    assert not {"other rate", "empty rate"} & labels


@pytest.mark.usefixtures("harness")
def test_readable_rows_are_found_beyond_the_log(tmp_path):
    side = importlib.import_module("benchmarks.embedded.sides").Sealite(tmp_path)
    side.reset()
    blocks, log = tmp_path / "data/blocks", bytes(4 << 20)
    blocks.write_bytes(log + bytes(range(200)))
    side.check_encryption()
    blocks.write_bytes(log + b"0" * 200)
    with pytest.raises(Exception, match="is not encrypted"):
        side.check_encryption()


def test_an_unusable_output_is_refused_before_anything_runs(tmp_path):
    (tmp_path / "file").touch()
    command = [sys.executable, "-m", "benchmarks", "connect", "--output", tmp_path / "file/out"]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "Not a directory; choose another with --output" in done.stderr


def test_both_modes_meet_one_baseline_and_the_better_gets_the_target(harness):
    measure, _ = harness
    modes = importlib.import_module("benchmarks.harness.modes")
    ours = modes.Endpoint("ours", {"PGOPTIONS": "-c a=1"})
    theirs = modes.Endpoint("theirs", {"PGOPTIONS": ""})
    runs = {
        "-c a=1": [(10, 10, 0), (20, 20, 0)],
        "-c a=1 -c sealite.concurrent=1": [(90, 90, 60), (60, 60, 40)],
        "": [(100, 100, 0), (100, 98, 2)],
    }

    def turn(side):
        return measure.Throughput(*runs[side.environment["PGOPTIONS"]].pop(0))

    figures = modes.target_for_better(modes.compare("load", "small", 2, turn, ours, theirs), 0.8)
    assert [(one.name, one.results, one.met, one.note) for one in figures] == [
        ("load, default", [0.1, 0.2], None, "aborts 0.0% against 1.0%; small"),
        ("load, concurrent", [0.9, 0.6], False, "aborts 40.0% against 1.0%; small"),
    ]
