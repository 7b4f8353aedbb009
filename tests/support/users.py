"""Users of an instance, added without starting a process for each."""

import contextlib
from dataclasses import replace

import psycopg

from sealite._libpq import pinned
from sealite.admin import Admin, compile_rights
from sealite.keys import create_identity, key_sha256

_LIBPQ_KEYWORDS = {"PGDATABASE": "dbname"}


def add_user(instance, name, role, *grants):
    """Adds or replaces the user, and returns their profile."""
    owner = instance.load_profile()
    identity = create_identity(instance.directory, name, with_recovery_key=False)
    with Admin(owner) as admin:
        admin.set_user(name, key_sha256(identity), compile_rights(owner, role, grants))
    return replace(owner, identity=identity, position_file=None)


def define(instance, *definitions):
    with Admin(instance.profile) as admin:
        for definition in definitions:
            admin.define_procedure(definition)


@contextlib.contextmanager
def postgres_connection(profile, **options):
    with pinned(profile) as pin:
        settings = {
            _LIBPQ_KEYWORDS.get(name, name.removeprefix("PG").lower()): value
            for name, value in pin.environment.items()
            if name.startswith("PG")
        }
        with contextlib.closing(psycopg.connect(**settings | options)) as connection:
            yield connection
