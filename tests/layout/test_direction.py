"""Imports and includes point one way. The rules are in support/layout.py."""

import os
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path

import pytest

from support import CHECKOUT
from support.layout import MAY_USE, violations

SERVER = "listener admin session instance engine access catalog dialect sql wire limits"


@pytest.fixture(scope="module")
def sources():
    """Every file that .gitignore lets through, whether or not this copy has git's own files."""
    ignored = [".git", *(CHECKOUT / ".gitignore").read_text().split()]
    found = {}
    for folder, folders, files in os.walk(CHECKOUT):
        here = Path(folder).relative_to(CHECKOUT)
        folders[:] = [
            name
            for name in folders
            if not any(
                fnmatch(form, pattern.rstrip("/"))
                for pattern in ignored
                for form in (name, f"/{here / name}")
            )
        ]
        for name in files:
            is_code = name.endswith((".py", ".c", ".h"))
            found[str(here / name)] = Path(folder, name).read_text() if is_code else ""
    return found


def complaints(sources, path, text):
    return "\n".join(violations(sources | {path: text}, path))


def test_the_checkout_keeps_the_rules(sources):
    assert [f"{path} {what}" for path in sources for what in violations(sources, path)] == []


def test_every_part_has_files(sources):
    assert [part for part in MAY_USE if not any(path.startswith(part) for path in sources)] == []


@pytest.mark.parametrize(
    "order",
    [
        ["server/main.c", *(f"server/{name}/new.h" for name in SERVER.split()), "common/new.h"],
        [f"sqlite-vfs/{name}/new.h" for name in ("extension", "vfs", "oram", "store")],
        ["server/limits/new.h", "sqlite-vfs/store/new.h", "counters/new.h", "common/new.h"],
        ["server/limits/new.h", "attestation/new.h", "common/new.h"],
        ["client/shell/new.h", "common/new.h"],
    ],
)
def test_an_include_passes_downwards_and_fails_upwards(sources, order):
    sources = sources | dict.fromkeys(order, "")
    for index, upper in enumerate(order):
        for lower in order[index + 1 :]:
            assert complaints(sources, upper, f'#include "{lower}"') == ""
            assert complaints(sources, lower, f'#include "{upper}"') == f"may not use {upper}"


@pytest.mark.parametrize(
    ("path", "text", "complaint"),
    [
        ("attestation/new.c", '#include "counters/counter.h"', "may not use counters/"),
        ("sqlite-vfs/store/new.c", '#include "attestation/charter.h"', "may not use attestation/"),
        ("client/shell/new.c", '#include "counters/counter.h"', "may not use counters/"),
        ("server/wire/new.c", '#include "client/shell/real.h"', "may not use client/"),
        ("common/new.c", '# include "../counters/counter.h" /* why */', "may not use counters/"),
        ("common/new.c", "#include <counters/counter.h>", "may not use counters/"),
        ("common/new.c", "#include HEADER", "not a file of the checkout"),
        ("sqlite-vfs/store/new.c", "#include <sqlite3.h>", "SQLite's"),
        ("sqlite-vfs/oram/new.h", "#include <sqlite3ext.h>", "SQLite's"),
        ("attestation/new.c", '#include "sqlite3.h"', "not a file of the checkout"),
        ("server/sql/new.c", 'puts("/*"); free (p); /* */', "uses free()"),
        ("counters/etcd/new.c", "p = realloc(p, 2);", "uses realloc()"),
        ("common/new.c", "sqlite3_result_text(c, p, -1, free);", "uses free()"),
        ("server/sql/new.c", "TEMP_FAILURE_RETRY(sem_wait(&s));", "while (sem_wait("),
        ("server/new/new.c", "", "no known part"),
        ("server/new.c", "", "no known part"),
        ("sqlite-vfs/new/new.c", "", "no known part"),
        ("host/sealite_new/__init__.py", "", "no known part"),
        ("new/notes.txt", "", "no known part"),
        ("client/sealite/new.py", "import sealite_launcher.launch", "may not use host/"),
        ("client/sealite/new.py", "def f():\n from sealite_manifest import build", "use manifest/"),
        ("client/sealite/new.py", "from sealite_command import main", "may not use command/"),
        ("client/sealite/admin/new.py", "from .. import __main__", "use client/sealite/__main__"),
        ("client/sealite/new.py", "import importlib\nimportlib.import_module(x)", "computed"),
        ("client/sealite/new.py", "__import__('sealite_launcher')", "computed"),
        ("client/sealite/new.py", "from support import CHECKOUT", "may not use tests/"),
        ("client/sealite/__main__.py", "import sealite_launcher", "may not use host/"),
        ("manifest/sealite_manifest/new.py", "import sealite_launcher", "may not use host/"),
        ("manifest/sealite_manifest/build.py", "from . import gramine", "gramine.py"),
        ("host/sealite_launcher/new.py", "from sealite_manifest import builder", "builder.py"),
        ("host/sealite_launcher/new.py", "import sealite_manifest.counter_setup.uri", "uri.py"),
        ("host/sealite_launcher/new.py", "from sealite.keys import load_recovery_key", "keys.py"),
        ("host/sealite_launcher/new.py", "from sealite import Profile", "may not use client/"),
        ("host/sealite_launcher/new.py", "import sealite_host.build", "not a file"),
        ("command/sealite_command/new.py", "import sealite_host", "use command/sealite_host/"),
    ],
)
def test_a_violation_is_found(sources, path, text, complaint):
    assert complaint in complaints(sources, path, text)


def test_comments_literals_and_members_are_no_violations(sources):
    text = """/* free(p)\n#include <sqlite3.h> */ // realloc(p)
        struct { void (*free)(void *); } h = {.free = sl_free}; p->free('"', "free(p)");"""
    assert complaints(sources, "common/new.c", text) == ""


def test_a_clients_command_loads_nothing_of_the_host_or_the_builder():
    code = "import sys, sealite_command; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name for name in loaded if "sealite" in name and not name.startswith("_")} == {
        "sealite",
        "sealite_command",
    }
