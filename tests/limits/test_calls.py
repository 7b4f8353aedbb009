"""A caller cannot use up memory first, so that only a CALL with a small result commits."""

import itertools

import psycopg
import pytest

from sealite import _messages as m
from support.raw_client import NATIVE, POSTGRES, RawClient, extended
from support.users import add_user, define, postgres_connection


def caller(instance):
    instance.sql("create table draws(n)")
    define(instance, "draw(n INTEGER) AS insert into draws values (:n); select zeroblob(:n)")
    return add_user(instance, "ann", "procedures")


def test_by_another_session(limited):
    ann = caller(limited.limit(memory="32MiB"))
    with RawClient(ann, NATIVE) as client, RawClient(ann, NATIVE) as hog:
        for n in itertools.count():
            reply = hog.exchange(m.parse(b"%d" % n, f"begin /*{'x' * 100_000}*/") + m.SYNC)
            if reply.error:
                break
        assert "limit memory=" in str(reply.error)
        for size in 10, 1_000_000:
            client.exchange(extended(f"call draw({size})") + m.SYNC).check()
    assert limited.sql("select * from draws") == [(10,), (1_000_000,)]


def test_by_the_form_of_the_rows(limited):
    """As text, a blob takes twice the room."""
    ann = caller(limited.limit(session_memory="4MiB"))
    for settings in NATIVE, POSTGRES:
        with RawClient(ann, settings) as client:
            client.ask("call draw(1500000)").check()


@pytest.mark.parametrize("earlier", [35, 60])
def test_by_earlier_replies_that_wait_for_their_padding(limited, earlier):
    """The session is refused once it holds too much, but whatever the size of the next result."""
    ann = caller(limited.limit("--oblivious", session_memory="2MiB"))
    request = m.parse(b"s", "call draw(50000)")
    request += b"".join(m.bind(b"%d" % n, b"s") for n in range(earlier))
    counts = []
    for size in 10, 1_000_000:
        last = m.parse(b"last", f"call draw({size})") + m.bind(b"last", b"last")
        runs = b"".join(m.execute(b"%d" % n) for n in range(earlier)) + m.execute(b"last")
        with RawClient(ann, NATIVE) as client:
            client.exchange(request + last + runs + m.SYNC)
        counts.append(len(limited.sql("delete from draws returning n")))
    assert 0 < counts[0] == counts[1]


def test_by_an_argument_that_each_statement_holds(limited):
    ann = caller(limited.limit(session_memory="8MiB"))
    checks = "select 1 where :note is null;" * 3
    define(
        limited,
        f"noted(note TEXT, n INTEGER) AS {checks} insert into draws values (:n);"
        "select length(zeroblob(:n) || '')",
    )
    db = limited.session(ann)
    for size in 10, 1_500_000:
        db.execute("call noted(?, ?)", ("x" * 1_800_000, size))
    assert limited.sql("select * from draws") == [(10,), (1_500_000,)]


def test_a_value_is_too_large_in_any_form(limited):
    ann = caller(limited.limit(value_size="64KiB"))
    limited.sql("create table odd(n integer)")
    limited.sql("insert into odd values ('abc'), ('x' || hex(zeroblob(50000)))")
    define(limited, "odd() AS insert into draws values (1); select n from odd")
    with postgres_connection(ann, autocommit=True) as db, pytest.raises(psycopg.Error) as error:
        db.execute("call odd()")
    assert "limit value_size=" in str(error.value)
    assert limited.sql("select * from draws") == []
