"""The types that Describe gives a statement's parameters and results."""

import contextlib

import pytest

from support.users import add_user, define
from support.wire_client import WireClient

SCHEMA = """
create table t(id integer primary key, n int, r real, price numeric(9, 2), paid boolean, name text,
               data blob, day date, at timestamp, key uuid, doc json, loose, cash money);
create index by_paid on t(paid, at);
create table u(id uuid primary key, t_id int, "odd name" bool) without rowid;
create table made(a int, twice real as (a * 2), b bool, thrice int as (a * 3) stored, c blob);
create view v as select id, paid as settled, n + 1 as next from t;
create trigger v_insert instead of insert on v begin insert into t(paid) values (new.settled); end;
create virtual table words using fts5(body);
"""

# A statement, the types of its parameters, and those of its results. What is unknown is text.
CASES = """
select name from t where id = $1 | int8 | text
select 1 from t where $1 < r and paid = $2 and data <> $3 | float8 bool bytea | int8
select 1 from t where day >= $1 and at is $2 and key == $3 | date timestamp uuid | int8
select 1 from t where price is not distinct from $1 and doc = $2 | numeric json | int8
select n is distinct from $1 from t | int8 | bool
select 1 from t where n in ($2, $1) or $3 not in (r, 1.5) | int8 int8 float8 | int8
select 1 from t where at not between $1 and $2 and paid = $3 | timestamp timestamp bool | int8
select 1 from t where day like $1 escape $2 | text text | int8
select 1 from t where (at, id) > ($1, $2) | timestamp int8 | int8
select 1 from t where (paid, n) in (values ($1, $2), ($3, 1)) | bool int8 bool | int8
select id from t order by at desc nulls last limit $1 offset $2 | int8 int8 | int8
select paid from t group by 1 having count(*) > $1 and sum(r) > $2 | int8 float8 | bool
select count(*) c from t group by name having c > $1 | int8 | int8
select coalesce($1, day), ifnull(n, $2), nullif(paid, $3) from t | date int8 bool | date int8 bool
select 1 from t where $1 is null or paid = $1 | bool | int8
select case when $1 then n else $2 end, case paid when $3 then 'a' end from t | bool int8 bool | int8 text
select cast($1 as integer), cast($2 as blob), cast($3 as boolean) | int8 bytea bool | int8 bytea bool
select cast(n as varchar(9)), cast(name as decimal(9, 2)), cast(day as date) from t | | text numeric numeric
select substr(name, $1), round(r, $2), lower($3), substr(data, 2) from t | int8 int8 text | text float8 text bytea
select $1, $2 + 1, $3 * $4, -$5 | text int8 numeric numeric numeric | text int8 numeric numeric
select count(*), sum(n), avg(n), min(day), max(key), total(n), sum(price) from t | | int8 int8 float8 date uuid float8 numeric
select n / 2, n * 1.5, price + r, paid + paid, name + 1, n % 2 << 1 from t | | int8 float8 numeric int8 numeric int8
select n > 1, not n, exists (select * from u), n isnull, n not null, true from t | | bool bool bool bool bool bool
select 1, 1e-3, .5, 0x1e, 'a' || 1, x'00', null, 9223372036854775808 | | int8 float8 float8 int8 text bytea text numeric
select 1 + 2 * 3 = 7, 1 = 2 + 0.5, not 1 + 0.5, (1 < 2) + 1, - 1 || 2 | | bool bool bool int8 text
select date(at), datetime('now'), current_date, unixepoch(), julianday(at) from t | | date timestamp date int8 float8
select row_number() over (order by n), lag(day, $1) over w from t window w as (partition by n = $2) | int8 int8 | int8 date
select sum(r) filter (where paid = $1) over (order by n rows between $2 preceding and $3 following) from t | bool int8 int8 | float8
select doc ->> '$.a', doc -> 'a', json_extract(doc, $1), loose, max(cash) from t | text | text text text text text
select u.id, max(t.id) from t join u on t_id = t.id and u.id = $1 where main.t.id = $2 | uuid int8 | uuid int8
select 1 from t a left join (u b cross join made) on b.id = $1 and c = $2 where a.id = $3 | uuid bytea int8 | int8
select 1 from t where id in (select t_id from u where id = $1 and paid = $2) and id = $3 | uuid bool int8 | int8
select (select max(id) from u), "odd name" = $1, [t_id] + 1 from u not indexed | bool | uuid bool int8
select *, n + 1 from (select n, max(day) as last from t) where last = $1 | date | int8 date int8
select made.*, count(*) from made, u where made.rowid = $1 | int8 | int8 float8 bool int8 bytea int8
with t(id) as (select paid from main.t) select max(id) from t where id = $1 | bool | bool
with a as (select n from t), t as (select '' as n) select 1 from a where n = $1 | text | int8
with recursive c(x) as (select $1 union all select x + 1 from c where x < $2) select x from c | int8 int8 | int8
select $1, max(n) from t union all select day, 0.5 from t order by 1 limit $2 | date int8 | date float8
select column1 from (values ($1), ($2)) where column1 > 0.5 | float8 float8 | float8
select 1 from v where settled = $1 and next > $2 | bool text | int8
select value * 2 from generate_series($1, $2) where value > $3 | int8 int8 int8 | int8
select 1 from t where id in (select value from json_each($1)) | text | int8
select bm25(words) from words where words match $1 and rowid > $2 | text int8 | float8
select 1 from t where id = $1 or name = $1 | text | int8
select 1 from t where n = $1 or r = $1 | float8 | int8
select 1 from t where paid = ? and n in (select ? from u) and data = ? | bool int8 bytea | int8
select :a = paid, ?3 = n from t where day = :b and paid = :a | bool text int8 date | bool bool
insert into t(paid, data, at) values ($1, $2, $3), ($4, x'', '2024-01-01') | bool bytea timestamp bool |
insert or replace into u values ($1, $2, $3) returning t_id + 1, * | uuid int8 bool | int8 uuid int8 bool
insert into made values ($1, $2, $3) | int8 bool bytea |
insert into v(settled) values ($1) | bool |
insert into u select $1, id, $2 from t where r > $3 | uuid bool float8 |
insert into u as x(id) values ($1) on conflict (id) do update set t_id = x.t_id + $2, "odd name" = $3 where excluded.t_id > $4 | uuid int8 bool int8 |
with new(a) as (values ($1)) insert into t(day) select a from new where true on conflict do nothing | date |
update t set n = n + $1, paid = $2, (day, key) = ($3, $4) where id = $5 | int8 bool date uuid int8 |
update t set paid = "odd name" or $1 from u where u.id = $2 returning max(r, 0) | bool uuid | float8
delete from t indexed by by_paid where paid = $1 returning id, at < $2 | bool timestamp | int8 bool
call pay($2, 1, $1, $3) | bytea int8 text | float8 int8 bool
"""  # noqa: E501


