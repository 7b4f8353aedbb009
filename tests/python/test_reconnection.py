"""After a lost connection the next statement attests again, unless that would hide a loss."""

import contextlib
import re
import shutil
import socket
import sqlite3

import pytest

import sealite
from sealite import _session_setup
from sealite._channel import Channel
from support.builds import rebuilt_server
from support.users import add_user, define

INSERT = "insert into t values (1)"
NUMBERS = "with recursive n(i) as (values (1) union all select i + 1 from n) select i from n"


def cut(db):
    """End the connection as the network would, unknown to the client."""
    with socket.fromfd(db._session._channel._socket.fileno(), socket.AF_INET, 0) as duplicate:
        duplicate.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def lose_the_reply(monkeypatch):
    """Arms the loss of the next reply, which arrives first: so the server has done its part."""
    receive = Channel.receive

    def lose(channel):
        monkeypatch.setattr(Channel, "receive", receive)
        receive(channel)
        raise ConnectionResetError("lost by the test")

    return lambda: monkeypatch.setattr(Channel, "receive", lose)


@pytest.fixture
def db(connect):
    db = connect()
    db.executescript(f"create table t(x); {INSERT}")
    return db


def count(db):
    return db.execute("select count(*) from t").fetchone()[0]


def test_a_restart_with_another_port_and_build_goes_unnoticed(instance, tmp_path, monkeypatch):
    monkeypatch.chdir(instance.directory)
    db = sealite.connect("profile.toml")
    monkeypatch.chdir("/")
    db.executescript("pragma foreign_keys = on; create table t(x primary key)")
    db.execute("create table child(x references t)")
    with db:
        db.execute(INSERT)
    old = instance.load_profile()
    instance.kill()
    with pytest.raises(sealite.OperationalError):
        count(db)
    instance.env = {"SEALITE_SERVER": rebuilt_server(tmp_path / "rebuilt")}
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # Taken by another is just as good.
            stack.enter_context(socket.create_server(("127.0.0.1", old.port)))
        instance.start()
    assert instance.load_profile().policy != old.policy
    assert count(db) == 1
    with pytest.raises(sealite.IntegrityError, match="FOREIGN KEY"):
        db.execute("insert into child values (2)")


@pytest.mark.usefixtures("db")
def test_the_new_server_is_judged_by_the_profile_as_it_now_is(server, tmp_path):
    file = tmp_path / "profile.toml"
    profile = server.load_profile()
    profile.save(file)
    db = sealite.connect(file)
    text = file.read_text()
    cut(db)
    for pinned in (profile.policy.mrenclave[0].hex(), profile.database_id.hex()):
        file.write_text(text.replace(pinned, "0" * len(pinned)))
        with pytest.raises(sealite.AttestationError):
            db.execute(INSERT)
    file.write_text(text)
    assert count(db) == 1


def test_a_profile_that_now_names_another_database_is_refused(server, native_instance, tmp_path):
    file = tmp_path / "profile.toml"
    server.load_profile().save(file)
    db = sealite.connect(file)
    native_instance.load_profile().save(file)
    cut(db)
    with pytest.raises(sealite.AttestationError, match="another database_id"):
        db.execute("select 1")


def test_a_server_that_was_turned_back_is_refused(native_instance, tmp_path):
    instance, earlier = native_instance, tmp_path / "earlier"
    shutil.copytree(instance.directory, earlier)
    db = instance.connect()
    db.execute("create table t(x)")
    instance.stop()
    shutil.rmtree(instance.directory)  # With the counter, and the position beside the profile.
    earlier.rename(instance.directory)
    instance.start()
    with pytest.raises(sealite.StaleDataError):
        db.execute("select 1")


@pytest.mark.parametrize("write", ["execute", "executemany", "executescript"])
def test_a_write_in_doubt_is_not_repeated(db, lose_the_reply, write):
    db.isolation_level = None
    db.execute(INSERT)
    lose_the_reply()
    with pytest.raises(sealite.CommitUnknownError):
        getattr(db, write)(*((INSERT, [()]) if write == "executemany" else (INSERT,)))
    assert count(db) == 3


def test_a_commit_in_doubt_stays_so_until_a_rollback(db, lose_the_reply):
    for _ in range(2):
        db.commit()
        db.execute(INSERT)
    lose_the_reply()
    for attempt in (db.commit, db.commit, lambda: db.execute(INSERT)):
        with pytest.raises(sealite.CommitUnknownError):
            attempt()
    db.rollback()
    assert count(db) == 3


