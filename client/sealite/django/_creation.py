"""Test databases. Each is an instance of its own, and the configured profile is never read."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from django.db.backends.base.creation import BaseDatabaseCreation

from sealite.django._instance import Instance
from sealite.transfer import export_file, import_file

_KEPT = ".sealite-test"


class DatabaseCreation(BaseDatabaseCreation):
    def __init__(self, connection: Any) -> None:
        super().__init__(connection)
        # The clones for --parallel go by their suffix, and the original by None.
        self._instances: dict[str | None, Instance] = {}

    def create_test_db(
        self,
        verbosity: int = 1,
        autoclobber: bool = False,
        serialize: bool = True,
        keepdb: bool = False,
    ) -> Any:
        # The name is no path, so that no setting can make this remove a real instance.
        directory = Path(_KEPT, f"instance-{quote(self._test_name, safe='')}").absolute()
        if keepdb:
            directory.parent.mkdir(exist_ok=True)
            (directory.parent / ".gitignore").write_text("*\n")
        else:
            shutil.rmtree(directory, ignore_errors=True)  # A later --keepdb starts afresh.
            directory = Path(tempfile.mkdtemp(prefix="sealite-test-"))
        self._instances[None] = Instance(directory, self._dev_options, keep=keepdb)
        return super().create_test_db(verbosity, autoclobber, serialize, keepdb)

    def destroy_test_db(
        self,
        old_database_name: str | None = None,
        verbosity: int = 1,
        keepdb: bool = False,
        suffix: str | None = None,
    ) -> None:
        super().destroy_test_db(old_database_name, verbosity, keepdb, suffix)
        self._instances.pop(suffix).stop()

    def get_test_db_clone_settings(self, suffix: str) -> dict[str, Any]:
        original = Path(self.connection.settings_dict["NAME"])
        clone = original.parent / f"clone-{suffix}" / original.name
        return {**self.connection.settings_dict, "NAME": str(clone)}

    def set_as_test_mirror(self, primary_settings_dict: Mapping[str, Any]) -> None:
        self.connection.close()
        super().set_as_test_mirror(primary_settings_dict)
        # TestCase opens a transaction on each alias, and only one can have the writer's turn.
        settings = self.connection.settings_dict
        settings["OPTIONS"] = {**settings["OPTIONS"], "transaction_mode": "DEFERRED"}

    def test_db_signature(self) -> tuple[object, ...]:
        """Aliases with one profile have one database in tests too."""
        settings = self.connection.settings_dict
        profile = str(settings["NAME"] or self.connection.alias)
        return settings["ENGINE"], profile, settings["TEST"]["NAME"]

    @property
    def _test_name(self) -> str:
        return str(self.connection.settings_dict["TEST"]["NAME"] or self.connection.alias)

    @property
    def _dev_options(self) -> list[str]:
        return list(self.connection.settings_dict["TEST"].get("DEV_OPTIONS", ()))

    def _get_test_db_name(self) -> str:
        return str(self._instances[None].profile)

    def _create_test_db(self, verbosity: int, autoclobber: bool, keepdb: bool = False) -> str:
        return self._get_test_db_name()

    def _clone_test_db(self, suffix: str, verbosity: int, keepdb: bool = False) -> None:
        """Clones are never kept, so that they have every migration that the original has."""
        directory = Path(self.get_test_db_clone_settings(suffix)["NAME"]).parent
        shutil.rmtree(directory, ignore_errors=True)
        clone = self._instances[suffix] = Instance(directory, self._dev_options)
        if self.connection.introspection.table_names():
            export_file(self._instances[None].profile, directory / "original.db")
            import_file(clone.profile, directory / "original.db")
        self.connection.close()

    def _destroy_test_db(self, test_database_name: str, verbosity: int) -> None:
        """An instance that is not kept is removed as it stops."""
