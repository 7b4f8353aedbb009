"""Comparing SQLite databases exactly, and emptying a served one."""

import contextlib
import sqlite3


def opened(path):
    return contextlib.closing(sqlite3.connect(path, isolation_level=None))


def make_database(path, script):
    with opened(path) as db:
        db.executescript(f"pragma synchronous = off; {script}")
    return path


def contents(path):
    """The schema, the header's fields, and every stored value with its type and rowid."""
    with opened(path) as db:
        assert db.execute("pragma integrity_check").fetchall() == [("ok",)]
        schema = db.execute(
            "select type, name, tbl_name, sql, rootpage > 0 from sqlite_master"
        ).fetchall()
        found = {
            f: db.execute(f"pragma {f}").fetchone() for f in ("user_version", "application_id")
        }
        found["schema"] = {entry for entry in schema if not entry[1].startswith("sqlite_s")}
        db.text_factory = lambda text: ("text", text)
        for kind, name, _, sql, stored in schema:
            if kind == "table" and stored and name != "sqlite_stat4":  # Only some builds make it.
                plain = "without rowid" in sql.lower() or name.startswith("sqlite_")
                quoted = name.replace('"', '""')
                rows = db.execute(f'select {"" if plain else "_rowid_,"} * from "{quoted}"')
                found[name] = sorted(map(repr, rows))
    return {key: value for key, value in found.items() if value or not key.startswith("sqlite_")}


def empty(instance):
    with contextlib.closing(instance.connect(isolation_level=None)) as db:
        db.executescript(
            "begin; pragma writable_schema = on; delete from sqlite_schema;"
            "pragma writable_schema = reset; pragma user_version = 0; pragma application_id = 0;"
            "commit; vacuum"
        )
