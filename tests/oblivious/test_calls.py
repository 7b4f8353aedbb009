"""A caller cannot choose, by budgets or formats, whether a CALL commits."""

import contextlib
from dataclasses import replace

import pytest

import sealite
from sealite import _messages as m
from sealite_manifest.charter import Charter
from sealite_manifest.oblivious import Oblivious
from support.audit import AuditTrail
from support.oblivious import Watched, over_budget
from support.raw_client import NATIVE, POSTGRES, RawClient, extended
from support.users import add_user, define
from support.wire_client import WireClient, bind

ACCESSES, REPLY_BYTES = 12, 4000
COUNT = "update draws set n = n + 1;"
SCAN = "select max(hex(body)) > '' from t where id <= 10"
PROCEDURES = (
    "spend(size INTEGER) AS select zeroblob(:size) s",
    f"draw(size INTEGER) AS {COUNT} select zeroblob(:size) d",
    f"scan() AS {COUNT} {SCAN}",
)
ROLES = {
    "procedures": (),
    "read-only": ("call:*",),
    "grants": ("select:t", "call:*"),
    "read-write": (),
}
callers_with_sql = pytest.mark.parametrize("role", ["read-only", "grants"])


@pytest.fixture(scope="module")
def chartered(tmp_path_factory):
    with Watched(tmp_path_factory.mktemp("chartered") / "instance") as instance:
        instance.create().sql("create table draws as select 0 n")
        define(instance, *PROCEDURES)
        file = instance.directory / "charter.toml"
        replace(Charter.load(file), oblivious=Oblivious(ACCESSES, REPLY_BYTES)).save(file)
        instance.limit(cache_size="1MiB")
        instance.users = {role: add_user(instance, role, role, *ROLES[role]) for role in ROLES}
        instance.users["owner"] = instance.load_profile()
        yield instance


@pytest.fixture
def instance(chartered):
    with chartered.cleanup:
        yield chartered


@pytest.fixture
def commits(instance):
    """Gives the number of calls that have committed since the last time."""
    db = instance.session()

    def take():
        [(count,)] = db.execute("select n from draws").fetchall()
        db.execute("update draws set n = 0")
        return count

    take()
    return take


@callers_with_sql
def test_a_smaller_budget_does_not_fail_a_call(instance, commits, role):
    db = instance.session(instance.users[role])
    db.execute("call draw(1)")
    db.execute("pragma sealite_budget = 1")
    assert db.execute("call draw(2000)").fetchall() == [(bytes(2000),)]
    assert commits() == 2
    with over_budget("accesses"):  # It still binds the user's own SQL.
        db.execute("select substr(body, 1, 2000) from t where id = 1").fetchall()


@callers_with_sql
def test_a_smaller_reply_withholds_the_rows_but_does_not_undo_the_call(instance, commits, role):
    db = instance.session(instance.users[role])
    db.execute("pragma sealite_reply_budget = 1")
    with pytest.raises(sealite.DatabaseError, match="draw has committed"):
        db.execute("call draw(2000)")
    assert commits() == 1


@callers_with_sql
@pytest.mark.parametrize(
    ("pragma", "call", "unit"),
    [
        ("sealite_budget = 0", "scan()", "accesses"),
        ("sealite_budget = 64", "scan()", "accesses"),
        ("sealite_reply_budget = 0", "draw(5000)", "bytes"),
        ("sealite_reply_budget = 20000", "draw(5000)", "bytes"),
    ],
)
def test_a_larger_budget_does_not_save_one(instance, commits, role, pragma, call, unit):
    db = instance.session(instance.users[role])
    db.execute(f"pragma {pragma}")
    with over_budget(unit):
        db.execute(f"call {call}").fetchall()
    assert commits() == 0


def test_a_larger_budget_still_pads_it(instance):
    db, sizes = instance.relayed(instance.users["read-only"])

    def bytes_written():
        instance.recorder.take()
        db.executescript("call draw(1)")
        calls = instance.recorder.take()
        return sum(size for kind, file, _, size in calls if (kind, file) == ("write", "blocks"))

    bytes_written()
    usual = min(bytes_written() for _ in range(3))
    db.executescript("pragma sealite_budget = 128; pragma sealite_reply_budget = 20000")
    sizes()
    assert bytes_written() > 1.5 * usual
    assert sizes() == [20000]


@pytest.mark.parametrize("role", ["owner", "read-write"])
def test_a_writers_budgets_apply_to_their_calls(instance, commits, role):
    db = instance.session(instance.users[role])
    db.executescript("pragma sealite_budget = 64; pragma sealite_reply_budget = 20000")
    assert db.execute("call scan()").fetchall() == [(1,)]
    assert db.execute("call draw(5000)").fetchall() == [(bytes(5000),)]
    db.execute("pragma sealite_reply_budget = 1")
    with over_budget("bytes"):
        db.execute("call draw(2000)")
    db.execute("pragma sealite_budget = 1")
    with over_budget("accesses"):
        db.execute("call draw(1)")
    assert commits() == 2


