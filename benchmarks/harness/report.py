"""The figures as Markdown tables."""

import statistics
from dataclasses import dataclass

from benchmarks.harness.measure import Figure

_COLUMNS = ("Figure", "Measured", "Baseline", "Ratio", "Target", "Met", "Note")


@dataclass
class Part:
    name: str
    settings: str
    machine: str
    status: str
    figures: list[Figure]


def markdown(parts: list[Part]) -> str:
    lines = ["# Benchmarks", "", "Medians, with the lowest and highest round.", "![](chart.svg)"]
    for part in parts:
        lines += ["", f"## {part.name}", "", f"{part.machine}.", ""]
        lines += [f"`{part.settings}`, {part.status}", ""]
        if part.figures:
            rows = [_COLUMNS, ("---",) * len(_COLUMNS), *map(cells, part.figures)]
            lines += [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join(lines) + "\n"


def cells(figure: Figure) -> tuple[str, ...]:
    return (
        figure.name,
        _spread(figure.samples, f" {figure.unit}"),
        _spread(figure.baseline, f" {figure.unit}"),
        _spread(figure.results, "x") if figure.baseline else "",
        target(figure),
        {True: "yes", False: "NO", None: ""}[figure.met],
        figure.note,
    )


def target(figure: Figure) -> str:
    if figure.target is None:
        return ""
    return f"{'≥' if figure.at_most is None else '≤'} {figure.target:g}"


def _spread(samples: list[float], unit: str) -> str:
    if not samples:
        return ""
    middle, low, high = (_number(pick(samples)) for pick in (statistics.median, min, max))
    return f"{middle}{unit} ({low} to {high})"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
