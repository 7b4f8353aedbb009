"""CPython's own tests of the sqlite3 module. Each failure must be one that the docs explain."""

import contextlib
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import CHECKOUT
from support.instance import Instance

DIFFERENCES = (CHECKOUT / "docs/reference/differences.md").read_text().partition("## Python")[2]
# The first cell of each row in that section, and the names in its table of what is refused.
SUBJECTS = re.findall(r"^\| (.*?) \|", DIFFERENCES, re.MULTILINE)
REFUSED = re.findall(r"`(.*?)`", " ".join(SUBJECTS[SUBJECTS.index("Refused") :]))
REFUSAL = re.compile(
    r"NotSupportedError: (?:the target of a )?(\S+?)(?:\(\))? "
    r"(cannot work on a remote database|must be a local sqlite3 connection)"
)

# The other tests that fail, under the subject that explains them, with what each must fail with.
EXPLAINED = {
    "The first argument of `connect`": {
        "ConnectionTests.test_connection_bad_reinit": "^ConfigurationError",
        "ConnectionTests.test_failed_open": "^ConfigurationError",
        "ModuleTests.test_error_code_on_exception": "the profile .* is a directory",
        "MultiprocessTests.test_ctx_mgr_rollback_if_commit_failed": "1 != 0",  # It opens the file.
        "OpenTests.test_database_keyword": "argument: 'profile'",
        "OpenTests.test_open_with_path_like_object": "False is not true",
        "OpenTests.test_open_with_undecodable_path": "^ConfigurationError",
    },
    "Functions": {
        "FunctionTests.test_func_deterministic": "while creating partial index",
        "RegressionTests.test_table_lock_cursor_non_readonly_select": "cannot use the connection",
    },
    "A buffer that is not contiguous": {
        "FunctionTests.test_non_contiguous_blob": "not raised",
        "FunctionTests.test_return_non_contiguous_blob": "not raised",
    },
    "`threadsafety`": {"ModuleTests.test_thread_safety": "threadsafety is 2"},
}


def is_explained(test, problem):
    if refusal := REFUSAL.match(problem):
        return refusal[1] in REFUSED
    return any(re.search(tests[test], problem) for tests in EXPLAINED.values() if test in tests)


@pytest.fixture(scope="module")
def problems(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cpython")
    runner, report = Path(__file__).with_name("cpython_suite.py"), directory / "report.json"
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(Instance(directory / name).start()) for name in "abc"]
        profiles = [server.profile for server in servers]
        subprocess.run([sys.executable, "-P", runner, report, *profiles], cwd=directory, check=True)
    return json.loads(report.read_text())


def test_no_failure_is_unexplained(problems):
    passed = [test for test, found in problems.items() if not found]
    print(f"{len(passed)} of {len(problems)} tests pass")
    assert len(passed) > 280, "the suite's set-up is broken"
    unexplained = {
        test: problem
        for test, found in problems.items()
        for problem in found
        if not is_explained(test, problem)
    }
    assert unexplained == {}


def test_each_explanation_is_in_the_docs_and_is_needed(problems):
    assert set(EXPLAINED) <= set(SUBJECTS)
    assert [
        test for tests in EXPLAINED.values() for test in tests if problems.get(test) == []
    ] == []