@pytest.mark.parametrize("role", ["procedures", "read-only"])
@pytest.mark.parametrize("spent", [0, 1000, 2500, 3300, 3600])
def test_spending_the_reply_first_does_not_undo_a_call(instance, commits, role, spent):
    db, sizes = instance.relayed(instance.users[role])
    script = f"call spend({spent}); call draw(2000)"
    if spent + 2000 < REPLY_BYTES:
        db.executescript(script)
    else:
        with pytest.raises(sealite.DatabaseError, match="draw has committed"):
            db.executescript(script)
    assert commits() == 1
    with over_budget("bytes"):
        db.executescript(f"call spend({spent}); call draw(5000)")
    assert commits() == 0
    assert set(sizes()) == {REPLY_BYTES}


def test_nor_does_the_form_of_the_request_decide(instance, commits):
    """A blob is twice as long in text as in binary, and descriptions take room too."""
    describe = m.parse(b"", "call spend(1)") + m.describe_statement(b"") * 40
    forms = {
        "text": (POSTGRES, m.query),
        "binary": (POSTGRES, lambda call: extended(call) + m.SYNC),
        "native": (NATIVE, m.query),
        "after rows": (NATIVE, lambda call: extended("call spend(3000)") + extended(call) + m.SYNC),
        "after descriptions": (NATIVE, lambda call: describe + extended(call) + m.SYNC),
    }
    sizes = [100, 1500, 2500, *range(3660, 3780, 15), 5000]
    committed = {name: [] for name in forms}
    for name, (settings, request) in forms.items():
        with RawClient(instance.users["procedures"], settings) as client:
            for size in sizes:
                error = client.exchange(request(f"call draw({size})")).error
                count = commits()
                assert count == (error is None or "has committed" in str(error)), (name, size)
                committed[name] += [size] * count
    assert committed == dict.fromkeys(forms, committed["native"])
    assert 1500 in committed["native"]
    assert 5000 not in committed["native"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("select refuse('wrong')", "wrong"),
        ("insert into t(id) values (1)", "constraint"),
        (SCAN, "accesses"),
        ("select zeroblob(5000)", "bytes"),
    ],
    ids=["refusal", "constraint", "accesses", "bytes"],
)
def test_a_failed_call_leaves_its_trace(instance, commits, body, cause):
    define(instance, f"traced() AUDIT FAILURES AS {COUNT} {body}")
    trail = AuditTrail(instance.profile)
    db, sizes = instance.relayed(instance.users["procedures"])
    with pytest.raises(sealite.DatabaseError, match=cause):
        db.executescript("call traced()")
    assert trail.take() == [("procedures", "call failed", "traced")]
    assert (sizes(), commits()) == ([REPLY_BYTES], 0)


def test_a_transaction_ends_alike_whether_its_audited_call_failed_or_not(instance):
    define(instance, "probe(x INTEGER) AUDIT FAILURES AS select refuse('no') where :x")
    db = instance.session(instance.users["read-write"])

    def syncs(fails):
        db.execute("begin")
        with pytest.raises(sealite.DatabaseError) if fails else contextlib.nullcontext():
            db.execute("call probe(?)", (fails,))
        db.execute("select name from t where id = 1").fetchall()
        instance.recorder.take()
        db.execute("commit")
        return sum(call[:2] == ("sync", "blocks") for call in instance.recorder.take())

    assert min(syncs(False) for _ in range(3)) == min(syncs(True) for _ in range(3))


def test_the_inference_of_types_makes_no_access(instance):
    def blocks_read():
        return sum(call[:2] == ("read", "blocks") for call in instance.recorder.take())

    instance.session().execute("create view names as select id, name from t")
    with contextlib.closing(WireClient(instance.users["owner"])) as client:
        client.simple("select 1 from names where id = 1").check()
        assert blocks_read() > 0
        sql = "select *, t.id + 1 from t, names where t.id = $1 and names.id = $1"
        assert client.describe(sql).parameters == "int8"
        client.send(bind(["1"])).check()
        assert blocks_read() == 0


def test_a_write_whose_commit_fails_sends_no_row(instance):
    with RawClient(instance.users["owner"], POSTGRES) as client:
        client.run("create table children(parent references t deferrable initially deferred)")
        client.run("pragma foreign_keys = on")
        reply = client.ask("insert into children values (-1) returning 'provisional'")
    assert (reply.error.sqlstate, reply.rows) == ("23503", [])


def test_an_open_cursor_does_not_put_off_a_trace(make_instance):
    instance = make_instance().start("--oblivious")
    instance.sql("create table many as select value from generate_series(1, 20000)")
    define(instance, "guess(x TEXT) AUDIT FAILURES AS select refuse('no') where :x <> 'sesame'")
    reader = add_user(instance, "reader", "read-only", "call:guess")
    with contextlib.closing(sealite.connect(reader, isolation_level=None)) as db:
        cursor = db.execute("select * from many")
        for guess in "wrong", "sesame":
            with pytest.raises(sealite.OperationalError, match="cursor has the turn"):
                db.execute("call guess(?)", (guess,))
        cursor.close()
