"""What ten times as many users or cursors cost, as a multiple. Ten is right."""

import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count

from benchmarks.harness.instance import Instance, serving
from benchmarks.harness.measure import Figure, Options, check, interleave
from sealite import Profile
from sealite.admin import Admin, compile_rights

_AT_MOST = 13
_ROWS = 1000  # More than the client fetches at once, so that each cursor stays open.
_SERIES = f"generate_series(1, {_ROWS})"
_SQLITES_LIST = "SQLite walks a list of these whenever it opens or closes one"


def run(options: Options) -> Iterator[Figure]:
    names = count()

    def on_new_server(job: Callable[[Instance, int], float], size: int) -> float:
        with serving(options.scratch / f"sealite-{next(names)}") as instance:
            return job(instance, size)

    for name, job, size, at_most, note in (
        ("users", _users_s, 300, _AT_MOST, "time to add them"),
        ("open cursors", partial(_cursors_s, _SERIES), 500, _AT_MOST, "the server's CPU time"),
        ("open cursors on a table", partial(_cursors_s, "t"), 500, None, _SQLITES_LIST),
    ):
        few = options.scaled(size, least=3)
        sides = (partial(on_new_server, job, many) for many in (10 * few, few))
        samples, baseline = interleave(options.rounds, *sides)
        title = f"{10 * few:,} {name} against {few:,}"
        yield Figure(title, "s", samples, baseline, at_most=at_most, note=note)


def _users_s(instance: Instance, users: int) -> float:
    rights = compile_rights(Profile.load(instance.profile), "read-only")
    with Admin(instance.profile) as admin:
        start = time.perf_counter()
        for number in range(users):
            admin.add_user(f"user{number}", os.urandom(32), rights)
        took = time.perf_counter() - start
        check(len(admin.users()) == users + 1, "some users are missing")
    return took


def _cursors_s(source: str, instance: Instance, cursors: int) -> float:
    with instance.connect() as db:
        db.execute(f"create table t as select value from {_SERIES}")
        start = instance.server_cpu_s
        opened = [db.execute(f"select value from {source}") for _ in range(cursors)]
        check(all(cursor.fetchone() == (1,) for cursor in opened), "a first row is wrong")
        for cursor in opened:
            cursor.close()
        check(db.execute("select count(*) from t").fetchall() == [(_ROWS,)], "rows are missing")
        return instance.server_cpu_s - start
