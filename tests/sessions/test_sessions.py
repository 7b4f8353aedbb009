"""A sample of the simulator of whole sessions. To replay a failure: build/sessions MODE SEED 1"""

import pytest

from support.simulators import simulate

# What each mode must have met at least once, or its success would mean little.
IN_BOTH = [
    "CALL, joined",
    "CALL, standalone",
    "COPY FROM",
    "COPY TO",
    "DDL",
    "FTS5",
    "I/O errors",
    "ROLLBACK TO",
    "atomic requests",
    "commits in doubt",
    "connections, PostgreSQL",
    "connections, native",
    "crashes",
    "cursor",
    "errors: I/O",
    "errors: SQL's own",
    "errors: counter",
    "errors: no turn in time",
    "errors: out of memory",
    "errors: transaction has failed",
    "explicit transactions",
    "failed allocations",
    "failed syncs",
    "fetches outside a transaction",
    "held rows over 128 KiB",
    "integrity_check",
    "json_valid",
    "printf",
    "reopenings read in full",
    "requests, extended",
    "requests, simple",
    "takeovers",
    "transactions ended by hanging up",
]

# An oblivious transaction keeps the turn until it is anchored, and its temporary files in memory.
# The other events are only too rare there for so short a sample.
IN_ORDINARY = [
    "commits on an unanchored commit",
    "commits written and then reported as failed",
    "errors that waited for another's commit",
    "errors: CommitUnknown",
    "errors: conflict",
    "errors: disk full",
    "errors: superseded",
    "errors: value too large",
    "faults in temporary files",
    "held rows over 1 MiB",
    "late swaps that landed",
    "replies that waited for another's commit",
    "swap replies lost",
    "swap requests lost",
    "transactions failed by their guard",
    "unanchored commits lost",
    "writes to a full disk",
    "writes torn",
]

# The oblivious mode runs one transaction at a time.
OF_REPLAYS = [
    "conflicts: not repeatable",
    "conflicts: the schema changed",
    "drafts carried on",
    "drafts that outgrew their cache",
    "replayed: COPY TO",
    "replayed: FTS5",
    "replayed: ROLLBACK TO",
    "replayed: blind CALL",
    "replayed: blind updates",
    "replayed: chance and time, stored",
    "replayed: chance and time, told",
    "replayed: counts, stored",
    "replayed: counts, told",
    "replayed: cursor",
    "replayed: defer_foreign_keys",
    "replayed: deferred keys",
    "replayed: failed statements",
    "replayed: new rowids",
    "replayed: temporary tables",
    "replayed: triggers",
    "replays that failed, concurrent",
    "replays that failed, default",
    "replays that passed, concurrent",
    "replays that passed, default",
    "transactions after three conflicts",
    "transactions ended by a revocation",
]


@pytest.mark.parametrize(
    ("mode", "runs", "wanted"),
    [("ordinary", 80, IN_BOTH + IN_ORDINARY + OF_REPLAYS), ("oblivious", 25, IN_BOTH)],
    ids=["ordinary", "oblivious"],
)
def test_optimised_build(mode, runs, wanted):
    totals = simulate("sessions", mode, 1, runs)
    assert [event for event in wanted if not totals.get(event)] == []
    errors = sum(count for event, count in totals.items() if event.startswith("errors: "))
    assert totals["answers checked"] > 2 * errors


@pytest.mark.parametrize(("mode", "runs"), [("ordinary", 8), ("oblivious", 2)])
def test_sanitized_build_takes_the_same_course(mode, runs):
    """Another compiler and another allocator: equal totals show that the seed alone decides."""
    assert simulate("asan/sessions", mode, 1001, runs) == simulate("sessions", mode, 1001, runs)


def test_a_seed_takes_the_same_course_alone_as_after_others():
    before, after = (simulate("sessions", "ordinary", 2001, runs) for runs in (3, 4))
    added = {event: count - before.get(event, 0) for event, count in after.items()}
    alone = simulate("sessions", "ordinary", 2004, 1)
    assert alone == {event: count for event, count in added.items() if count}
