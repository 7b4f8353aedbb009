import pytest

from support.deployment import Deployment
from support.limited import Limited


@pytest.fixture
def limited(tmp_path):
    """Not yet started."""
    with Limited(tmp_path / "instance") as instance:
        yield instance


@pytest.fixture
def deployment(tmp_path):
    with Deployment(tmp_path / "deployment") as made:
        yield made
