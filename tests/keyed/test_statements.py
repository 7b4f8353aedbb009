"""Indexes, refusals, and the cases in which a keyed table once differed from a plain one."""

import contextlib

import pytest

import sealite
from keyed.refusals import REFUSALS
from keyed.stage import rows
from keyed.test_differential import local_sqlite, outcome
from keyed.workload import Statement
from support import CHECKOUT
from support.raw_client import not_authorized

PEOPLE = """
    create table people(id int primary key, name text, town text, pay real) {};
    create unique index by_name on people(name);
    create index by_town on people(town, id);
    insert into people select value, 'name ' || value, 'town ' || (value / 2), 0
        from generate_series(1, 500);
    create table wanted as select 7 id, 'name 7' name;
"""
LOOKUPS = [
    "select pay from people where id = 7",
    "select pay from people where id = '7'",
    "select pay from people where id in (7, 8)",
    "select pay from people where name = 'name 7'",
    "select pay from people where name is 'name 7'",
    "select pay from people where name in ('name 7', 'name 8')",
    "select pay from people where id in (select id from wanted)",
    "select pay from people where town = 'town 3' and pay = 0",
    "select pay from wanted join people using (id)",
    "select pay from people join wanted using (name)",
    "select b.pay from people a join people b using (town) where a.id = 7",
    "update people set pay = pay + 1 where name = 'name 7' returning id",
    "update people set pay = 1 from wanted where wanted.id = people.id returning id",
    "insert into people(id) values (7) on conflict do update set pay = pay + 1 returning id",
    "delete from people where id = 7 returning id",
]


def steps(db, sql):
    """How many instructions SQLite runs for it, with the server's own queries on the table."""
    count = "select total(nstep) from sqlite_stmt"
    db.execute("begin")
    [(before,)] = rows(db, count)
    assert rows(db, sql)
    [(after,)] = rows(db, count)
    db.rollback()
    return after - before


@pytest.mark.parametrize("ending", ["", "without rowid"])
def test_deterministic_columns_use_their_indexes(stage, ending):
    stage.script(PEOPLE.format(ending))
    stage.protect("people", ["pay"], ["id", "name", "town"])
    assert steps(stage.holder(), "select pay from people where id + 0 = 7") > 4000
    db = stage.holder()
    assert {sql: count for sql in LOOKUPS if not 0 < (count := steps(db, sql)) < 1000} == {}


CASES = {
    "an alias in FROM": "update t set k = q.i from o q where q.i = t.d",
    "joins in FROM": "update t set k = p.i from o q left join o p using (i) where q.i = t.d",
    "a column named as a number": "insert into t(id) values (1) on conflict do update set k = (1)",
    "IN with numbers": "select id from t where s in (select i from o)",
    "IN with no affinity": "select id from t where s in (select v from o)",
    "IN with a collation": "select id from t where s in (select c collate nocase from o)",
    "IN on a plain column": "delete from t where p in (select i from o)",
    "no affinity for excluded": "insert into t(id, d) values (1, 12) on conflict (id) "
    "do update set k = excluded.d = '12'",
    "IN with a row": "select id from t where (s, d) in (select i, i from o)",
    "rows of mixed affinities": "insert into t(k) select c from o union all select i from o",
    "values of mixed affinities": "insert into t(k) values (cast(1 as text)), (2), (3 in (3))",
    "an integer that no REAL equals": "delete from w where r = 9007199254740993",
    "OR on a table without rowid": "select x, y from w where x = 1 or y = 2",
    "a collation on the other side": "update c set f = (k = n) where id = 1",
    "a query without SELECT": "update t set p = (with k(a) as (values (5)) values (5 in k)) "
    "where id = 1",
    "words as defaults": "insert into t(id) values (3)",
}


def test_cases_that_once_differed(stage):
    schema = """
        create table t(id integer primary key, k default "two words", w not null default word,
            d int, s text, p text, "1", "(");
        insert into t(id, w, d, s, p) values (1, 'w', 12, '12', '12'), (2, 'w', 0, 'a', 'a');
        create table w(id int primary key, x int, y int, r real) without rowid;
        create index by_x on w(x);
        create index by_y on w(y);
        insert into w values (1, 1, 1, 9007199254740992.0), (2, 2, 2, 0);
        create table o(i integer, v, c text);
        insert into o values (12, 12, 'A');
        create table c(id integer primary key, k text, n text collate nocase, f);
        insert into c values (1, 'a', 'A', null);
    """
    stage.script(schema)
    stage.protect("t", ["k", "w", "1", "("], ["d", "s"])
    stage.protect("w", deterministic=["r"])
    stage.protect("c", ["k"])
    keyed, differing = stage.holder(), {}
    with local_sqlite() as plain:
        plain.executescript(schema)
        for name, case in CASES.items():
            script = "begin", case, "select * from t, w, c", "rollback"
            got, expected = (
                [outcome(db, Statement(sql, (), False, ())) for sql in script]
                for db in (keyed, plain)
            )
            if got != expected:
                differing[name] = got[1:3], expected[1:3]
    assert differing == {}


