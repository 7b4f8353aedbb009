"""What the dialect adds to SQLite's: its URLs, and lost connections."""

import pytest
import sqlalchemy
from sqlalchemy import create_engine, exc, orm, text

import sealite


def answer(url, sql="select 42"):
    engine = create_engine(url)
    with engine.connect() as connection:
        value = connection.scalar(text(sql))
    engine.dispose()
    return value


def test_each_way_to_name_the_profile(server, monkeypatch):
    monkeypatch.chdir(server.directory)
    for url in ("sealite:///profile.toml", *(f"sealite:{'/' * n}{server.profile}" for n in (2, 3))):
        assert answer(url) == 42
    monkeypatch.setenv("SEALITE_PROFILE", "profile.toml")
    assert answer("sealite://") == 42
    with pytest.raises(exc.InterfaceError, match=str(server.directory / "missing.toml")):
        answer("sealite:///missing.toml")


def test_options_reach_the_connection(server):
    url = f"sealite:///{server.profile}?detect_types=2&timeout=0.5&fresh_reads=true"
    assert str(answer(url, "select '2024-02-29' as \"d [date]\"").year) == "2024"


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("sealite://", "names a profile"),
        ("sealite://demo/profile.toml", "names a profile"),
        ("sealite:///p.toml?mode=ro", "cannot use mode=ro"),
        ("sealite:///p.toml?timeout=soon", "cannot use timeout=soon"),
    ],
)
def test_a_wrong_url_is_explained(monkeypatch, url, complaint):
    monkeypatch.delenv("SEALITE_PROFILE", raising=False)
    with pytest.raises(exc.ArgumentError, match=complaint):
        create_engine(url)


class Base(orm.DeclarativeBase):
    pass


class Note(Base):
    __tablename__ = "note"
    __table_args__ = ({"sqlite_autoincrement": True},)
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    body: orm.Mapped[str]


def test_an_engine_outlives_a_restart_and_its_transaction_does_not(native_instance):
    engine = create_engine(f"sealite:///{native_instance.profile}")
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session, engine.connect() as idle:
        session.add(Note(body="kept"))
        session.commit()
        session.add(Note(body="lost"))
        session.flush()
        native_instance.restart()
        with pytest.raises(exc.OperationalError) as caught:
            session.commit()
        assert caught.value.connection_invalidated
        assert type(caught.value.orig) is sealite.OperationalError
        session.rollback()
        for reader in (session, idle):
            assert reader.scalars(sqlalchemy.select(Note.body)).all() == ["kept"]
    engine.dispose()
