"""With `writable_schema` on, SQLite takes a schema that it failed to read for all there is."""

import contextlib

import pytest

import sealite
from support.limited import Limited


def create(instance, views):
    """The index comes last."""
    instance.limit().session().executescript(
        "begin; create table t(name);"
        + "".join(f"create view v{n} as select {body};" for n, body in enumerate(views))
        + "create unique index once on t(name); insert into t values ('a'); commit"
    )
    instance.cleanup.close()


def read_schema(db, before):
    with pytest.raises(sealite.Error) as error:
        db.executescript(f"pragma writable_schema = on; {before}; select * from t")
    return error.value


@pytest.mark.parametrize("before", ["", "begin"])
def test_after_damage_that_the_host_mends(tmp_path, before):
    with Limited(tmp_path / "instance") as instance:
        create(instance, [f"'{'x' * 900}'"] * 3000)
        db = instance.limit(cache_size="1MiB").session()
        blocks = instance.data / "blocks"
        good = blocks.read_bytes()
        with blocks.open("r+b", buffering=0) as file:
            file.seek(len(good) * 7 // 10)
            file.write(bytes(8192))
            assert isinstance(read_schema(db, before), sealite.TamperError)
            file.seek(0)
            file.write(good)
        with pytest.raises(sealite.IntegrityError):
            db.execute("insert into t values ('a')")
        assert db.execute("pragma writable_schema").fetchall() == [(1,)]


def test_after_a_limit_on_time(tmp_path):
    with Limited(tmp_path / "instance") as instance:
        create(instance, [f"1 in ({','.join(['(' * 20 + '1' + ')' * 20] * 3000)})"] * 100)
        db = instance.limit(statement_time="100ms").session()
        for sql in "pragma writable_schema = on", "select * from t", "pragma writable_schema = off":
            with contextlib.suppress(sealite.OperationalError):
                db.execute(sql)
        with pytest.raises(sealite.Error, match=r"UNIQUE|limit statement_time="):
            db.execute("insert into t values ('a')")
