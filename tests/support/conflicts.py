"""Two counts, with which a test of any client can bring about a conflict.

A concurrent transaction that has run WRITE and READ conflicts if another session then runs BUMP.
In any other mode it has the turn, and BUMP has to wait.
"""

SCHEMA = (
    "drop table if exists counts;"
    "create table counts(name text primary key, n integer) without rowid;"
    "insert into counts values ('read', 0), ('written', 0)"
)
READ = "select n from counts where name = 'read'"
WRITE = "update counts set n = n + 1 where name = 'written'"
BUMP = "update counts set n = n + 1 where name = 'read'"


def bump(db):
    db.execute(BUMP)


def counts(db):
    """How many times BUMP and WRITE have taken effect."""
    return tuple(n for (n,) in db.execute("select n from counts order by name").fetchall())
