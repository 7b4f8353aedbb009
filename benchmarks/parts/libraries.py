"""Each cryptographic job of the enclave, in each of its libraries that could do it."""

from collections.abc import Iterator
from functools import partial

from benchmarks import TOOLS
from benchmarks.harness.measure import Figure, Options, check_same, interleave
from benchmarks.harness.programs import output_of

# The library that does the job comes first. A record that is sealed twice is as before, so the
# results of an even number would agree in any case.
_JOBS = {
    "seal": ("4 KiB by AES-256-GCM under a new key", 20_000, ("gcrypt", "sodium", "mbedtls")),
    "record": ("A TLS record of 4 KiB by ChaCha20-Poly1305", 20_001, ("sodium", "mbedtls")),
    "digest": ("4 KiB by BLAKE2b-256", 20_000, ("sodium", "gcrypt")),
    "sign": ("An Ed25519 signature", 200, ("sodium", "gcrypt")),
}


def run(options: Options) -> Iterator[Figure]:
    for job, (title, count, libraries) in _JOBS.items():
        sides = [partial(_time, job, library, options.scaled(count)) for library in libraries]
        rounds = dict(zip(libraries, interleave(options.rounds, *sides), strict=True))
        check_same(title, {library: found[0][1] for library, found in rounds.items()})
        for library, found in rounds.items():
            yield Figure(f"{title}, {library}", "µs", [microseconds for microseconds, _ in found])


def _time(job: str, library: str, count: int) -> tuple[float, str]:
    microseconds, answer = output_of(TOOLS / "crypto-jobs", f"{job}-{library}", count).split()
    return float(microseconds), answer
