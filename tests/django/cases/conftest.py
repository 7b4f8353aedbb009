"""One instance with the shop's tables, as `default`, and Django's own back end, as `plain`."""

import django
import pytest
from django.conf import settings
from django.core.management import call_command
from django.db import connection

from support.instance import Instance

settings.configure(
    DATABASES={
        "default": {"ENGINE": "sealite.django"},
        "plain": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"},
    },
    INSTALLED_APPS=["shop"],
    DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
    TIME_ZONE="UTC",
)
django.setup()


@pytest.fixture(scope="session")
def instance(tmp_path_factory):
    with Instance(tmp_path_factory.mktemp("shop") / "instance").start() as started:
        connection.settings_dict["NAME"] = started.profile
        for alias in settings.DATABASES:
            call_command("migrate", database=alias, run_syncdb=True, skip_checks=False, verbosity=0)
        yield started
        connection.close()


@pytest.fixture(autouse=True)
def configure(instance, tmp_path):
    """Changes the settings of `default` for one test. `profile` is a `sealite.Profile`."""
    original = dict(connection.settings_dict)

    def change(profile=None, **changes):
        connection.close()
        if profile:
            profile.save(tmp_path / "profile.toml")
            changes["NAME"] = tmp_path / "profile.toml"
        connection.settings_dict.update(changes)

    yield change
    if connection.settings_dict != original:
        change(**original)
    for alias in settings.DATABASES:
        call_command("flush", database=alias, interactive=False)
