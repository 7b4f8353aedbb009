"""benchmarks/import_csv.py, in interleaved rounds."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import import_csv
from benchmarks.harness.measure import BenchmarkError, Figure, Options, interleave


def run(options: Options) -> Iterator[Figure]:
    rows = options.scaled(1_000_000)
    source, local, remote = (options.scratch / name for name in ("orders.csv", "local", "remote"))
    import_csv.write_csv(source, rows)

    def sealite_ms() -> float:
        with tempfile.TemporaryDirectory(dir=options.scratch) as directory:
            seconds = import_csv.time_sealite(source, Path(directory, "copy"), "native")
            Path(directory, "copy").replace(remote)
        return 1000 * seconds

    def stock_ms() -> float:
        local.unlink(missing_ok=True)
        return 1000 * import_csv.time_stock(source, local)

    try:
        sealed, stock = interleave(options.rounds, sealite_ms, stock_ms)
        import_csv.check_same(local, remote, rows)
    except SystemExit as error:  # That script's way to fail.
        raise BenchmarkError(error.code) from None
    note = f"{rows:,} rows, {source.stat().st_size / 1e6:.1f} MB"
    yield Figure("sealite import, against sqlite3 .import", "ms", sealed, stock, note=note)
