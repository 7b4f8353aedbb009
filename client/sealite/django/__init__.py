"""The back end for Django: `{"ENGINE": "sealite.django", "NAME": "demo/profile.toml"}`.

It is Django's own SQLite back end with another driver. Its `vendor` stays `sqlite`, so that
whatever Django and its add-ons do for SQLite applies.
"""

import django
from django.core.exceptions import ImproperlyConfigured

# The SQLite back end is no stable interface, and this one repeats some of its answers in SQL.
if django.VERSION[:2] != (5, 2):
    raise ImproperlyConfigured(
        f"sealite.django supports Django 5.2, and this is Django {django.__version__}; "
        "install it with `pip install 'django>=5.2,<5.3'`"
    )
