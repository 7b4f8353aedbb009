"""The simulator's short mode. To replay a failure: build/simulator MODE SEED 1"""

import pytest

from support.simulators import simulate

# What each mode must have met at least once, or its success would mean little.
REACHED = {
    "crashes": [
        "crash points",
        "crash points in creation",
        "crash points in the recovery from another",
        "creations overtaken by a late swap",
        "runs on the file counter",
        "writes dropped",
        "writes torn",
    ],
    "faults": [
        "I/O errors",
        "checkpoints",
        "commits during a sync or a swap",
        "commits in doubt",
        "commits of several records",
        "commits on an unanchored commit",
        "compactions that shrank the file",
        "crashes that the run went on from",
        "discards",
        "failed allocations",
        "failed syncs",
        "keys replaced",
        "late swaps that landed",
        "late swaps that lost",
        "reads during a step",
        "second copies that lost the race",
        "second copies that took over",
        "short reads",
        "short writes",
        "swap replies lost",
        "swap requests lost",
        "trees of full height",
        "truncations",
        "writes to a full disk",
    ],
    "hostile": [
        "attacks refused as stale",
        "attacks refused at opening",
        "attacks refused by a read",
    ],
    "upkeep": [
        "cuts after which the new database opened",
        "cuts after which the old database opened",
        "cuts in a repeated filling",
        "cuts in resealing",
        "cuts that kept the old key",
        "runs on the file counter",
        "writes dropped",
        "writes torn",
    ],
}


@pytest.mark.parametrize(
    ("mode", "runs"), [("crashes", 60), ("faults", 500), ("hostile", 40), ("upkeep", 6)]
)
def test_optimised_build(mode, runs):
    totals = simulate("simulator", mode, 1, runs)
    assert [event for event in REACHED[mode] if not totals.get(event)] == []


@pytest.mark.parametrize(
    ("mode", "runs"), [("crashes", 4), ("faults", 60), ("hostile", 4), ("upkeep", 1)]
)
def test_sanitized_build_takes_the_same_course(mode, runs):
    """Another compiler: equal totals show that the seed alone decides."""
    assert simulate("asan/simulator", mode, 1001, runs) == simulate("simulator", mode, 1001, runs)
