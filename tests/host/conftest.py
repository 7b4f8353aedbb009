import pytest

from support.deployment import Deployment


@pytest.fixture
def deployment(tmp_path):
    with Deployment(tmp_path) as made:
        yield made
