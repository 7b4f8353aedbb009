"""One server for each module here, built with ASan and UBSan."""

import contextlib

import pytest

import sealite
from support import BUILD
from support.instance import Instance


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    instance = Instance(tmp_path_factory.mktemp("server") / "instance")
    instance.env = {"SEALITE_SERVER": BUILD / "asan" / "sealite-server"}
    with instance.start():
        yield instance
        assert instance.running, instance.log


@pytest.fixture
def connect():
    """Opens a connection in autocommit for a profile."""
    with contextlib.ExitStack() as stack:
        yield lambda profile, **options: stack.enter_context(
            contextlib.closing(
                sealite.connect(profile, isolation_level=None, check_same_thread=False, **options)
            )
        )
