"""Every ratio as a bar from 1, on a logarithmic axis, with its spread and its target."""

import math
from html import escape

from benchmarks.harness.measure import Figure
from benchmarks.harness.report import Part, target

_WIDTH, _ROW = 960, 20
_ONE, _DOUBLING, _DOUBLINGS = 630, 60, 3  # Where 1 lies, and the axis on each side of it.
_COLOURS = {True: "#2a7fb8", False: "#d95f02", None: "#aaaaaa"}
_LEGEND = "Blue meets its target (the tick), orange misses it, and grey has none."


def svg(parts: list[Part]) -> str:
    shapes = [_text(10, _ROW, _LEGEND)]
    y = _ROW
    for part in parts:
        ratios = [figure for figure in part.figures if figure.baseline]
        if ratios:
            y += 3 * _ROW // 2
            better = "time, lower" if ratios[0].unit == "ms" else "throughput, higher"
            shapes.append(_text(10, y, f"{part.name}: {better} is better", 'font-weight="bold"'))
        for figure in ratios:
            y += _ROW
            shapes += _bar(figure, y)
    grid = []
    for ratio in (2.0**power for power in range(-_DOUBLINGS, _DOUBLINGS + 1)):
        grid.append(_line(_x(ratio), 2 * _ROW, _x(ratio), y + 8, "#dddddd"))
        grid.append(_text(_x(ratio), y + 24, f"{ratio:g}x", 'text-anchor="middle"'))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {y + 2 * _ROW}" '
            'font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            *grid,
            *shapes,
            "</svg>\n",
        ]
    )


def _bar(figure: Figure, y: int) -> list[str]:
    middle = y - 4
    shapes = [
        _text(20, y, figure.name),
        _line(_ONE, middle, _x(figure.result), middle, _COLOURS[figure.met], 12),
        _line(_x(min(figure.results)), middle, _x(max(figure.results)), middle, "#444444"),
        _text(_x(math.inf) + 20, y, f"{figure.result:.2f}x"),
    ]
    if figure.target is not None:
        shapes.append(_line(_x(figure.target), y - 13, _x(figure.target), y + 5, "black", 2))
        shapes.append(_text(_x(math.inf) + 80, y, target(figure)))
    return shapes


def _x(ratio: float) -> float:
    return _ONE + _DOUBLING * max(-_DOUBLINGS, min(_DOUBLINGS, math.log2(ratio)))


def _line(x1: float, y1: int, x2: float, y2: int, colour: str, width: int = 1) -> str:
    return f'<path d="M{x1:.1f} {y1}L{x2:.1f} {y2}" stroke="{colour}" stroke-width="{width}"/>'


def _text(x: float, y: int, text: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(text)}</text>'
