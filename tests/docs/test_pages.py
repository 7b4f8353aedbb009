"""Every command and example in the README and the docs runs as printed, on other ports."""

import re
from typing import NamedTuple

import pytest

from support import CHECKOUT
from support.manual import BLOCK, run_script, script_of

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]


class Page(NamedTuple):
    expected: tuple[str, ...] = ()
    """In the output."""
    demo: bool = True
    """Whether it presumes a development instance in demo/."""
    left_out: str = "$^"
    """Lines that cannot run in a test."""


RUNS = {
    # These tests are `make test`, and `make run` has one below.
    "README.md": Page(("ready on", "none damaged", "[(1,)]"), demo=False, left_out="^make "),
    "attestation.md": Page(('"mrenclave"',)),
    "clients.md": Page(("Inserting 10000 records",)),
    "embedded.md": Page(demo=False),
    "limits.md": Page(("ready on",), demo=False, left_out="^.venv/bin/pytest "),
    "monitoring.md": Page(('"state": "serving"',), demo=False, left_out="^curl "),
    "multi-party.md": Page(("waiting", "created", "alice|120"), demo=False),
    "oblivious.md": Page(("Ada\n1\n",), demo=False),
    "postgres.md": Page(("abalance", "COPY 10")),
    "shell.md": Page(),
    "tpm.md": Page(("ready on",), demo=False),
    "users.md": Page(("select:patients.name", "user revoke", "[(2,)]")),
}
ELSEWHERE = {
    "etcd.md": "docs/test_etcd_guide.py",
    "import-export.md": "transfer/test_import_command.py",
    "install.md": "packaging/test_installation.py",
    "operations.md": "docs/test_operations_guide.py",
    "python.md": "docs/test_python_page.py",
}


@pytest.mark.parametrize("name", RUNS)
def test_page(name, make_instance, tmp_path):
    page = RUNS[name]
    script = script_of(next(path for path in PAGES if path.name == name), page.left_out)
    for folder in ".venv", "build", "examples":
        (tmp_path / folder).symlink_to(CHECKOUT / folder)
    if page.demo:
        make_instance(directory=tmp_path / "demo").start()
    output = run_script(script, tmp_path, {"SEALITE_PROFILE": "demo/profile.toml"})
    for text in page.expected:
        assert text in output


def test_make_run(tmp_path):
    run = f'make -C "{CHECKOUT}" run DEMO="{tmp_path}/demo" 2>/dev/null'
    script = f"echo 'create table t as select 42;' | {run}\necho 'select * from t;' | {run}"
    assert run_script(script, tmp_path, {"MAKEFLAGS": "--no-print-directory"}) == "42\n"


def test_no_page_is_forgotten():
    with_examples = {page.name for page in PAGES if BLOCK.search(page.read_text())}
    assert with_examples == RUNS.keys() | ELSEWHERE.keys()
    assert all((CHECKOUT / "tests" / test).is_file() for test in ELSEWHERE.values())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
