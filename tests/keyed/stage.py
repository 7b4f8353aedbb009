"""An owner's lasting sessions on a server, and the key holders' sessions that a test opens."""

import contextlib

import sealite
from sealite.admin import Admin
from support.columns import KEY, cipher, keyed_connection, keys_option, protect_command
from support.raw_client import RawClient
from support.users import postgres_connection


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def rows(db, sql, parameters=()):
    cursor = db.execute(sql, parameters)
    return cursor.fetchall() if cursor.description else []


class Stage:
    def __init__(self, profile):
        self.profile = profile
        self.pins = {}
        """By table, as they were after `protect`."""
        self._used = set()
        self._opened = contextlib.ExitStack()
        self.owner = sealite.connect(profile, isolation_level=None, check_same_thread=False)
        self.commands = RawClient(profile)
        self.admin = Admin(profile)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in self._opened, self.owner, self.commands, self.admin:
            each.close()

    def sql(self, statement, parameters=()):
        return rows(self.owner, statement, parameters)

    def script(self, statements):
        self.owner.executescript(statements)

    def definition(self, table):
        query = "select sql from sqlite_schema where type = 'table' and name = ?"
        return self.sql(query, (table,))[0][0]

    def command(self, table, ciphers):
        """The PROTECT that gives columns these ciphers. None makes one plain."""
        definition = self.definition(table)
        self._used.update(filter(None, ciphers.values()))
        old = self.pins[table][2] if table in self.pins else {}
        return protect_command(
            *(
                (table, definition, column, old.get(column), new, new and "a label")
                for column, new in ciphers.items()
            )
        )

    def change(self, table, ciphers):
        """Returns the rows of the reply."""
        reply = self.commands.run(self.command(table, ciphers))
        merged = self.pins.pop(table, (table, "", {}))[2] | ciphers
        if kept := {column: each for column, each in merged.items() if each}:
            self.pins[table] = (table, reply[-1][2], kept)
        return reply

    def protect(self, table, randomized=(), deterministic=(), key=KEY):
        """Columns of the same name get the same cipher, so that foreign keys can join them."""
        ciphers = {
            column: cipher(column, deterministic=column in deterministic, key=key)
            for column in (*randomized, *deterministic)
        }
        return self.change(table, ciphers)

    def export(self):
        pieces = []
        self.admin.export(pieces.append)
        return b"".join(pieces)

    def keep(self, session):
        """It is closed at the end of the test."""
        return self._opened.enter_context(contextlib.closing(session))

    def keyless(self, profile=None):
        return self.keep(sealite.connect(profile or self.profile, isolation_level=None))

    def holder(self, profile=None, pins=None):
        """A native connection with the keys, in autocommit."""
        options = {"isolation_level": None, "check_same_thread": False}
        pins = pins or self.pins.values()
        return self.keep(keyed_connection(profile or self.profile, *pins, **options))

    @property
    def keys(self):
        return keys_option(*self.pins.values())

    def raw_holder(self, settings=(), profile=None):
        settings = {**dict(settings), "sealite.keys": self.keys}
        return self.keep(RawClient(profile or self.profile, settings))

    def postgres_holder(self, options=""):
        options = f"-c sealite.keys={self.keys} {options}"
        connection = postgres_connection(self.profile, autocommit=True, options=options)
        return self._opened.enter_context(connection)

    def clear(self):
        """Leaves no table, no free page and no class."""
        self._opened.close()
        self.owner.rollback()
        keyed = "select name from sqlite_schema where instr(sql, 'sealite keyed column')"
        drops = "".join(f"drop table {quoted(name)};" for (name,) in self.sql(keyed))
        ciphers = {f"c{number}": each for number, each in enumerate(self._used)}
        self.pins.clear()
        if ciphers:  # Only its removal from a column takes a cipher off the server's list.
            self.script(f"begin; {drops} create table last({', '.join(ciphers)}); commit")
            self.change("last", ciphers)
            self.change("last", dict.fromkeys(ciphers))
            self._used.clear()
        self.script(
            "pragma writable_schema = on; delete from sqlite_schema;"
            "pragma writable_schema = reset; vacuum"
        )
