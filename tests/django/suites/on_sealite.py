"""The same settings, on Sealite."""

from on_sqlite import *  # noqa: F403

DATABASES = {alias: {"ENGINE": "sealite.django"} for alias in ("default", "other")}
