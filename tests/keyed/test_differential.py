"""Random statements on keyed tables give what SQLite gives on plain ones, or a listed refusal."""

import contextlib
import random
import re
import sqlite3
from collections import Counter

import pytest

import sealite
from keyed.as_text import TextConnection, TextWorkload
from keyed.refusals import PLAIN_DEFAULT, REFUSALS
from keyed.schemas import DETERMINISTIC, RANDOMIZED, random_schema
from keyed.stage import Stage, quoted, rows
from keyed.workload import Statement, Workload
from support import BUILD
from support.columns import OTHER_KEY, cipher

STATEMENTS = 150
REUSED = "runs of a statement that was kept"
COUNTS = "select changes(), last_insert_rowid(), total_changes()"


def blur(value, types):
    if not isinstance(value, types):
        return value
    return value.lower().rstrip() if isinstance(value, str) else float(value) + 0


def outcome(db, statement):
    """The names of the columns and the rows, with their types; or the error."""
    try:
        cursor = db.execute(statement.sql, statement.parameters)
        found = cursor.fetchall()
    except (sqlite3.Error, sealite.Error) as error:
        return type(error).__name__, str(error)
    found = [repr([blur(value, statement.blurred) for value in row]) for row in found]
    # SQLite takes the comments that follow an expression into its name.
    names = [re.split(r"/\*|-- ", column[0])[0].strip() for column in cursor.description or ()]
    return names, found if statement.is_ordered else sorted(found)


def contents(db, tables):
    names = [f"{'_rowid_, ' * table.has_rowid}* from {quoted(table.name)}" for table in tables]
    return [sorted(map(repr, rows(db, f"select {each}"))) for each in (*names, "* from log")]


def prepare(db):
    db.text_factory = lambda text: text.decode(errors="surrogateescape")
    db.execute("pragma foreign_keys = on")
    db.execute("create temp table counted(n)")
    return db


class Comparison:
    def __init__(self, keyed, plain, tables):
        self.both = self.keyed, self.plain = keyed, plain
        self.tables = tables
        self.start_afresh()

    def start_afresh(self):
        for db in self.both:
            db.rollback()
        self.align_counts()

    def align_counts(self):
        for db in self.both:
            db.execute("replace into counted(rowid) values (1)")
        self.totals = [rows(db, COUNTS)[0][2] for db in self.both]

    def run(self, statement):
        """Returns what came of it."""
        got = outcome(self.keyed, statement)
        if refusal := next((each for each in REFUSALS if each in got[1]), None):
            assert refusal != PLAIN_DEFAULT or "replace" in statement.sql
            self.start_afresh()
            assert contents(self.keyed, self.tables) == contents(self.plain, self.tables)
            return refusal
        expected = outcome(self.plain, statement)
        is_change = "update" in statement.sql or "delete" in statement.sql
        if is_change and got[0] == expected[0] == "IntegrityError":
            got = expected  # Another row may have come first, and broken another constraint.
        assert got == expected
        assert self.keyed.in_transaction == self.plain.in_transaction
        failed = isinstance(got[0], str)
        if any(verb in statement.sql for verb in ("into", "update", "delete", "rollback")):
            self.compare_state(failed)
        return "failed" if failed else "rows" if got[1] else "no rows"

    def compare_state(self, failed):
        assert contents(self.keyed, self.tables) == contents(self.plain, self.tables)
        got, expected = (rows(db, COUNTS)[0] for db in self.both)
        assert got[0] == expected[0]
        if failed:  # The other two keep what was done before the failure was noticed.
            self.align_counts()
            return
        assert (got[1], got[2] - self.totals[0]) == (expected[1], expected[2] - self.totals[1])
        self.totals = got[2], expected[2]


def protect(stage, table, **options):
    """Rotates them if they are keyed already. `parent` has the cipher of the `id` that it names."""
    ciphers = {
        name: cipher(name.replace("parent", "id"), deterministic=mode == DETERMINISTIC, **options)
        for mode in (RANDOMIZED, DETERMINISTIC)
        for name in table.named(mode)
    }
    stage.change(table.name, ciphers)


def run_seed(stage, plain, seed, as_text):
    """Also protects rows that were there, rotates halfway, and unprotects at the end."""
    rng = random.Random(seed)
    tables, schema = random_schema(rng)
    workload, tally = (TextWorkload if as_text else Workload)(rng, tables), Counter()
    filling = list(workload.filling())
    for db in (owner := prepare(stage.keyless())), prepare(plain):
        db.executescript(f"begin; {schema}")
        for statement in filling:
            outcome(db, statement)
        db.commit()
    for options in {}, {"key": OTHER_KEY}:
        for table in tables[:2]:
            protect(stage, table, **options)
        keyed = TextConnection(stage) if as_text else stage.holder()
        comparison = Comparison(prepare(keyed), plain, tables)
        for statement in workload.statements(STATEMENTS // 2):
            try:
                tally[comparison.run(statement)] += 1
            except AssertionError as error:
                error.add_note(f"seed {seed}\n{schema}\n{statement.sql}\n{statement.parameters}")
                raise
        comparison.start_afresh()
        tally[REUSED] += keyed.reuses() if as_text else 0
    for name, _, ciphers in list(stage.pins.values()):
        stage.change(name, dict.fromkeys(ciphers))
    assert contents(owner, tables) == contents(plain, tables), f"seed {seed}"
    definitions = Statement("select name, sql from sqlite_schema", (), False, ())
    assert outcome(owner, definitions) == outcome(plain, definitions), f"seed {seed}"
    stage.clear()
    return tally


@contextlib.contextmanager
def local_sqlite():
    with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        yield db


def run_seeds(stage, seeds, oracle=local_sqlite, as_text=False):
    tally = Counter()
    for seed in seeds:
        with oracle() as plain:
            tally += run_seed(stage, plain, seed, as_text)
    print(tally)
    assert tally.pop(REUSED, 0) >= 10 * len(seeds) * as_text
    assert sum(tally[refusal] for refusal in REFUSALS) < 0.1 * tally.total()
    assert tally["rows"] > 0.25 * tally.total()
    assert 0 < tally["failed"] < 0.3 * tally.total()


def test_a_few_seeds(stage):
    run_seeds(stage, range(6))


def test_a_few_seeds_as_text(stage):
    run_seeds(stage, range(6, 8), as_text=True)


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.parametrize("first", [550, 575])
def test_many_seeds_as_text(stage, first):
    """Not from 500: in 507 and 534 it is plain SQLite that gets a FULL JOIN wrong."""
    run_seeds(stage, range(first, first + 25), as_text=True)


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.parametrize("first", range(100, 500, 50))
def test_many_seeds(stage, first):
    run_seeds(stage, range(first, first + 50))


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.parametrize("first", range(1000, 1400, 100))
def test_many_seeds_on_the_current_sqlite(make_instance, first):
    """Python's SQLite is another version, so a second server has the plain tables."""
    if not (binary := BUILD / "current/sealite-server").is_file():
        pytest.skip("scripts/install-current-libraries needs micromamba")
    keyed, plain = make_instance(), make_instance()
    keyed.env = plain.env = {"SEALITE_SERVER": binary}
    with Stage(keyed.start().load_profile()) as stage, Stage(plain.start().load_profile()) as other:

        @contextlib.contextmanager
        def oracle():
            yield other.keyless()
            other.clear()

        run_seeds(stage, range(first, first + 100), oracle)
