"""Shows that the hostile owner of tests/keyed can win, on a server that lacks one defence."""

from typing import NamedTuple

import pytest

from defences.weakening import build_without
from keyed.hostility import ATTACKS, MOMENTS, leaks
from keyed.stage import Stage


class Defence(NamedTuple):
    source: str
    text: str
    replacement: str
    attack: str


DEFENCES = {
    "comparison with the pin": Defence(
        "server/columns/table.c",
        "memcmp(found, digest, sizeof found) == 0",
        "true",
        "reordered with its constraints",
    ),
    "refusal of a table that is not as pinned": Defence(
        "server/keyed/objections.c",
        "if (pin->stored.count == 0)\n",
        "if (pin->stored.count == 0)\n        return NULL;\n    if (false)\n",
        "view in the table's place",
    ),
    "refusal to store what was unsealed": Defence(
        "server/keyed/shadow.c",
        "!would_store_plaintext(&keyring->access->screened)",
        "true",
        "stored table of a temporary one's name",
    ),
    "converter's place in temp": Defence(
        "server/columns/own_sql.c",
        'strcmp(arguments[1], "temp") != 0 || strcmp(arguments[2], name) != 0',
        "false",
        "the converter's module, planted before",
    ),
    "guard of sqlite_stmt": Defence(
        "server/access/authorizer.c",
        "!may_list_statements(access, inner)",
        "false",
        "trigger on sqlite_stmt",
    ),
    "refusal of a CALL in a transaction": Defence(
        "server/session/guards.c",
        "if (session->keyring) /*",
        "if (false) /*",
        "procedure on a table that has gone",
    ),
}
QUICK = ["comparison with the pin"]


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if name in QUICK else pytest.mark.long) for name in DEFENCES],
)
def test_the_owner_finds_the_canary_without_the(name, make_instance, tmp_path):
    defence, server = DEFENCES[name], make_instance()
    server.env = {"SEALITE_SERVER": build_without(defence, "server", tmp_path)}
    with Stage(server.start().load_profile()) as stage:
        places, _ = leaks(server, stage, ATTACKS[defence.attack], MOMENTS[0])
    assert places == ["the export", "the owner's replies"]
