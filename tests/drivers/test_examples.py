"""The Go and Java examples carry on through a restart of the server under load."""

import pytest

from support.programs import go_program, java_program
from support.proxy import Proxy
from support.restart_under_load import check_restart_under_load

EXAMPLES = {
    "go": lambda: go_program("examples/go"),
    "java": lambda: java_program("examples/java", "Notes"),
}


@pytest.mark.parametrize("language", EXAMPLES)
def test_a_restart_under_load(native_instance, language):
    with Proxy(native_instance).start() as proxy:
        check_restart_under_load(native_instance, EXAMPLES[language](), env=proxy.environment)
