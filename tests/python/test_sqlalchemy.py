"""What the dialect adds to SQLite's: its URLs, functions, and lost connections."""

import pytest
import sqlalchemy
from sqlalchemy import create_engine, exc, literal, orm, select, text

import sealite
from support.users import add_user


def rows_of(url, query):
    engine = create_engine(url)
    try:
        with engine.connect() as connection:
            return connection.execute(query).all()
    finally:
        engine.dispose()


def answer(url, sql="select 42"):
    return rows_of(url, text(sql))[0][0]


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


def test_regexp_match_is_as_on_sqlite(server):
    words = sqlalchemy.union_all(*(select(literal(w).label("w")) for w in ("Ab", "éb", "b", None)))
    word = words.subquery().c.w
    query = select(word.regexp_match("^.b"), ~word.regexp_match("(?i)a"), word.regexp_match(word))
    query = query.where(word.is_not(None)).union_all(select(*[literal(None).regexp_match("a")] * 3))
    assert rows_of(f"sealite:///{server.profile}", query) == rows_of("sqlite://", query)


def test_an_oblivious_database_refuses_only_regexp_match(make_instance):
    url = f"sealite:///{make_instance().start('--oblivious').profile}"
    assert answer(url) == 42
    with pytest.raises(exc.DBAPIError, match="oblivious"):
        rows_of(url, select(literal("a").regexp_match("a")))


@pytest.mark.parametrize("role", ["read-only", "read-write"])
def test_a_user_who_is_no_owner_has_it_too(server, role):
    add_user(server, role, role).save(profile := server.directory / f"{role}.toml")
    assert answer(f"sealite:///{profile}", "select 'a' regexp '^a'") == 1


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
