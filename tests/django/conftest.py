"""Django always runs in a child: importing it registers adapters with `sqlite3` for everybody."""

import pytest

from support.django_project import Project

collect_ignore = ["cases", "runner", "suites"]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
