"""Writers at the far end of a delayed link: throughput, as a multiple of PostgreSQL's."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks.harness import modes
from benchmarks.harness.endpoint import Endpoint, check_same_rows
from benchmarks.harness.instance import cache_mib, serving
from benchmarks.harness.link import DELAY_US, delayed
from benchmarks.harness.measure import Figure, Options, Throughput, check, interleave
from benchmarks.harness.postgres import postgres
from benchmarks.harness.programs import number_in
from benchmarks.harness.sysbench import Sysbench
from benchmarks.transactions import tpcb

THREADS = 16
KEYS = {"uniform": ["--rand-type=uniform"], "skewed": []}  # sysbench's default is skewed.
TARGETS = {  # For the concurrent mode.
    ("oltp_write_only", "uniform"): 0.8,
    ("oltp_read_write", "uniform"): 0.8,
    ("oltp_write_only", "skewed"): 0.8,
    ("oltp_read_write", "skewed"): 0.25,
}


def run(options: Options) -> Iterator[Figure]:
    with (
        serving(options.scratch / "Sealite") as ours,
        postgres(options.scratch / "postgres", cache_mib(THREADS)) as theirs,
        delayed(ours) as our_link,
        delayed(theirs) as their_link,
    ):
        links = our_link, their_link
        yield from _idle_round_trips(options, *links)

        sysbench = Sysbench(options)
        sysbench.prepare(ours, theirs)
        sysbench.run_alike(modes.concurrent(ours), theirs)
        _prepare_tpcb(options, ours, theirs)

        for link in links:
            link.round_trip_ms()  # Leaves out all that came before the loads.
        loaded = []
        for figures in _loads(sysbench, *links):
            loaded.append([link.round_trip_ms() for link in links])
            yield from figures
        for link, samples in zip(links, zip(*loaded, strict=True), strict=True):
            note = "the relay's own measure; one mean for each load"
            yield Figure(f"Round trip under load, {link.name}", "ms", list(samples), note=note)


def _idle_round_trips(options: Options, *links: Endpoint) -> Iterator[Figure]:
    def query_ms(link: Endpoint) -> float:
        arguments = "--no-vacuum", "--protocol=prepared", "--transactions=200", "--file=-"
        report = link.run("pgbench", *arguments, script="select 1")
        took_ms = number_in(report, r"latency average = ([\d.]+) ms")
        check(took_ms >= 2 * DELAY_US / 1000, f"{link.name} answered in {took_ms} ms")
        return took_ms

    turns = interleave(options.rounds, *(partial(query_ms, link) for link in links))
    for link, samples in zip(links, turns, strict=True):
        yield Figure(f"Round trip when idle, {link.name}", "ms", samples, note="`select 1`")


def _prepare_tpcb(options: Options, ours: Endpoint, theirs: Endpoint) -> None:
    """Loads both sides, runs the same transactions in each mode, and compares what they hold."""
    suite = tpcb.suite(options, options.scratch)
    for side in ours, theirs:
        tpcb.load(options, side)
    for seed, mode in enumerate((ours, modes.concurrent(ours)), 1):
        for side in mode, theirs:
            suite.run(side, f"--random-seed={seed}", "--transactions=200")
    check_same_rows(tpcb.CHANGED_ROWS, ours, theirs)


def _loads(sysbench: Sysbench, ours: Endpoint, theirs: Endpoint) -> Iterator[list[Figure]]:
    """Both modes' figures, load by load."""
    options = sysbench.options
    for (script, keys), target in TARGETS.items():
        turn = partial(sysbench.throughput, script, THREADS, flags=KEYS[keys])
        name, size = f"{script}, {THREADS} threads, {keys} keys", f"{sysbench.rows:,} rows"
        default, concurrent = modes.compare(name, size, options.rounds, turn, ours, theirs)
        yield [default, replace(concurrent, at_least=target)]

    suite = tpcb.suite(options, options.scratch)

    def tpcb_turn(side: Endpoint) -> Throughput:
        before = tpcb.history_rows(side)
        result = suite.run_retrying(side, THREADS, options.seconds)
        added = tpcb.history_rows(side) - before
        check(added == result.committed, f"{side.name} kept {added} of {result.committed} commits")
        suite.check_consistency(side)
        return result

    name = f"{suite.name}, {THREADS} clients"
    yield modes.compare(name, suite.size, options.rounds, tpcb_turn, ours, theirs)
