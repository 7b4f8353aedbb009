"""docs/guide/first-application.md works as it is printed, on another port."""

import contextlib
import re
import shlex

import pytest

import sealite
from support import CHECKOUT
from support.manual import BLOCK, run_script

TEXT = (CHECKOUT / "docs/guide/first-application.md").read_text()
FILES = dict(re.findall(r"Save this as `(.*?)`.*?```python\n(.*?)```", TEXT, re.DOTALL))
COMMANDS = "".join(code for language, code in BLOCK.findall(TEXT) if language == "sh")


def test_the_page_leads_from_make_run_to_a_backup(tmp_path):
    assert len(FILES) == TEXT.count("```python")
    for name, code in FILES.items():
        (tmp_path / name).write_text(code)
    (tmp_path / ".venv").symlink_to(CHECKOUT / ".venv")
    make = f'make() {{ command make -C {shlex.quote(str(CHECKOUT))} DEMO="$PWD/demo" "$@"; }}\n'

    output = run_script(make + COMMANDS, tmp_path)

    for text in (
        "tea|20\nhoney|1\nsold 20\n",
        "tea|0\nhoney|1\n",
        "not for the till\n",
        "sale 21\nsold out\nowner|20\ntill|1\n",
        "ok: demo/monday.backup",
        "procedure define",
    ):
        assert text in output


def test_the_program_runs_again_after_a_conflict_and_after_nothing_else(make_instance, tmp_path):
    make_instance(directory=tmp_path / "demo").start()
    shop = {"__name__": "shop"}
    exec(FILES["shop.py"], shop)
    seen = []

    def sell_while_another_does(db):
        seen.extend(db.execute("select stock from items where name = 'tea'").fetchone())
        if len(seen) == 1:
            other.transact(shop["sell_tea"])
        return shop["sell_tea"](db)

    def mistake(db):
        seen.append("mistake")
        db.execute("update items set stock = no_such_column")

    with (
        contextlib.closing(sealite.connect(tmp_path / "demo/profile.toml")) as db,
        contextlib.closing(sealite.connect(tmp_path / "demo/profile.toml")) as other,
    ):
        db.executescript(re.search(r"make run <<'SQL'\n(.*?)^SQL", TEXT, re.DOTALL | re.M)[1])
        assert db.transact(sell_while_another_does)
        with pytest.raises(sealite.OperationalError, match="no_such_column"):
            db.transact(mistake)
        assert seen == [20, 19, "mistake"]
        assert db.execute("select stock from items where name = 'tea'").fetchall() == [(18,)]
