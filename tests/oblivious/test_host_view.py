"""One classifier tells workloads apart in the ordinary mode, and cannot in the oblivious mode.

It does again once a defence is taken out of a copy of the source, which shows that it can fail.
"""

import contextlib
import json
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support import CHECKOUT
from support.command import environment
from support.embedded import EXTENSION, Embedded
from support.host_view import Observer, Recorder, accuracy, chance
from support.oblivious import ROWS, TABLE

HELD_OUT = 60
CRASH = None

ORDINARY = {"cache_mib": 1}
PATHS = {"oblivious": 1, "budget": 8, "cache_mib": 1}
LINEAR_PASS = {"oblivious": 1, "budget": 512}


def rows(count):
    return random.sample(range(1, ROWS + 1), count)


def select(row):
    return f"select body from t where id = {row}"


def select_two(first):
    return f"select body from t where id >= {first} limit 2"


def update(row):
    return f"update t set body = randomblob(12000) where id = {row}"


# Each gives the statements of one connection, for the last of the sides that were chosen so far.
def hot_or_uniform(sides):
    return [select(row) for row in (rows(4) if sides[-1] else [7] * 4)]


def hit_or_miss(sides):
    return [f"select body from t where name = 'name {rows(1)[0]}{'?' * sides[-1]}'"]


def one_range_or_another(sides):
    return [select_two(60 if sides[-1] else 10)]


def retry_or_new_query(sides):
    """The host ends every attempt between its reads and its commit."""
    return ["begin", select_two(1 + 2 * sum(sides) % ROWS), CRASH]


def read_or_write(sides):
    return [(update if sides[-1] else select)(*rows(1))]


def commit_or_rollback(sides):
    return ["begin", update(*rows(1)), "rollback" if sides[-1] else "commit"]


READS = [hot_or_uniform, hit_or_miss, one_range_or_another, retry_or_new_query]
PAIRS = [*READS, read_or_write, commit_or_rollback]


@pytest.fixture
def measure(tmp_path):
    """Gives the classifier's accuracy for a pair, on a new database with these URI parameters."""

    def run(pair, mode, held_out=HELD_OUT, extension=EXTENSION):
        embedded = Embedded(Path(tempfile.mkdtemp(dir=tmp_path)))
        with contextlib.closing(embedded.connect(embedded.uri(**mode | {"budget": None}))) as db:
            db.executescript(TABLE)
        recorder, observer, sides = Recorder(embedded.directory / "view"), Observer(), []
        runner = Path(__file__).with_name("run_connections.py")
        with subprocess.Popen(
            [sys.executable, "-S", runner, extension, embedded.uri(**mode)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment(recorder.env),
        ) as process:

            def observe(side):
                sides.append(side)
                print(json.dumps(pair(sides)), file=process.stdin, flush=True)
                assert process.stdout.readline()
                calls = recorder.take()
                assert any(call[:2] == ("read", "blocks") for call in calls)
                return observer.features(calls)

            for _ in range(3):  # The first runs have none before them.
                observe(0)
            return accuracy(observe, held_out)

    return run


@pytest.mark.parametrize("pair", PAIRS)
def test_the_ordinary_mode_shows(measure, pair):
    assert measure(pair, ORDINARY) > 0.95


@pytest.mark.parametrize("held_out", [HELD_OUT, pytest.param(1000, marks=pytest.mark.long)])
@pytest.mark.parametrize("pair", PAIRS)
def test_paths_hide(measure, pair, held_out):
    assert measure(pair, PATHS, held_out) <= chance(held_out)


@pytest.mark.parametrize(
    ("pair", "held_out"),
    [(hit_or_miss, HELD_OUT), *(pytest.param(pair, 500, marks=pytest.mark.long) for pair in READS)],
)
def test_the_linear_pass_hides(measure, pair, held_out):
    assert measure(pair, LINEAR_PASS, held_out) <= chance(held_out)


def test_a_small_budget_hides_a_write_in_a_database_that_fits_the_cache(measure):
    assert measure(read_or_write, {"oblivious": 1, "budget": 16}) <= chance(HELD_OUT)


DEFENCES = {
    "the shuffle after a crash": (
        retry_or_new_query,
        "oram/txn.c",
        "if (!oram->leaves && !oram->exposed)",
        "if (false)",
    ),
    "a new leaf at each access": (
        hot_or_uniform,
        "oram/access.c",
        "oram->leaves[index] = fresh;",
        "",
    ),
    "padding": (
        hit_or_miss,
        "oram/access.c",
        "while (oram->accesses < padded &&",
        "while (false &&",
    ),
    "the emptying of SQLite's cache": (
        hot_or_uniform,
        "vfs/oblivious.c",
        "(void)sqlite3_db_release_memory(*file->connection);",
        ";",
    ),
}


def build_with(source, text, replacement, directory):
    original = (CHECKOUT / source).read_text()
    assert original.count(text) == 1, f"{source} has changed: update this test"
    weakened = directory / "sealite_vfs.c"  # SQLite finds the entry point by the library's name.
    weakened.write_text(original.replace(text, replacement))
    extension = weakened.with_suffix(".so")
    subprocess.run(
        ["make", "-s", "-f", "mk/c.mk", f"ORIGINAL={source}", f"WEAKENED={weakened}", extension],
        cwd=CHECKOUT,
        env=os.environ | {"MAKEFLAGS": ""},
        check=True,
    )
    return extension


@pytest.mark.parametrize("defence", DEFENCES)
def test_the_classifier_notices_the_loss_of(measure, defence, tmp_path):
    """A poor sample for training can spoil one measurement, but not three."""
    pair, source, text, replacement = DEFENCES[defence]
    if "cache" in defence and sqlite3.sqlite_version_info >= (3, 45):
        pytest.skip("this SQLite reads overflow pages, which are most of each row, past its cache")
    extension = build_with(f"sqlite-vfs/{source}", text, replacement, tmp_path)
    assert any(measure(pair, PATHS, extension=extension) > chance(HELD_OUT) for _ in range(3))


@pytest.mark.long
def test_the_classifier_notices_a_shuffle_that_keeps_the_leaves(measure, tmp_path):
    extension = build_with(
        "sqlite-vfs/oram/shuffle.c", "sl_leaves_draw", "sl_leaves_load", tmp_path
    )
    assert measure(retry_or_new_query, PATHS, 400, extension) > chance(400)
