import itertools

import pytest

from sealite.transfer import export_file
from support.transfer import contents, empty


@pytest.fixture
def server(shared_instance):
    """The module's instance, with an empty database."""
    empty(shared_instance)
    return shared_instance


@pytest.fixture
def served(server, tmp_path_factory):
    """Gives all that the server holds at that moment, as `contents` does for a file."""
    directory = tmp_path_factory.mktemp("exports")
    names = itertools.count()

    def read():
        path = directory / f"{next(names)}.db"
        export_file(server.profile, path)
        return contents(path)

    return read
