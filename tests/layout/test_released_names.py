"""A program that was written against a release finds every public name where it was."""

import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import sealite
from support import SEALITE

LISTING = Path(__file__).with_name("released_names.txt").read_text()
NAMES = dict(re.findall(r"(?m)^([\w.]+):(.*(?:\n .*)*)", LISTING))


@pytest.mark.parametrize("module", NAMES)
def test_a_module_has_its_names(module):
    imported = importlib.import_module(module)
    assert [name for name in NAMES[module].split() if not hasattr(imported, name)] == []


@pytest.mark.parametrize(
    "code",
    [
        "from sealite_host.counters.uri import parse_counter as p; p('tpm:swtpm').credentials",
        "import sealite_host.simulated.platform; sealite_host.simulated.platform.measure",
        "from sealite_host import development; development.serve",
        "import sealite_host.build as a, sealite_manifest.build as b; assert a.Build is b.Build",
    ],
)
def test_a_moved_name_can_be_a_programs_first_import(code):
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("command", [[SEALITE], [sys.executable, "-m", "sealite"]])
def test_both_ways_to_run_the_command(command):
    version = subprocess.check_output([*command, "--version"], text=True)
    assert version == f"sealite {sealite.__version__}\n"
