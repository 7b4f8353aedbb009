"""The examples in docs/guide/python.md, on an instance in demo/."""

import re

from support import CHECKOUT


def test_the_examples_run(make_instance, tmp_path, monkeypatch, capsys):
    make_instance(directory=tmp_path / "demo").start()
    monkeypatch.chdir(tmp_path)
    names = {}
    page = (CHECKOUT / "docs/guide/python.md").read_text()
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert capsys.readouterr().out.split() == ["[('sealed',)]", "[(1,)]"]
    assert names["copy"].execute("select * from notes").fetchall() == [("sealed",)]
