"""A sealed database that is attached under a plain one puts no plaintext into temporary files."""

import shutil
import subprocess

import pytest

from support import BUILD
from support.command import PATIENCE_S
from support.embedded import EXTENSION, refusal

CANARY = "YellowCanary"
ROWS = 3000
WARNING = "temporary files may get this database's content in plaintext"

FILL = f"""
create table t as
with recursive n(i) as (values (1) union all select i + 1 from n where i < {ROWS})
select replace(hex(zeroblob(80)), '00', '{CANARY}') || i as x from n
"""
COPY = "create temp table copy as select * from sealed.t;"
SORT = "select count(*) from (select x from sealed.t group by x);"

# Each overflows to a file, and prints the number of rows.
WORK = {
    "sort": SORT,
    "sort in threads": f".once /dev/null\npragma threads = 4;\n{SORT}",
    "transient index": "select count(distinct x) from sealed.t;",
    "temporary table": f"{COPY} select count(*) from copy;",
    "journals": f"""{COPY} begin; update copy set x = x || 'a'; savepoint s; delete from copy;
        rollback to s; rollback; select count(*) from copy where x not like '%a';""",
    "vacuum": "vacuum sealed; select count(*) from sealed.t;",
    "after detach": f"{COPY} detach sealed; select count(distinct x) from copy;",
}


@pytest.fixture(params=["system", "current"])
def sqlite3_program(request):
    current = BUILD / "conda-sqlite/bin/sqlite3"
    if request.param == "current" and not current.exists():
        pytest.skip("conda-forge's sqlite is not installed")
    return current if request.param == "current" else shutil.which("sqlite3")


@pytest.fixture
def shell(sqlite3_program, tmp_path):
    """Runs a script. Gives the result, and the lines of a trace that write to a nameless file."""

    def run(main, script):
        trace = tmp_path / "trace"
        tracing = ["strace", "-f", "--seccomp-bpf", "-y", "-s8192", "-etrace=write,pwrite64"]
        result = subprocess.run(
            [*tracing, "-o", trace, sqlite3_program, "-init", "/dev/null", main],
            input=f".log stderr\n.load '{EXTENSION}'\n{script}\n",
            capture_output=True,
            text=True,
            cwd=tmp_path,
            timeout=PATIENCE_S,
            check=False,
        )
        return result, [line for line in trace.read_text().splitlines() if "(deleted)" in line]

    return run


@pytest.fixture
def filled(embedded):
    embedded.sql(FILL)
    return embedded


def attach(embedded, **changes):
    return f"attach '{embedded.uri(**changes)}' as sealed;\n"


def leaks(writes):
    return sum(CANARY in line for line in writes)


@pytest.mark.parametrize("work", WORK.values(), ids=WORK)
def test_nothing_is_written_in_plaintext(shell, filled, work):
    script = f"pragma temp_store = file; {attach(filled, strict_temp=1)}{work}"
    result, writes = shell("plain.db", script)
    assert (result.returncode, result.stdout) == (0, f"{ROWS}\n"), result.stderr
    assert writes
    assert leaks(writes) == 0
    assert WARNING not in result.stderr


@pytest.mark.every_mode("linear")
@pytest.mark.parametrize("main", [":memory:", "file:plain.db?vfs=unix-dotfile"])
def test_other_main_databases_and_modes(shell, filled, main):
    result, writes = shell(main, attach(filled) + SORT)
    assert (result.returncode, result.stdout) == (0, f"{ROWS}\n"), result.stderr
    assert bool(writes) != filled.mode.oblivious
    assert leaks(writes) == 0


def test_the_programs_temporary_directory_is_kept(shell, filled, tmp_path):
    chosen = tmp_path / "chosen"
    chosen.mkdir()
    script = f"pragma temp_store_directory = '{chosen}'; {attach(filled)}{SORT}"
    _, writes = shell("plain.db", script)
    assert writes
    assert all(f"{chosen}/sealite-spill" in line for line in writes)


def test_other_connections_are_left_alone_while_only_main_databases_are_sealed(shell, filled):
    script = f""".open '{filled.uri(strict_temp=1)}'
create temp table early(x);
vacuum into 'file:plain.db?vfs=unix';
.open plain.db
select count(distinct x) from t;"""
    result, writes = shell(":memory:", script)
    assert (result.returncode, result.stdout) == (0, f"{ROWS}\n"), result.stderr
    assert leaks(writes) > 0


DOUBTS = {
    "temporary database": (
        "plain.db",
        "create temp table early as select zeroblob(5000000);",
        "its temporary database was opened before the ATTACH",
    ),
    "another VFS": ("file:/main?vfs=memdb", "", "the main database's VFS is memdb"),
}


@pytest.mark.parametrize(("main", "before", "cause"), DOUBTS.values(), ids=DOUBTS)
def test_what_cannot_be_prevented_is_logged_once_or_refused(shell, filled, main, before, cause):
    result, _ = shell(main, before + attach(filled) + WORK["temporary table"])
    assert (result.returncode, result.stdout) == (0, f"{ROWS}\n"), result.stderr
    assert result.stderr.count(WARNING) == 1
    assert cause in result.stderr

    result, writes = shell(main, before + attach(filled, strict_temp=1) + WORK["temporary table"])
    assert (result.returncode, result.stdout) == (1, "")
    assert "strict_temp=1 refuses" in result.stderr
    assert cause in result.stderr
    assert leaks(writes) == 0


def test_earlier_temporary_tables_are_kept_and_later_sorts_are_sealed(shell, filled):
    script = f"create temp table early as select 7; {attach(filled)}{SORT}"
    result, writes = shell("plain.db", script + "select * from early;")
    assert (result.returncode, result.stdout) == (0, f"{ROWS}\n7\n"), result.stderr
    assert writes
    assert leaks(writes) == 0


@pytest.mark.parametrize("value", ["maybe", "256", ""])
def test_a_mistake_in_the_option(embedded, value):
    assert "strict_temp must be 1 or 0" in refusal(embedded, strict_temp=value).message
