"""Stock psql, through `sealite exec`."""

import textwrap

import pytest

from support.instance import Instance

SCHEMA = """
    create table customers(id serial primary key, name text not null unique, good bool default 1);
    create table "Order.Lines"(
        customer int references customers(id) on delete cascade, n int, primary key (customer, n));
    create index by_name on customers(lower(name)) where good;
    create view names as select name from customers;
    create trigger tidy after delete on customers begin select 1; end;
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Instance(tmp_path_factory.mktemp("psql") / "instance").start() as instance:
        psql(instance, SCHEMA)
        yield instance


def run(server, script, *options):
    return server.exec("psql", "-X", "-q", "-v", "ON_ERROR_STOP=1", *options, input=script)


def psql(server, script, *options):
    result = run(server, script, *options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def lines(text):
    return [line.rstrip() for line in textwrap.dedent(text).splitlines() if line.strip()]


def test_lists(server):
    script = "\\dt\n\\dv\n\\di\n\\dt main.CUST*\ncreate temp table zz(x);\n\\dt z?"
    assert lines(psql(server, script, "-At")) == [
        "main|Order.Lines|table|sealite",
        "main|customers|table|sealite",
        "main|names|view|sealite",
        "main|by_name|index|sealite|customers",
        "main|customers|table|sealite",
        "temp|zz|table|sealite",
    ]


def test_describe(server):
    output = psql(server, '\\d customers\n\\d "Order.Lines"\n\\d names')
    assert [line.strip() for line in lines(output)] == [
        line.strip()
        for line in lines("""
        Table "main.customers"
         Column |  Type   | Collation | Nullable | Default
        --------+---------+-----------+----------+---------
         id     | integer |           |          |
         name   | text    |           | not null |
         good   | bool    |           |          | 1
        Indexes:
            "rowid" PRIMARY KEY, btree (id)
            "by_name" btree (lower(name)) where good
            "sqlite_autoindex_customers_1" UNIQUE CONSTRAINT, btree (name)
        Referenced by:
            TABLE "Order.Lines" CONSTRAINT "Order.Lines_customer_fkey" \
FOREIGN KEY (customer) REFERENCES customers(id) ON DELETE CASCADE
        Triggers:
            tidy after delete on customers begin select 1;
        end
        Table "main.Order.Lines"
          Column  | Type | Collation | Nullable | Default
        ----------+------+-----------+----------+---------
         customer | int  |           |          |
         n        | int  |           |          |
        Indexes:
            "sqlite_autoindex_Order.Lines_1" PRIMARY KEY, btree (customer, n)
        Foreign-key constraints:
            "Order.Lines_customer_fkey" \
FOREIGN KEY (customer) REFERENCES customers(id) ON DELETE CASCADE
        View "main.names"
         Column | Type | Collation | Nullable | Default
        --------+------+-----------+----------+---------
         name   | text |           |          |
        """)
    ]


def test_what_cannot_be_described_says_so(server):
    result = server.exec("psql", "-X", input="\\d absent\n\\d+ customers\n\\dt+")
    assert 'Did not find any relation named "absent"' in result.stderr
    assert result.stderr.count("leave out the +") == 2


def test_copy_both_ways(server, tmp_path):
    text = 'a,b,c\n1,t,"two\nlines, ""quoted"""\n2,f,\n3,,""\n'
    (tmp_path / "in.csv").write_text(text)
    script = f"""create temp table t(a int, b bool, c text);
        \\copy t from '{tmp_path}/in.csv' csv header
        \\copy t to '{tmp_path}/out.csv' with (format csv, header)
        copy t (a) from stdin;\n4\n\\.
        \\copy (select sum(a), sum(b) from t) to stdout
    """
    assert psql(server, script) == "10\t1\n"
    assert (tmp_path / "out.csv").read_text() == text


def test_values_that_do_not_fit_are_shown_as_they_are(server):
    script = "create temp table t(a bool); insert into t values (1), (2), ('?'); select * from t"
    assert psql(server, script, "-At") == "t\n2\n?\n"


def test_a_triggers_body_neither_runs_nor_commits(server):
    script = """create temp table t(x); create temp table log(x);
        begin;
        create temp trigger note after insert on t begin
            insert into log values (case when new.x then 'a;' end);
            insert into log values ('b'); -- end;
        end;
        insert into t values (1);
        select * from log;
        rollback;
        insert into t values (1);
        select count(*) from log;
    """
    assert psql(server, script, "-At") == "a;\nb\n0\n"


def test_a_trigger_without_its_end_is_an_error(server):
    result = run(server, "create trigger x after insert on customers begin select 1; commit;")
    assert "will be created at its END" in result.stderr
    assert "has no END" in result.stderr
    assert result.returncode != 0
