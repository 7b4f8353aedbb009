"""One JSON file for each part, and the report and the chart that are made from all of them."""

import json
import time
import traceback
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from benchmarks.harness import chart, machine, report
from benchmarks.harness.measure import BenchmarkError, Figure, Options, UnavailableError


def record(name: str, figures: Iterable[Figure], options: Options, output: Path) -> bool:
    """Saves after each figure, so that an interruption loses none. False if the part failed."""
    settings = f"--scale {options.scale:g} --rounds {options.rounds} --seconds {options.seconds}"
    part = report.Part(name, settings, machine.describe(options.scratch), "unfinished", [])
    print(f"== {name}", flush=True)
    start = time.monotonic()
    try:
        for figure in figures:
            part.figures.append(figure)
            print("  ".join(filter(None, report.cells(figure))), flush=True)
            _save(part, output)
        part.status = f"finished in {time.monotonic() - start:.0f} s"
    except UnavailableError as reason:
        part.status = f"skipped: {reason}"
    except BenchmarkError as error:
        part.status = f"FAILED: {error}"
    except Exception:  # The other parts can still run.
        part.status = f"FAILED: {traceback.format_exc()}"
    print(part.status, flush=True)
    _save(part, output)
    return not part.status.startswith("FAILED")


def _save(part: report.Part, output: Path) -> None:
    output.mkdir(parents=True, exist_ok=True)
    (output / f"{part.name}.part.json").write_text(json.dumps(asdict(part), indent=1))
    parts = [_load(path) for path in sorted(output.glob("*.part.json"))]
    (output / "report.md").write_text(report.markdown(parts), encoding="utf-8")
    (output / "chart.svg").write_text(chart.svg(parts), encoding="utf-8")


def _load(path: Path) -> report.Part:
    saved = json.loads(path.read_text())
    return report.Part(**saved | {"figures": [Figure(**figure) for figure in saved["figures"]]})
