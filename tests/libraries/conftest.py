import pytest

from support import BUILD
from support.deployment import Deployment


@pytest.fixture(scope="session")
def current_server():
    """On SQLite 3.53, and on an mbedTLS 3.6 that has no locks and is watched: see rules.mk."""
    server = BUILD / "current/sealite-server"
    if not server.is_file():
        pytest.skip("scripts/install-current-libraries needs micromamba")
    return server


@pytest.fixture
def deployment(tmp_path):
    with Deployment(tmp_path / "deployment") as made:
        yield made
