"""The examples in docs/guide/asyncio.md and sqlalchemy.md, on an instance in demo/."""

from support import CHECKOUT
from support.manual import BLOCK


def test_the_examples_run(make_instance, tmp_path, monkeypatch, capsys):
    make_instance(directory=tmp_path / "demo").start()
    monkeypatch.chdir(tmp_path)
    for page in ("asyncio.md", "sqlalchemy.md"):
        for _, example in BLOCK.findall((CHECKOUT / "docs/guide" / page).read_text()):
            exec(example, {})
    assert capsys.readouterr().out.split() == ["('sealed',)", "sum(n)", "0", "6", "42"]