@pytest.fixture(scope="module")
def client(server):
    with contextlib.closing(WireClient(server.load_profile())) as opened:
        opened.simple(SCHEMA).check()
        define(
            server,
            "pay(id INTEGER, tip REAL, proof BLOB, note ANY) AS "
            "select sum(n) + :tip, count(*), :id > 0 from t",
        )
        yield opened


@pytest.mark.parametrize("case", CASES.strip().splitlines(), ids=lambda case: case[:50])
def test_description(client, case):
    sql, parameters, columns = (part.strip() for part in case.rsplit("|", 2))
    answer = client.describe(sql).check()
    assert (answer.parameters, answer.columns) == (parameters, columns)


def test_a_given_type_stands_and_types_what_is_made_of_it(client):
    answer = client.describe("select $1 * 2, $2 + $1, $3 from t where paid = $3", b"", "int4")
    assert (answer.parameters, answer.columns) == ("int4 int8 bool", "int8 int8 bool")


def test_a_long_chain_of_queries_is_followed_but_mixed_numbering_is_not(client):
    tables = ", ".join(f"c{n} as (select n from c{n - 1})" for n in range(1, 150))
    chain = client.describe(f"with c0 as (select n from t), {tables} select n + $1 from c149")
    assert chain.check().parameters == "int8"
    mixed = client.describe("select 1 from t where n = $1 and paid = ?").check()
    assert mixed.parameters == "text text"


def test_a_statement_with_many_parameters(client):
    rows = ", ".join(f"(${n}, ${n + 1})" for n in range(1, 2000, 2))
    answer = client.describe(f"insert into t(paid, data) values {rows}").check()
    assert answer.parameters.split() == ["bool", "bytea"] * 1000


def test_a_user_with_grants_gets_the_types_that_table_xinfo_shows_and_no_more(server, client):
    profile = add_user(server, "clerk", "grants", "insert:made", "select:t.n")
    with contextlib.closing(WireClient(profile)) as clerk:
        assert clerk.simple("select type from pragma_table_xinfo('made')").check().rows
        assert (
            clerk.describe("insert into made values ($1, $2, $3)").parameters == "int8 bool bytea"
        )
        assert clerk.describe("select max(n) from t where n > $1").columns == "int8"
        for sql in ("select * from made", "select n from t where paid = $1", "call pay($1)"):
            assert clerk.untyped(sql, *["1"] * sql.count("$")).sqlstate == "42501"
        hidden = clerk.describe("call pay($1, $2, $3, $4)").check()
        assert (hidden.parameters, hidden.columns) == ("text text text text", "")
