"""driver.c for the SQLite inside a Python module: peer_driver.py MODULE FILE SCRIPT...

It runs in the peers' environment. Each script is one call, so that no loop is Python's.
"""

import importlib
import sys
import time
from pathlib import Path


def main(name: str, database: str, *scripts: str) -> None:
    module = importlib.import_module(name)
    apsw = name == "apsw"
    db = module.Connection(database) if apsw else module.connect(database, isolation_level=None)
    for script in scripts:
        sql = Path(script).read_text()
        # Only apsw's execute takes several statements.
        execute = db.execute if apsw or sql.count(";") == 1 else db.executescript
        start = time.perf_counter()
        rows = execute(sql).fetchall()
        took_ms = 1000 * (time.perf_counter() - start)
        for row in rows:
            print(*row, sep="|")
        print("took", took_ms)
    db.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
