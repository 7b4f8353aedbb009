"""What an archive on a local MinIO costs, and how long a rebuild from it takes."""

from collections.abc import Iterator

from benchmarks.archive import rebuilding, throughput
from benchmarks.harness.measure import Figure, Options
from benchmarks.harness.s3 import minio


def run(options: Options) -> Iterator[Figure]:
    for n, measure in enumerate((throughput.run, throughput.run_on_etcd, rebuilding.run)):
        with minio(options.scratch / f"minio-{n}") as store:
            yield from measure(options, store)
