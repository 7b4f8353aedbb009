"""An attached sealed database puts no plaintext into temporary files without saying so."""

import shutil
import subprocess

import pytest

from support import BUILD
from support.command import PATIENCE_S
from support.embedded import EXTENSION, refusal

CANARY = "YellowCanary"
ROWS = 3000
WARNING = "temporary files may get this one's content in plaintext"
SEALED_MAIN = ".open file::memory:?vfs=sealite\n"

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
def test_under_a_sealed_main_nothing_is_written_in_plaintext(shell, filled, work):
    script = f"{SEALED_MAIN}pragma temp_store = file; {attach(filled, strict_temp=1)}{work}"
    result, writes = shell(":memory:", script)
    assert (result.returncode, result.stdout) == (0, f"{ROWS}\n"), result.stderr
    assert writes
    assert leaks(writes) == 0
    assert WARNING not in result.stderr


PLAIN_MAINS = ["plain.db", ":memory:", "file:plain.db?vfs=unix-dotfile"]


@pytest.mark.parametrize("main", PLAIN_MAINS)
def test_under_a_plain_main_the_exposure_is_logged_once(shell, filled, main):
    result, writes = shell(main, attach(filled) + SORT + SORT)
    assert (result.returncode, result.stdout) == (0, f"{ROWS}\n" * 2), result.stderr
    assert result.stderr.count(WARNING) == 1
    assert leaks(writes) > 0


@pytest.mark.parametrize("main", PLAIN_MAINS)
def test_the_option_refuses_a_plain_main(shell, filled, main):
    result, writes = shell(main, attach(filled, strict_temp=1) + SORT)
    assert (result.returncode, result.stdout) == (1, "")
    assert "strict_temp=1 refuses" in result.stderr
    assert leaks(writes) == 0


def test_the_option_accepts_the_database_as_the_main_one(shell, filled):
    script = f".open '{filled.uri(strict_temp=1)}'\nselect count(distinct x) from t;"
    result, writes = shell(":memory:", script)
    assert (result.returncode, result.stdout) == (0, f"{ROWS}\n"), result.stderr
    assert WARNING not in result.stderr
    assert leaks(writes) == 0


@pytest.mark.parametrize("value", ["maybe", "256", ""])
def test_a_mistake_in_the_option(embedded, value):
    assert "strict_temp must be 1 or 0" in refusal(embedded, strict_temp=value).message
