"""`manage.py dbshell`."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from django.db.backends.base.client import BaseDatabaseClient

# The `sealite` command of this installation, which need not be on PATH. With -P, the modules of
# the project in the current directory cannot stand in for Python's.
SEALITE = (sys.executable, "-P", "-m", "sealite")


class DatabaseClient(BaseDatabaseClient):
    executable_name = "sealite"

    @classmethod
    def settings_to_cmd_args_env(
        cls, settings_dict: Mapping[str, Any], parameters: Sequence[str]
    ) -> tuple[list[str], None]:
        return [*SEALITE, "shell", f"--profile={settings_dict['NAME']}", *parameters], None