@pytest.mark.parametrize("opening", [INSERT, "begin", "savepoint s", "savepoint s; select 1"])
def test_a_release_is_in_doubt_only_if_it_could_commit(db, lose_the_reply, opening):
    for statement in ("begin", "savepoint s", "release s", "commit"):
        db.execute(statement)
    (db.executescript if ";" in opening else db.execute)(opening)
    commits = opening.startswith("savepoint")
    if not commits:
        db.execute("savepoint s")
    db.execute(INSERT)
    lose_the_reply()
    for attempt in (lambda: db.execute("release s"), db.commit):
        with pytest.raises(sealite.OperationalError) as caught:
            attempt()
        assert isinstance(caught.value, sealite.CommitUnknownError) == commits
    db.rollback()
    assert count(db) == 1 + commits


def test_a_call_that_commits_inside_a_transaction_is_in_doubt(native_instance, lose_the_reply):
    native_instance.sql("create table t(x)")
    define(native_instance, f"note() AS {INSERT}")
    profile = add_user(native_instance, "dana", "read-only", "call:note")
    with contextlib.closing(sealite.connect(profile, autocommit=False)) as db:
        db.execute("call note()")
        lose_the_reply()
        with pytest.raises(sealite.CommitUnknownError):
            db.execute("call note()")
        db.rollback()
        assert count(db) == 2


@pytest.mark.parametrize("end", ["method", "statement"])
@pytest.mark.parametrize("opening", [INSERT, "begin", "savepoint s"])
def test_a_lost_transaction_refuses_everything_until_a_rollback(db, connect, opening, end):
    db.execute(opening)
    cut(db)
    for attempt in (
        lambda: db.execute(INSERT),
        lambda: db.execute("create table u(x)"),
        lambda: db.execute("rollback /* all */ to s"),
        lambda: db.executemany(INSERT, [()]),
        lambda: db.executescript(INSERT),
        lambda: setattr(db, "isolation_level", None),
        lambda: db.execute(INSERT),
        db.commit,
    ):
        with pytest.raises(sealite.OperationalError, match="lost") as caught:
            attempt()
        assert type(caught.value) is sealite.OperationalError
        assert db.in_transaction
    db.rollback() if end == "method" else db.execute("rollback -- to the start")
    assert not db.in_transaction
    assert count(db) == 1


def test_a_transaction_is_lost_with_the_reply_to_its_beginning(db, lose_the_reply):
    db.execute(INSERT)
    db.rollback()
    lose_the_reply()
    for _ in range(2):
        with pytest.raises(sealite.OperationalError, match="lost"):
            db.execute(INSERT)
    assert db.in_transaction


def test_a_with_block_reports_the_loss_and_can_be_repeated(db):
    def transact(interlude):
        with db:
            db.execute(INSERT)
            interlude(db)

    with pytest.raises(sealite.OperationalError, match="rolled back"):
        transact(cut)
    transact(count)
    assert count(db) == 2


def test_a_rollback_succeeds_when_its_reply_is_lost(db, lose_the_reply):
    db.execute(INSERT)
    lose_the_reply()
    db.rollback()
    assert count(db) == 1


def test_without_autocommit_nothing_ever_runs_outside_a_transaction(db, monkeypatch):
    db.autocommit = False
    db.execute(INSERT)
    run = db._run

    def cut_before_begin(sql):
        if sql == "BEGIN":
            raise sealite.OperationalError("cannot connect")
        run(sql)

    with monkeypatch.context() as patch:
        patch.setattr(db, "_run", cut_before_begin)
        db.commit()
    with pytest.raises(sealite.OperationalError, match="call rollback"):
        db.execute(INSERT)
    db.rollback()
    assert (db.in_transaction, count(db)) == (True, 2)


def test_an_open_cursor_never_ends_early_in_silence(db):
    whole, endless = db.execute("select * from t"), db.execute(NUMBERS)
    cut(db)
    assert db.execute(NUMBERS).fetchone() == (1,)
    assert whole.fetchall() == [(1,)]
    for _ in range(2):
        with pytest.raises(sealite.OperationalError, match="rest of this cursor's rows"):
            endless.fetchall()
    assert endless.execute("select 2").fetchall() == [(2,)]


def test_counts_carry_over(db):
    with db:
        db.execute("insert into t(rowid) values (-77)")
    db.execute("pragma query_only = on")
    for _ in range(2):
        cut(db)
        assert db.execute("select last_insert_rowid()").fetchall() == [(-77,)]
        assert db.total_changes == 2
    assert [name for _, name, _ in db.execute("pragma database_list")] == ["main"]


