"""A status in Prometheus's text format."""

from collections.abc import Iterator, Mapping

from sealite_launcher.monitoring.status import Status

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_STATES = ("starting", "empty", "locked", "serving", "stopping")
_GAUGES = {
    "connections": "Authenticated connections.",
    "connections_limit": "The most that there may be.",
    "handshakes": "Connections that are not yet authenticated.",
    "writers_waiting": "Sessions that wait for the writer's turn.",
    "memory_bytes": "Memory that counts against the limit `memory`.",
    "temp_bytes": "Journals, sorts and temporary tables.",
    "pinned_bytes": "Blocks that only old snapshots need.",
}
_COUNTERS = {
    "commits": "Anchored commits, the server's own included.",
    "writer_waits": "Times that a writer found the turn taken.",
    "writer_timeouts": "Times that a writer gave up waiting.",
    "cache_hits": "Blocks found in the shared cache.",
    "cache_misses": "Blocks read from the host.",
}

_Samples = Mapping[str, float]
"""Values, by what follows the metric's name."""


def render(status: Status) -> str:
    return "".join(
        f"# HELP sealite_{name} {meaning}\n# TYPE sealite_{name} {kind}\n"
        + "".join(f"sealite_{name}{rest} {value}\n" for rest, value in samples.items())
        for name, kind, meaning, samples in _metrics(status)
    )


def family(numbers: Mapping[str, int], name: str) -> dict[str, int]:
    """The numbers called `name.MEMBER`, by member."""
    prefix = f"{name}."
    return {key.removeprefix(prefix): n for key, n in numbers.items() if key.startswith(prefix)}


def _metrics(status: Status) -> Iterator[tuple[str, str, str, _Samples]]:
    numbers = status.numbers
    yield "healthy", "gauge", "1 if clients can read and write.", {"": int(not status.health()[0])}
    states = {f'{{state="{state}"}}': int(state == status.state) for state in _STATES}
    yield "state", "gauge", "1 for the state that the server is in.", states
    if (reachable := status.counter_reachable) is not None:
        yield "counter_reachable", "gauge", "1 if the counter answers.", {"": int(reachable)}
    for kind, suffix, meanings in ("gauge", "", _GAUGES), ("counter", "_total", _COUNTERS):
        for name, meaning in meanings.items():
            if name in numbers:
                yield name + suffix, kind, meaning, {"": numbers[name]}
    if refusals := family(numbers, "refusals"):
        samples = {f'{{kind="{kind}"}}': count for kind, count in refusals.items()}
        yield "refusals_total", "counter", "Errors sent, by the limit behind them.", samples
    if "anchor_us" in numbers:
        meaning = "A sample of commits' waits for their sync and the counter."
        yield "anchor_latency_seconds", "histogram", meaning, _histogram(numbers)


def _histogram(numbers: Mapping[str, int]) -> _Samples:
    samples: dict[str, float] = {}
    total = 0
    for end_us, count in family(numbers, "anchor").items():
        total += count
        samples[f'_bucket{{le="{int(end_us) / 1e6 if end_us.isdecimal() else "+Inf"}"}}'] = total
    return {**samples, "_sum": numbers["anchor_us"] / 1e6, "_count": total}
