"""The oblivious mode, beside the ordinary mode and beside a linear pass for each statement."""

import contextlib
import itertools
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import sealite
from benchmarks.embedded import table
from benchmarks.harness.instance import Instance, serving
from benchmarks.harness.measure import Figure, Options, check, check_same, interleave
from benchmarks.harness.programs import number_in
from sealite_manifest.oblivious import MAX_BUDGET

IDLE_SECONDS = 3  # After which a server has given its free space back.
POINT_SELECT = "select body, k from t where id = ?1"
STATEMENTS = {
    "Point select": (POINT_SELECT, 60),
    "Range of 100 rows": ("select id, k from t where id between ?1 and ?1 + 99", 30),
    "Aggregate with GROUP BY": ("select k % 10, count(*), sum(id) + ?1 from t group by 1", 3),
    "Join of 10 rows": (
        "select a.id, b.body from t a join t b on b.id = a.k * 97 % ?2 + 1 "
        "where a.id between ?1 and ?1 + 9",
        15,
    ),
    "Insert": ("insert into t(body, k) values (printf('%0185d', ?1), ?1) returning id", 5),
}


@dataclass
class Side:
    instance: Instance
    db: sealite.Connection
    rows: int

    def __post_init__(self) -> None:
        self._keys = (number * 48271 % (self.rows - 100) + 1 for number in itertools.count(1))

    def turn(self, statement: str, count: int) -> tuple[float, object]:
        """The mean time in ms, so that write-backs and checkpoints count, and all the answers."""
        times, answers = [], []
        for key in itertools.islice(self._keys, count):
            parameters = [key, self.rows][: 1 + ("?2" in statement)]
            start = time.perf_counter()
            answers.append(self.db.execute(statement, parameters).fetchall())
            times.append(1000 * (time.perf_counter() - start))
        check(all(answers), f"no rows for: {statement}")
        return statistics.fmean(times), answers

    def written_kib(self) -> float:
        io = Path(f"/proc/{self.instance.server_pid}/io").read_text()
        return number_in(io, r"wchar: (\d+)") / 1024

    def stored_mib(self) -> float:
        return (
            sum(file.stat().st_size for file in self.instance.profile.parent.glob("data/*")) / 2**20
        )


@contextlib.contextmanager
def _loaded(directory: Path, rows: int, *flags: str) -> Iterator[Side]:
    with serving(directory, *flags) as instance, instance.connect() as db:
        db.executescript(table.CREATE + table.load(rows))
        yield Side(instance, db, rows)


def run(options: Options) -> Iterator[Figure]:
    rows, here = options.scaled(100_000, least=2000), options.scratch
    with (
        _loaded(here / "ordinary", rows) as ordinary,
        _loaded(here / "oblivious", rows, "--oblivious") as oblivious,
        _loaded(here / "budgeted", rows, "--oblivious") as budgeted,
        _loaded(here / "linear", rows, "--oblivious") as linear,
    ):
        budgeted.db.execute("pragma sealite_budget = 4")
        linear.db.execute(f"pragma sealite_budget = {MAX_BUDGET}")  # Too much for paths.
        yield from _statements(options, oblivious, ordinary, linear)
        turns = (partial(side.turn, POINT_SELECT, 30) for side in (budgeted, linear))
        fixed, passes = ([ms for ms, _ in side] for side in interleave(options.rounds, *turns))
        yield Figure(
            "Point select with a budget of 4, against the linear pass", "ms", fixed, passes
        )
        time.sleep(IDLE_SECONDS)
        yield Figure(
            "Space at rest, against ordinary",
            "MiB",
            [oblivious.stored_mib()],
            [ordinary.stored_mib()],
            at_most=10,
        )
        with _loaded(here / "large", 10 * rows, "--oblivious") as large:
            yield from _growth(options, large, oblivious)


def _statements(options: Options, *sides: Side) -> Iterator[Figure]:
    for name, (statement, count) in STATEMENTS.items():
        time.sleep(IDLE_SECONDS)
        turns = interleave(
            options.rounds, *(partial(side.turn, statement, count) for side in sides)
        )
        check_same(
            name,
            {s.instance.name: [rows for _, rows in t] for s, t in zip(sides, turns, strict=True)},
        )
        ours, ordinary, linear = ([took_ms for took_ms, _ in side] for side in turns)
        [(accesses,)] = sides[0].db.execute("pragma sealite_accesses")
        note = f"{sides[0].rows:,} rows; {accesses} accesses before padding"
        is_point = statement == POINT_SELECT
        if is_point:
            yield Figure(name, "ms", ours, at_most=10, note=note)
        yield Figure(f"{name}, against ordinary", "ms", ours, ordinary, note=note)
        target = 1 / 20 if is_point else None
        yield Figure(f"{name}, against the linear pass", "ms", ours, linear, at_most=target)


def _growth(options: Options, *sides: Side) -> Iterator[Figure]:
    def turn(side: Side) -> tuple[float, float]:
        written = side.written_kib()
        return side.turn(POINT_SELECT, count)[0], (side.written_kib() - written) / count

    count = options.scaled(300, least=10)
    time.sleep(IDLE_SECONDS)
    turns = interleave(options.rounds, *(partial(turn, side) for side in sides))
    for index, (what, unit) in enumerate((("time", "ms"), ("bytes written", "KiB"))):
        large, small = ([sample[index] for sample in side] for side in turns)
        name = f"Point select's {what}, against a tenth of the rows"
        yield Figure(name, unit, large, small, note=f"{sides[0].rows:,} rows")