def test_a_user_who_may_not_attach_loses_only_the_rowid(native_instance):
    native_instance.sql("create table t(x)")
    profile = add_user(native_instance, "dana", "read-write")
    with contextlib.closing(sealite.connect(profile, isolation_level=None)) as db:
        db.execute(INSERT)
        for _ in range(2):
            cut(db)
            assert count(db) == 1
            with pytest.raises(sealite.OperationalError, match=r"with it last_insert_rowid\(\)"):
                db.execute("select LAST_INSERT_ROWID()")
        assert db.execute(INSERT).lastrowid == 2
        assert db.execute("select last_insert_rowid()").fetchall() == [(2,)]


def settings(db):
    """What each pragma answers, but for commands and counters."""
    others = {"optimize", "shrink_memory", "incremental_vacuum", "wal_checkpoint", "data_version"}
    others |= {"function_list", "module_list"}  # Their order is that of a hash table.
    values = {"case_sensitive_like": db.execute("select 'a' like 'A'").fetchall()}
    for (name,) in db.execute("pragma pragma_list").fetchall():
        with contextlib.suppress(sqlite3.DatabaseError):  # The sandbox refuses some.
            if name not in others:
                values.setdefault(name, db.execute(f"pragma {name}").fetchall())
    return values


SETTINGS = {"journal_mode": "memory", "secure_delete": "fast", "temp_store": "memory"}
SETTINGS |= {"cache_size": -999, "cache_spill": "off", "synchronous": "off"}
SETTINGS |= dict.fromkeys(["automatic_index", "short_column_names", "trusted_schema"], "off")
SETTINGS |= dict.fromkeys(["analysis_limit", "busy_timeout", "max_page_count"], 99999)


@pytest.mark.parametrize("how", ["execute", "executescript"])
def test_pragmas_are_restored(db, how):
    defaults = settings(db)
    names = re.findall(r"\w{3,}", _session_setup._PRAGMAS.pattern)
    for name in names:
        getattr(db, how)(f"/**/ PRAGMA main.'{name.upper()}'({SETTINGS.get(name, 1)})")
    before = settings(db)
    assert [name for name in names if before[name] == defaults[name]] == []
    cut(db)
    assert settings(db) == before


def test_a_pragma_that_did_nothing_is_not_restored(db):
    db.executescript("begin; pragma foreign_keys = on; commit")
    with pytest.raises(sealite.OperationalError):
        db.executescript("pragma recursive_triggers = on; oops; pragma query_only = on")
    cut(db)
    now = settings(db)
    assert now["foreign_keys"] == now["query_only"] == [(0,)]
    assert now["recursive_triggers"] == [(1,)]


@pytest.mark.parametrize(
    "statements",
    [
        ["create temp table t(x)"],
        ['create table "TEMP".t(x)'],
        ["create temporary trigger r after insert on t begin select 1; end"],
        ["attach ':memory:' as other"],
        ["create temp table t(x)", "begin", "drop table temp.t", "rollback"],
    ],
    ids=["table", "qualified", "trigger", "attached", "drop undone"],
)
def test_what_cannot_be_restored_ends_the_connection(db, connect, statements):
    for sql in statements:
        db.execute(sql)
    cut(db)
    for _ in range(2):
        with pytest.raises(sealite.OperationalError, match="temporary tables or attached"):
            db.execute(INSERT)
        db.rollback()
    assert count(connect()) == 1


@pytest.mark.parametrize(
    "statements",
    [
        ["create temp table u(x integer primary key autoincrement)", "drop table u"],
        ["attach '' as other", "detach other"],
        ["begin", "create temp table u(x)", "rollback"],
        ["create table weather(temp)"],
    ],
    ids=["dropped", "detached", "undone", "only the word"],
)
def test_what_is_gone_already_is_no_obstacle(db, statements):
    for sql in statements:
        db.execute(sql)
    cut(db)
    assert count(db) == 1


def test_ctrl_c_ends_the_statement_and_not_the_connection(db, monkeypatch):
    def interrupted(_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(Channel, "receive", interrupted)
    with pytest.raises(KeyboardInterrupt):
        count(db)
    assert count(db) == 1


def test_executemany_does_not_deny_the_rows_that_it_has_committed(db):
    def rows():
        yield (bytes(300_000),)
        cut(db)
        yield (b"",)

    db.isolation_level = None
    with pytest.raises(sealite.CommitUnknownError, match="earlier rows"):
        db.executemany("insert into t values (?)", rows())
    assert count(db) == 2
