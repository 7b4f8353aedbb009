"""Times `sealite import` of a CSV file against the stock shell's `.import` into a local file.

Both sides are whole commands, from the start of the process to a durable commit, on a new database
with the same column types. The stock shell is given the types, and Sealite infers them.
"""

import argparse
import contextlib
import csv
import itertools
import random
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

SEALITE = (sys.executable, "-m", "sealite")
SERVER_CACHE_KIB = (64 + 2) * 1024  # The shared cache, and one connection's.
COLUMNS = {
    "id": "INTEGER",
    "customer": "TEXT",
    "postcode": "TEXT",
    "day": "TEXT",
    "quantity": "INTEGER",
    "price": "REAL",
    "remark": "TEXT",
}
NAMES = ("Ada Lovelace", "Zoë Müller", "Grace Hopper", "Kurt Gödel", "Alan Turing")
REMARKS = ("", "paid", "gift wrap", "call first, then deliver", 'marked "fragile"')


def write_csv(path: Path, rows: int) -> None:
    chance = random.Random(1)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        writer.writerows(
            (
                number,
                chance.choice(NAMES),
                f"{chance.randrange(100_000):05}",
                f"2024-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}",
                chance.randint(1, 500),
                f"{chance.uniform(0, 1000):.2f}",
                chance.choice(REMARKS),
            )
            for number in range(1, rows + 1)
        )


def seconds(*command: str | Path) -> float:
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start


@contextlib.contextmanager
def serving(directory: Path, runtime: str) -> Iterator[Path]:
    command = (*SEALITE, "dev", str(directory), "--runtime", runtime)
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as server:
        try:
            log = list(
                itertools.takewhile(lambda x: not x.startswith("ready"), server.stdout or ())
            )
            if not (directory / "profile.toml").exists():
                sys.exit("".join(log))
            yield directory / "profile.toml"
        finally:
            server.terminate()


def time_stock(source: Path, database: Path) -> float:
    definitions = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())
    load = f'.import --csv --skip 1 "{source}" orders'
    create = f"PRAGMA cache_size = -{SERVER_CACHE_KIB}; CREATE TABLE orders({definitions})"
    return seconds("sqlite3", "-bail", database, create, load)


def time_sealite(source: Path, database: Path, runtime: str) -> float:
    """Afterwards, and untimed, what the server holds is exported to `database`."""
    with serving(database.with_suffix(".instance"), runtime) as profile:
        taken = seconds(*SEALITE, "import", "--profile", profile, source)
        seconds(*SEALITE, "export", "--profile", profile, database)
    return taken


def check_same(first: Path, second: Path, rows: int) -> None:
    query = f"SELECT rowid, {', '.join(f'{name}, typeof({name})' for name in COLUMNS)} FROM orders"
    with (
        contextlib.closing(sqlite3.connect(first)) as one,
        contextlib.closing(sqlite3.connect(second)) as other,
    ):
        pairs = zip(one.execute(query), other.execute(query), strict=True)
        if (same := sum(ours == theirs for ours, theirs in pairs)) != rows:
            sys.exit(f"only {same} of {rows} rows are the same on both sides")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--runtime", default="native", help="as for sealite dev")
    parser.add_argument("--directory", help="on the disk to measure (default: the temporary one)")
    options = parser.parse_args()

    stock: list[float] = []
    sealed: list[float] = []
    with tempfile.TemporaryDirectory(dir=options.directory) as scratch:
        source = Path(scratch, "orders.csv")
        write_csv(source, options.rows)
        print(f"{options.rows} rows, {source.stat().st_size / 1e6:.1f} MB, {options.runtime}")
        for _ in range(options.runs):
            with tempfile.TemporaryDirectory(dir=scratch) as run:
                local, remote = Path(run, "local.db"), Path(run, "remote.db")
                stock.append(time_stock(source, local))
                sealed.append(time_sealite(source, remote, options.runtime))
                check_same(local, remote, options.rows)

    for name, times in ("sqlite3 .import", stock), ("sealite import", sealed):
        spread = f"{min(times):.2f} to {max(times):.2f}"
        print(f"{name:<16} median {statistics.median(times):.2f} s ({spread}, {len(times)} runs)")
    print(f"ratio {statistics.median(sealed) / statistics.median(stock):.2f}")


if __name__ == "__main__":
    main()
