"""A WSGI application that connects when it is imported, which `--preload` does before the fork."""

import json
import os

import sqlalchemy

import sealite

PROFILE = os.environ["SEALITE_PROFILE"]
db = sealite.connect(PROFILE, timeout=100)
db.execute("create table hits(name)")
engine = sqlalchemy.create_engine(f"sealite:///{PROFILE}")
with engine.connect() as pooled:
    pooled.exec_driver_sql("select 1")


def application(request, start_response):
    name = request["PATH_INFO"].lstrip("/")
    with db:
        db.execute("insert into hits values (?)", (name,))
    with engine.connect() as connection:
        found = connection.exec_driver_sql("select name from hits where name = ?", (name,))
        answer = {"worker": os.getpid(), "found": found.scalars().all()}
    start_response("200 OK", [("Content-Type", "application/json")])
    return [json.dumps(answer).encode()]
