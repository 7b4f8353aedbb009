"""A full-text table writes when a savepoint ends, which must not pass for a statement's changes.

When it does so depends on the version of SQLite.
"""

import pytest

from support import BUILD
from support.limited import Limited

STATEMENTS = [
    "insert into words(rowid, body) values (7, 'a')",
    "insert into words(body) values ('b'), ('c'), ('d')",
    "delete from words where rowid = 99",
    "delete from words where rowid < 9",
    "insert into notes(body) values ('e'), ('f')",
    "update notes set body = 'g'",
]


@pytest.mark.parametrize("build", ["asan", "current"])
@pytest.mark.parametrize("module", ["fts4", "fts5"])
def test_a_user_s_counts_and_rowids_are_those_that_an_owner_gets(tmp_path, build, module):
    if not (BUILD / build / "sealite-server").exists():
        pytest.skip("scripts/install-current-libraries needs micromamba")
    with Limited(tmp_path / "instance", build=build) as server:
        server.limit().session().executescript(f"""
            create virtual table words using {module}(body);
            create table notes(body);
            create trigger added after insert on notes
                begin insert into words(body) values (new.body); end;
            create trigger changed after update on notes
                begin insert into words(body) values (new.body); end;
        """)
        rowids = []
        for db in server.session(), server.session(server.add_user("eve")):
            db.execute("begin")
            for sql, count in zip(STATEMENTS, [1, 3, 0, 2, 2, 2], strict=True):
                cursor = db.execute(sql)
                assert (cursor.rowcount, *db.execute("select changes()").fetchone()) == (
                    count,
                    count,
                )
                if sql.startswith("insert"):
                    rowids.append(cursor.lastrowid)
            db.execute("rollback")
        assert rowids == [7, 10, 2] * 2
