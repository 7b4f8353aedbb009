"""The commands in docs/guide/etcd.md work as they are printed, on other ports."""

import re

from support import CHECKOUT
from support.manual import run_script, script_of


def test_the_guide_leads_to_a_database_on_three_members(tmp_path):
    script = script_of(CHECKOUT / "docs/guide/etcd.md") + "etcdctl member list\n"
    output = run_script(script, tmp_path)
    assert "anchored in etcd" in output.splitlines()
    assert re.search(r"^/sealite/[0-9a-f]{32}$", output, re.MULTILINE)
    assert output.count(", started, member") == 3
