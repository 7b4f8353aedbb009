"""Sealite's two modes of transaction against PostgreSQL, with the share that each aborts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from benchmarks.harness.endpoint import Endpoint
from benchmarks.harness.measure import Figure, Throughput, interleave


def concurrent(server: Endpoint) -> Endpoint:
    """The same server, for sessions whose transactions are concurrent."""
    options = f"{server.environment.get('PGOPTIONS', '')} -c sealite.concurrent=1".lstrip()
    return Endpoint(f"{server.name}, concurrent", server.environment | {"PGOPTIONS": options})


def compare(
    name: str,
    size: str,
    rounds: int,
    turn: Callable[[Endpoint], Throughput],
    ours: Endpoint,
    theirs: Endpoint,
) -> list[Figure]:
    """The default mode's figure and the concurrent mode's, from the same rounds."""
    sides = ours, concurrent(ours), theirs
    *modes, baseline = interleave(rounds, *(partial(turn, side) for side in sides))
    return [
        Figure(
            f"{name}, {mode}",
            "tps",
            [run.tps for run in runs],
            [run.tps for run in baseline],
            note=f"aborts {_aborts(runs):.1%} against {_aborts(baseline):.1%}; {size}",
        )
        for mode, runs in zip(("default", "concurrent"), modes, strict=True)
    ]


def target_for_better(figures: Sequence[Figure], target: float) -> list[Figure]:
    better = max(figures, key=lambda figure: figure.result)
    return [replace(one, at_least=target) if one is better else one for one in figures]


def _aborts(runs: Sequence[Throughput]) -> float:
    """As a share of all attempts."""
    return sum(run.aborted for run in runs) / sum(run.aborted + run.committed for run in runs)
