"""Seeded workloads give what plain SQLite gives, statement by statement, under every setting."""

from contextlib import closing

import pytest

from support.differential import content, from_image, run_on_both, scalar
from support.instance import Instance
from support.stored_format import StoredDatabase

pytestmark = pytest.mark.every_mode(
    r"embedded-linear-page_size = 512\]",
    "embedded-paths-page_size = 4096",
    "served-linear-page_size = 65536",
    "native-paths",
)

LAYOUTS = [
    *(f"page_size = {512 << n}" for n in range(8)),
    "auto_vacuum = full",
    "auto_vacuum = incremental",
]

# Plain SQLite runs without these: none of them may change an answer.
MODES = [
    *(f"journal_mode = {mode}" for mode in ("truncate", "persist", "memory", "wal", "off")),
    *(f"synchronous = {level}" for level in ("off", "normal", "full", "extra")),
    "locking_mode = exclusive",
    "locking_mode = exclusive; pragma journal_mode = wal",
    "locking_mode = exclusive; pragma journal_mode = off",
    "journal_mode = persist; pragma journal_size_limit = 1000",
    "mmap_size = 1000000000",
    "cache_spill = off",
    "secure_delete = off",
    "temp_store = memory",
]


@pytest.fixture(scope="module")
def server(tmp_path_factory, database_mode):
    directory = tmp_path_factory.mktemp("differential") / "instance"
    with Instance(directory, mode=database_mode).start() as started:
        yield started


@pytest.fixture(params=["embedded", "served"])
def sealed(request):
    """As the common fixture, but it empties one server: starting it takes longer than a test."""
    if request.param == "embedded":
        return request.getfixturevalue("embedded")
    server = request.getfixturevalue("server")
    with closing(server.connect(isolation_level=None)) as db:
        for table in ("item", "tag", "audit", "document", "box"):
            db.execute(f"drop table if exists {table}")
        db.executescript("pragma page_size = 4096; pragma auto_vacuum = none; vacuum")
    return server


def check_after_reopening(sealed, db, plain):
    db.close()
    with closing(sealed.connect()) as again:
        assert content(again) == content(plain)


@pytest.mark.parametrize("seed", range(2))
def test_default_settings(sealed, db, plain, seed):
    run_on_both(db, plain, seed, 1200)
    check_after_reopening(sealed, db, plain)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(sealed, db, plain, layout):
    for each in (db, plain):
        each.executescript(f"pragma {layout}; vacuum")
    run_on_both(db, plain, layout, 300)
    query = f"pragma {layout.split()[0]}"
    assert scalar(db, query) == scalar(plain, query)
    check_after_reopening(sealed, db, plain)


@pytest.mark.parametrize("mode", MODES)
def test_mode(sealed, db, plain, mode):
    db.executescript(f"pragma {mode}")
    run_on_both(db, plain, mode, 300)
    with closing(sealed.connect()) as other:
        assert content(other) == content(plain)
    check_after_reopening(sealed, db, plain)


def test_utf_16_across_a_restart_in_each_runtime(instance, plain):
    with closing(instance.connect(isolation_level=None)) as db:
        for each in (db, plain):
            each.execute("pragma encoding = 'utf-16le'")
        run_on_both(db, plain, "restart", 400)
    with closing(instance.restart().connect()) as db:
        assert content(db) == content(plain)


def test_vacuum_through_every_page_size(embedded, plain):
    with closing(embedded.connect()) as db:
        run_on_both(db, plain, "vacuum", 200)
        expected = content(db)
        for size in (512, 65536, 1024, 32768, 2048, 16384, 4096, 8192):
            db.executescript(f"pragma page_size = {size}; vacuum")
            stored = from_image(
                StoredDatabase(embedded.data, embedded.counter, embedded.key).file()
            )
            assert content(stored) == content(db) == expected
            assert scalar(stored, "pragma page_size") == size


def test_the_stored_volume_is_plain_sqlites_file_byte_for_byte(embedded, plain, shared_data):
    script = (shared_data / "chinook/Chinook_Sqlite.sql").read_text(encoding="utf-8-sig")
    with closing(embedded.connect()) as db:
        for each in (db, plain):
            each.executescript(script)
    assert scalar(plain, "select count(*) from Track") == 3503
    stored = StoredDatabase(embedded.data, embedded.counter, embedded.key)
    assert stored.file() == plain.serialize()


@pytest.mark.long
@pytest.mark.parametrize("seed", range(len(MODES)))
def test_many_seeds(sealed, db, plain, database_mode, seed):
    for each in (db, plain):
        each.executescript(f"pragma {LAYOUTS[seed % len(LAYOUTS)]}; vacuum")
    db.executescript(f"pragma {MODES[seed % len(MODES)]}")
    # An oblivious statement's time grows with the database, so 3,000 take many minutes.
    run_on_both(db, plain, seed, 500 if database_mode.oblivious else 3000)
    check_after_reopening(sealed, db, plain)
