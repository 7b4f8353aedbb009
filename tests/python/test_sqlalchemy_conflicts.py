"""A conflict reaches SQLAlchemy's user, and no failed transaction goes back to the pool."""

import pytest
from sqlalchemy import create_engine, exc, text
from sqlalchemy.ext.asyncio import create_async_engine
from sqlalchemy.orm import Session

from support.conflicts import READ, WRITE, bump, counts
from support.tasks import in_a_loop


def doom(connection, other):
    connection.execute(text(WRITE))
    connection.execute(text(READ)).all()
    bump(other)


def in_a_block(engine, other):
    with engine.begin() as connection:
        doom(connection, other)


def by_commit(engine, other):
    with engine.connect() as connection:
        doom(connection, other)
        connection.commit()


def in_a_session(engine, other):
    with Session(engine) as session:
        doom(session, other)
        session.commit()


def in_a_savepoint(engine, other):
    with Session(engine) as session, session.begin():
        doom(session, other)
        with session.begin_nested():
            session.execute(text("create table takes_the_turn(x)"))


@pytest.mark.parametrize("run", [in_a_block, by_commit, in_a_session, in_a_savepoint])
@pytest.mark.parametrize("autocommit", [-1, False])
def test_a_conflict(server, other, tmp_path, run, autocommit):
    server.load_profile(concurrent=True).save(tmp_path / "profile.toml")
    url = f"sealite:///{tmp_path}/profile.toml"
    engine = create_engine(url, pool_size=1, connect_args={"autocommit": autocommit})
    with pytest.raises(exc.OperationalError) as caught:
        run(engine, other)
    assert (caught.value.orig.sqlstate, caught.value.connection_invalidated) == ("40001", False)
    with engine.begin() as connection:
        connection.execute(text(WRITE))
    engine.dispose()
    assert counts(other) == (1, 1)


@pytest.mark.parametrize("choice", ["concurrent=true", "isolation_level=CONCURRENT"])
@in_a_loop
async def test_a_conflict_with_asyncio(server, other, choice):
    engine = create_async_engine(f"sealite:///{server.profile}?{choice}", pool_size=1)
    async with engine.connect() as connection:
        await connection.run_sync(doom, other)
        with pytest.raises(exc.OperationalError, match="database is locked"):
            await connection.commit()
    async with engine.begin() as connection:
        await connection.execute(text(WRITE))
    await engine.dispose()
    assert counts(other) == (1, 1)
