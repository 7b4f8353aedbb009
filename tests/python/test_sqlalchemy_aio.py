"""The dialect for `create_async_engine`."""

import asyncio
import contextlib

import pytest
from sqlalchemy import event, exc, orm, select, text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

import sealite
from support.limited import FOREVER
from support.tasks import cancel, in_a_loop, running


class Base(orm.DeclarativeBase):
    pass


class Note(Base):
    __tablename__ = "note"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    body: orm.Mapped[str] = orm.mapped_column(unique=True)


BODIES = select(Note.body).order_by(Note.id)


@contextlib.asynccontextmanager
async def engine_for(instance, scheme="sealite", **options):
    engine = create_async_engine(f"{scheme}:///{instance.profile}?timeout=100", **options)
    try:
        async with engine.begin() as connection:
            await connection.run_sync(Base.metadata.create_all)
        yield engine
    finally:
        await engine.dispose()


@pytest.mark.parametrize("scheme", ["sealite", "sealite+aio"])
@in_a_loop
async def test_the_orm(empty, scheme):
    async with engine_for(empty, scheme) as engine, AsyncSession(engine) as session:
        session.add_all([Note(body="one"), Note(body="two")])
        await session.flush()
        with pytest.raises(exc.IntegrityError):
            async with session.begin_nested():
                session.add(Note(body="one"))
        await session.commit()
        assert (await session.scalars(BODIES)).all() == ["one", "two"]
        assert await session.scalar(BODIES.where(Note.body.regexp_match("^t.o$"))) == "two"
    assert empty.sql("select count(*) from note") == [(2,)]


@in_a_loop
async def test_a_stream_takes_only_the_rows_that_are_read(empty):
    async with engine_for(empty) as engine, engine.connect() as connection:
        endless = text("select value from generate_series(1, 1e15)")
        async with connection.stream(endless) as result:
            assert await result.fetchmany(500) == [(n,) for n in range(1, 501)]
        await connection.execute(text("drop table note"))


@in_a_loop
async def test_listeners_creators_and_autocommit(empty):
    engine = create_async_engine(
        "sealite:///unused", async_creator=lambda: sealite.aio.connect(empty.profile)
    )

    @event.listens_for(engine.sync_engine, "connect")
    def set_up(db, _):
        db.execute("pragma foreign_keys = on")
        db.create_function("twice", 1, lambda x: 2 * x)

    async with engine.execution_options(isolation_level="AUTOCOMMIT").connect() as connection:
        await connection.execute(text("create table t(x)"))
        await connection.execute(
            text("insert into t select twice(foreign_keys) from pragma_foreign_keys")
        )
        assert empty.sql("select x from t") == [(2,)]
        raw = await connection.get_raw_connection()
        assert isinstance(raw.driver_connection, sealite.aio.Connection)
    await engine.dispose()


@in_a_loop
async def test_a_cancelled_task_commits_nothing_and_frees_its_place_in_the_pool(empty):
    async def write(body, sql):
        async with AsyncSession(engine) as session, session.begin():
            session.add(Note(body=body))
            await session.flush()
            await session.execute(text(sql))

    async with engine_for(empty, pool_size=1, max_overflow=0) as engine:
        await cancel(await running(empty, write("half", FOREVER)))
        await write("whole", "select 1")
    assert empty.sql("select body from note") == [("whole",)]


@in_a_loop
async def test_a_pool_gets_over_a_restart(native_instance):
    async def write(body):
        async with AsyncSession(engine) as session, session.begin():
            session.add(Note(body=body))

    async with engine_for(native_instance) as engine, AsyncSession(engine) as session:
        await asyncio.gather(*(write(f"before {n}") for n in range(4)))
        session.add(Note(body="lost"))
        await session.flush()
        native_instance.kill()
        with pytest.raises(exc.OperationalError, match="cannot connect"):
            await write("away")
        native_instance.start()
        with pytest.raises(exc.OperationalError) as caught:
            await session.commit()
        assert caught.value.connection_invalidated
        await session.rollback()
        await asyncio.gather(*(write(f"after {n}") for n in range(4)))
        found = await session.scalars(BODIES.where(Note.body.regexp_match("^[a-z]")))
        assert sorted(found) == [f"{when} {n}" for when in ("after", "before") for n in range(4)]
