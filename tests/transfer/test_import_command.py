import contextlib
import os
import pty
import re
import signal
import subprocess
import sys
import termios

import pytest

import sealite
from sealite.transfer import CsvOptions, import_file
from support import CHECKOUT, SEALITE
from support.command import PATIENCE_S, environment, run_sealite
from support.transfer import make_database, opened

ROW = "x" * 4000
# Ends itself once `share` of the file is read, and otherwise prints how much its memory grew.
IMPORTER = """
import os, re, sys
from sealite.transfer import import_file

def peak_kib():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

def watch(done, total):
    if done > total * float(share):
        os.kill(os.getpid(), 9)

profile, path, share = sys.argv[1:]
start = peak_kib()
import_file(profile, path, on_progress=watch)
print(peak_kib() - start)
"""


def write_large(path, rows):
    if path.suffix == ".csv":
        path.write_text("v\n" + f"{ROW}\n" * rows)
    elif path.suffix == ".sql":
        inserts = f"insert into t values ('{ROW}');\n" * 100
        path.write_text("create table t(v);\n" + f"begin;\n{inserts}commit;\n" * (rows // 100))
    else:
        make_database(
            path,
            f"create table t as with recursive n(i) as (select 1 union all select i + 1 from n "
            f"where i < {rows}) select '{ROW}' as v from n",
        )


@pytest.mark.parametrize("name", ["t.csv", "t.sql", "t.db"])
def test_killed_half_way_it_leaves_nothing_and_whole_it_needs_little_memory(server, tmp_path, name):
    def run(share):
        command = [sys.executable, "-c", IMPORTER, server.profile, tmp_path / name, share]
        return subprocess.run(command, capture_output=True, timeout=PATIENCE_S, check=False)

    write_large(tmp_path / name, 6000)
    assert run("0.5").returncode == -signal.SIGKILL
    assert server.sql("select * from sqlite_schema") == []
    assert int(run("1").stdout) * 1024 < (tmp_path / name).stat().st_size / 2
    assert server.sql("select count(*) from t where v = ?", (ROW,)) == [(6000,)]


def test_options_and_output(server, tmp_path):
    path = tmp_path / "March orders.csv"
    path.write_bytes("Title\nname\tprice\nZoë\t2,5\n\n".encode("cp1252"))
    options = ["--skip", "1", "--delimiter", "tab", "--decimal", ",", "--encoding", "cp1252"]
    done = run_sealite("import", "--profile", server.profile, path, *options)
    assert (done.returncode, done.stdout) == (0, "columns: name TEXT, price REAL\nimported 1 row\n")
    assert done.stderr == f"note: {path}: skipped 1 blank row\n"

    options = ["--table", "March orders", "--no-header"]
    piped = run_sealite("import", "--profile", server.profile, "-", *options, input="a,1\nb,2\n")
    assert (piped.returncode, piped.stdout) == (0, "imported 2 rows\n")
    assert server.sql('select * from "March orders"') == [("Zoë", 2.5), ("a", 1), ("b", 2)]


def test_a_sqlite_file_through_a_pipe(server, tmp_path):
    content = make_database(tmp_path / "a.db", "create table t as select 7").read_bytes()
    assert run_sealite("import", "--profile", server.profile, "-", input=content).returncode == 0
    assert server.sql("select * from t") == [(7,)]


@pytest.mark.parametrize(
    ("name", "options", "complaint"),
    [
        ("a.txt", {}, "pass --format sql or --format csv"),
        ("a.db", {}, "a.db is not a plain SQLite file"),
        ("a.sql", {"csv": CsvOptions(table="t")}, "are for CSV"),
        ("a.sql", {"encoding": "ansi1"}, "ansi1 is not an encoding"),
    ],
)
def test_options_that_do_not_fit_the_file(server, tmp_path, name, options, complaint):
    (tmp_path / name).write_text("a,b\n")
    with pytest.raises(sealite.Error, match=complaint):
        import_file(server.profile, tmp_path / name, **options)


def test_wrong_usage(server, tmp_path):
    command = ["import", "--profile", server.profile, tmp_path / "absent.csv"]
    absent, wrong = run_sealite(*command), run_sealite(*command, "--delimiter", "ab")
    assert (absent.returncode, wrong.returncode) == (1, 2)
    assert "absent.csv: No such file" in absent.stderr
    assert "the delimiter cannot be 'ab'" in wrong.stderr


def test_a_terminal_gets_a_progress_bar(server, tmp_path):
    (tmp_path / "t.csv").write_text("a\n1\n")
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    command = [SEALITE, "import", "--profile", server.profile, tmp_path / "t.csv"]
    subprocess.run(command, stderr=theirs, timeout=PATIENCE_S, check=True)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while data := terminal.read(4096):
            shown += data
    assert b"importing" in shown


def test_the_benchmark_runs():
    command = [sys.executable, CHECKOUT / "benchmarks/import_csv.py", "--rows=500", "--runs=1"]
    done = subprocess.run(command, capture_output=True, timeout=PATIENCE_S, check=True)
    assert b"ratio" in done.stdout


def test_the_manual_s_examples(server, tmp_path):
    (tmp_path / "demo").mkdir()
    server.load_profile().save(tmp_path / "demo/profile.toml")
    make_database(tmp_path / "shop.db", "create table shop as select 1")
    (tmp_path / "backup.sql").write_text("create table backup as select 2;")
    (tmp_path / "March orders.csv").write_text("v\n3\n")
    manual = (CHECKOUT / "docs/guide/import-export.md").read_text()
    path = environment({"PATH": f"{SEALITE.parent}:{os.environ['PATH']}"})
    for language, program in ("sh", ["sh", "-e"]), ("python", [sys.executable]):
        [code] = re.findall(rf"```{language}\n(.*?)```", manual, re.DOTALL)
        subprocess.run([*program, "-c", code], cwd=tmp_path, env=path, check=True)
    with opened(tmp_path / "copy.db") as db:
        assert db.execute("select * from shop, backup, orders").fetchall() == [(1, 2, 3)] * 2