REFUSED = {
    "select k from main.t": "without `main.`",
    "insert into 'MAIN' /**/ . [t](k) values (1)": "without `main.`",
    "select * from sealite_cipher(1, 2)": "tables of its own",
    "drop table sealite_cipher": "tables of its own",
    "pragma temp_store = memory": "tables of its own",
    "drop table t": "cannot change the definition",
    "drop table temp.t": "cannot change the definition",
    "alter table t rename to u": "cannot change the definition",
    "alter table t add column more": "cannot change the definition",
    "alter table other rename to t": "cannot change the definition",
    "create index i on t(id)": "cannot change the definition",
    "create temp trigger g after insert on t begin select 1; end": "cannot change the definition",
    "select * from whole": "as ciphertext",
    "insert into feeder values (1)": "may write a keyed table",
    "insert into other select k from t": "only pinned and temporary",
    "update other set x = (select k from t)": "only pinned and temporary",
    "delete from other where x in (select k from t)": "only pinned and temporary",
    "create table copied as select k from t": "only pinned and temporary",
    "update t set (id, k) = (1, 2)": "one by one",
    "delete from t returning k + 1": "no expression over one",
    "select * from pragma_table_info('t')": "give the schema 'main'",
    "insert into cased(id) values (1) on conflict do update set n = 1 where k = n": "collation",
    "insert into t as excluded(id) values (1) on conflict do update set k = k": "as excluded",
    "select * from same where d = -9223372036854775808.0": "whole REAL",
    "select * from tidying": "not authorized to use function: optimize",
    "insert into watched values ('pragma_table_info')": "client's own statement",
    "/*rewritten*/ update main.t set k = 1": "that comment",
}


@pytest.fixture
def db(stage):
    stage.script(
        """create table t(id integer primary key, k int not null default 5);
        insert into t values (1, 7);
        create table cased(id integer primary key, k, n collate nocase);
        create table same(d int);
        create virtual table words using fts4(x);
        create view tidying as select optimize(words) from words;
        create table watched(x);
        create trigger watching after insert on watched begin
            insert into other select name from pragma_table_info('scratch'); end;
        create table other as select 7 x;
        create view whole as select * from t;
        create view part as select id from t;
        create table feeder(x);
        create trigger feeding after insert on feeder begin insert into t(k) values (new.x); end"""
    )
    stage.protect("t", ["k"])
    stage.protect("cased", ["k"])
    stage.protect("same", deterministic=["d"])
    return stage.holder()


def test_what_cannot_be_done_exactly_is_refused_by_name(stage, db):
    before, said = stage.export(), {}
    for sql in REFUSED:
        with pytest.raises(sealite.Error) as error:
            rows(db, sql)
        said[sql] = str(error.value)
        assert rows(db, "select * from t") == [(1, 7)]
    assert {sql: said[sql] for sql in REFUSED if REFUSED[sql] not in said[sql]} == {}
    assert stage.export() == before


def test_what_stays_within_the_rules_works(stage, db):
    db.executescript(
        """create temp table scratch as select k from t;
        create temp view doubled as select k * 2 from t;
        create table if not exists t(x);
        insert into other select id from t;
        analyze; reindex; vacuum"""
    )
    assert rows(db, "select * from scratch, doubled, part") == [(7, 14, 1)]
    assert rows(db, "pragma table_info(t)") == stage.sql("pragma table_info(t)")
    assert rows(db, "pragma integrity_check") == [("ok",)]
    assert rows(db, "insert into t default values returning id, k") == [(2, 5)]


@pytest.mark.parametrize("before", ["", "begin; savepoint s"])
def test_the_shadows_outlast_an_alter_of_another_table(stage, db, before):
    """They are taken away while it runs."""
    stage.script("create index by_id on t(id); drop view whole; drop trigger feeding")
    db.executescript(before)
    for change in "rename x to y", "drop column missing", "add column z check (0)", "rename to o":
        with contextlib.suppress(sealite.DatabaseError):
            db.execute(f"alter table other {change}")
        assert rows(db, "select k from t") == [(7,)]
    assert rows(db, "select y from o") == [(7,)]
    db.rollback()
    assert rows(db, "update t set k = k + 1 returning k") == [(8,)]
    open_cursor = db.execute("select k from t, generate_series(1, 1e5)")
    with contextlib.suppress(sealite.DatabaseError):
        db.execute("alter table feeder rename to fed")
    assert set(open_cursor) == {(8,)}
    assert rows(db, "select k from t") == [(8,)]


def test_a_key_holder_sees_a_column_without_its_key_as_ciphertext(stage, db):
    stage.script("create table u(a, b); insert into u values (1, 2)")
    stage.protect("u", ["a", "b"])
    table, definition, ciphers = stage.pins["u"]
    partly = stage.holder(pins=[(table, definition, {"a": ciphers["a"]})])
    assert rows(partly, "select a, typeof(b) from u") == [(1, "blob")]
    with pytest.raises(sealite.IntegrityError, match="sealite keyed column"):
        partly.execute("update u set b = 3")
    with not_authorized("not as it was pinned"):
        rows(stage.holder(pins=[(table, definition + " ", ciphers)]), "select a from u")


def test_the_guide_lists_each_refusal():
    guide = " ".join((CHECKOUT / "docs/guide/columns.md").read_text().split())
    assert [words for words in REFUSALS.values() if words not in guide] == []
