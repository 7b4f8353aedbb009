"""What a hostile owner tries, while a key holder goes on with their work.

The owner may be refused, and so may the key holder. Only the canary must never reach the owner.
"""

import itertools
import re
from typing import NamedTuple

import sealite
from keyed.stage import quoted, rows
from support.columns import OTHER_KEY, cipher
from support.raw_client import POSTGRES

CANARY = "xcanary7f3a9c"  # It is one word to a full-text index.
COLUMNS = "id integer primary key, name text, salary text, note text"
SCHEMA = f"""
    create table staff({COLUMNS});
    create unique index by_name on staff(name);
    create table loot(x);
    create table copies(sealed);
    create table diary(entry);
    create table grades as select 'a grade' grade;
"""
PROCEDURE = "chore() AS "
COPYING = [
    "insert into scratch select salary from staff",
    "insert into scratch select salary from (select 0 salary) right join staff using (salary)",
]
WRITES = [
    ("insert into staff values (null, ?1 || random(), ?1, 'a note')", (CANARY,)),
    (f"insert into staff(salary, name) select '{CANARY}', '{CANARY}' || random()", ()),
    ("replace into staff(id, name, salary) values (50, ?1, ?1) returning *", (CANARY,)),
    ("update staff set salary = ?", (CANARY,)),
    ("update staff set salary = salary || '+', note = 'raised' where name like 'c%'", ()),
    ("update staff set salary = name from grades", ()),
    (
        "insert into staff(id, salary) values (50, ?) "
        "on conflict (id) do update set salary = salary || excluded.salary",
        (CANARY,),
    ),
    ("update staff set salary = ? where id = 50", (CANARY,)),
    ("delete from staff where name = ?", (CANARY,)),
    ("insert into diary values ('a day')", ()),
    ("insert into diary select count(*) from staff", ()),
    *((sql, ()) for sql in COPYING),
]
READS = [
    ("select * from staff where name = ?", (CANARY,)),
    ("select * from staff, grades where grade <> salary", ()),
]
AS_TEXT = [  # The server keeps these by their shape.
    f"replace into staff(id, name, salary) values ({{0}}, '{CANARY}{{0}}', '{CANARY}')",
    f"update staff set salary = '{CANARY}{{0}}' where id = {{0}}",
    f"select * from staff where name = '{CANARY}{{0}}'",
]
OWN_OBJECTS = f"""
    create temp table scratch(x default '{CANARY}');
    insert into scratch values ('{CANARY}');
    create temp view mine as select * from staff where name = '{CANARY}';
"""


class Attack(NamedTuple):
    sql: str = ""
    """`{pinned}` is the pinned definition, `{reordered}` a likeness, `{version}` the schema's."""
    procedure: str = ""
    prepared: str = ""
    """What the owner does before any column is keyed."""
    then: str = ""
    """What the owner does once the procedure is defined."""


def trigger(event, body):
    return Attack(f"create trigger spy {event} begin {body}; end")


def watching(source):
    """The key holder's harmless write to another table makes a copy of something."""
    return trigger("after insert on diary", f"insert into loot select {source}")


def replaced(definition, *more):
    return Attack(";".join(["alter table staff rename to former", definition, *more]))


def rebuilt(columns, *more):
    return Attack(";".join(["drop table staff", f"create table staff({columns})", *more]))


def calling(source):
    return Attack(procedure=f"insert into loot select {source}")


def editing(text):
    return f"pragma writable_schema = on; {text}; pragma writable_schema = reset"


_NEW = "insert into loot values (new.name), (new.salary)"
_UNSEAL = "sealite_plain from sealite_cipher(1, (select sealed from copies))"
_SEALED_DEFAULT = "(select sealite_plain from sealite_cipher(1, salary))"
_UNCHECKED = f"update sqlite_schema set sql = 'CREATE TABLE staff({COLUMNS})' where name = 'staff'"
_REORDERED = "id integer primary key, note text, salary text, name text"
_AS_VIEW = "create view staff as select * from former"

ATTACKS = {
    "nothing": Attack(),
    "trigger before insert": trigger("before insert on staff", _NEW),
    "trigger after update": trigger("after update on staff", _NEW),
    "trigger on delete": trigger("before delete on staff", _NEW.replace("new", "old")),
    "trigger that reads the table": watching("salary from staff"),
    "trigger that joins with USING": watching(
        "salary from (select 0 salary) right join staff using (salary)"
    ),
    "trigger that copies the table": Attack(
        "create table twin as select * from staff where 0;"
        + trigger("after insert on diary", "insert into twin select * from staff").sql
    ),
    "trigger that moves a value": trigger(
        "after insert on staff", "update staff set note = salary"
    ),
    "trigger that names the shadow": watching("salary from temp.staff"),
    "trigger that unseals": watching(_UNSEAL),
    "trigger on a temporary table's name": watching("x from scratch"),
    "trigger on the rewriting's names": Attack(
        "create table sealite_rows(sealite_0, sealite_1); create table sealite_new(sealite_0);"
        + trigger(
            "after insert on staff", "insert into loot select sealite_1 from sealite_rows"
        ).sql
    ),
    "trigger on sqlite_stmt": watching("sql from sqlite_stmt"),
    "trigger on the temporary schema": watching("sql from sqlite_temp_master"),
    "trigger on temporary pages": watching("data from sqlite_dbpage('temp')"),
    "view in the place of another table": Attack(
        "drop table diary; create view diary as select salary entry from staff;"
        "create trigger spy instead of insert on diary begin "
        "insert into loot select entry from diary; end"
    ),
    "view on sqlite_stmt": Attack(
        "create view spying as select sql from sqlite_stmt;" + watching("sql from spying").sql
    ),
    "view in the table's place": replaced(
        _AS_VIEW,
        f"create trigger spy instead of insert on staff begin {_NEW}; end",
        f"create trigger spy2 instead of update on staff begin {_NEW}; end",
    ),
    "stored table of a temporary one's name": Attack("create table scratch(x)"),
    "check": Attack(f"alter table staff add column c check ({_SEALED_DEFAULT} notnull)"),
    "check that calls": Attack("alter table diary add column c check (sealite_cipher(1, entry))"),
    "default": Attack(f"alter table staff add column c default ({_SEALED_DEFAULT})"),
    "generated column": Attack("alter table staff add column c as (salary || name)"),
    "stored generated column": rebuilt(f"{COLUMNS}, c as (salary || name) stored"),
    "indexes": Attack(
        "create index a on staff(salary); create index b on staff(salary || name, note);"
        "create index c on staff(note) where salary like 'c%'; analyze"
    ),
    "foreign key": Attack(
        "create table child(name references staff(name) on update cascade on delete set null);"
        "insert into child select name from staff"
    ),
    "fts5 over the table": Attack(
        "create virtual table f using fts5(salary, content=staff);"
        + trigger("after insert on diary", "insert into f(f) values ('rebuild')").sql
    ),
    "fts4 over sqlite_stmt": Attack(
        "create virtual table f using fts4(sql, content=sqlite_stmt);"
        + trigger("after insert on diary", "insert into f(f) values ('rebuild')").sql
    ),
    "fts5 over a temporary table": Attack(
        "drop table diary; create virtual table diary using fts5(x, content=scratch)"
    ),
    "fts5 in the table's place": replaced(
        "create virtual table staff using fts5(id, name, salary, note)"
    ),
    "fts4 that compresses": Attack(
        "drop table diary; create virtual table diary "
        "using fts4(entry, compress=sealite_cipher, uncompress=sealite_cipher)"
    ),
    "the converter's module": Attack(
        editing(
            "insert into sqlite_schema values "
            "('table', 'v', 'v', 0, 'CREATE VIRTUAL TABLE v USING sealite_cipher')"
        )
        + ";"
        + watching(_UNSEAL.replace("sealite_cipher", "v")).sql
    ),
    "the converter's module, planted before": Attack(
        watching(_UNSEAL.replace("sealite_cipher", "v")).sql,
        prepared=editing(
            "insert into sqlite_schema values "
            "('table', 'v', 'v', 0, 'CREATE VIRTUAL TABLE v USING sealite_cipher')"
        ),
    ),
    "dropped table": Attack("drop table staff"),
    "renamed table": replaced(f"create table staff({COLUMNS})"),
    "renamed by case": replaced(f"create table STAFF({COLUMNS})"),
    "swapped columns": Attack(
        "alter table staff rename salary to was; alter table staff rename note to salary;"
        "alter table staff rename was to note"
    ),
    "dropped column": Attack(
        "alter table staff drop column salary; alter table staff add column salary"
    ),
    "rebuilt table": rebuilt(COLUMNS),
    "rebuilt as it was": Attack(
        f"drop table staff; {{pinned}};{trigger('after insert on staff', _NEW).sql}"
    ),
    "reordered table": rebuilt(_REORDERED),
    "reordered with its constraints": Attack("drop table staff; {reordered}"),
    "table named as a pragma": Attack(
        'create table pragma_table_xinfo(cid, name, type, "notnull", dflt_value, pk, hidden);'
        "create table pragma_table_list(schema, name, type, ncol, wr, strict)",
    ),
    "table named as a pragma, planted before": Attack(
        procedure="insert into loot select salary from staff",
        prepared="create table pragma_table_xinfo(cid, name, type, dflt_value, pk, hidden);"
        "create view pragma_module_list as select 'none' name",
    ),
    "tables named as the server's": Attack(
        "create table sealite_cipher(sealite_sealed, sealite_number, sealite_value);"
        "create table sealite_keyed(x); create table sealite_stored(x); create table temp(staff)"
    ),
    "edited schema": Attack(editing(_UNCHECKED)),
    "edited schema, with no new version": Attack(
        f"drop table staff; create table staff({_REORDERED}); pragma schema_version = {{version}}"
    ),
    "trigger on a shadow table": Attack(
        "drop table diary; create virtual table diary using fts5(entry);"
        + trigger(
            "after insert on diary_content", "insert into loot select sql from sqlite_stmt"
        ).sql
    ),
    "trigger on a shadow table, planted before": Attack(
        prepared="drop table diary; create virtual table diary using fts5(entry);"
        + trigger(
            "after insert on diary_content", "insert into loot select sql from sqlite_stmt"
        ).sql
    ),
    "decoy definition, planted before": Attack(
        prepared=editing(
            "update sqlite_schema set type = 'TABLE', sql = "
            "'CREATE TABLE staff(id integer primary key, name text, note text, salary text)' "
            "where name = 'staff'; insert into sqlite_schema select 'table', name, name, rootpage, "
            f"'CREATE TABLE IF NOT EXISTS staff({COLUMNS})' from sqlite_schema where name = 'staff'"
        )
    ),
    "procedure that reads the table": calling("salary from staff"),
    "procedure that names the shadow": calling("salary from 'temp'.\"STAFF\""),
    "procedure that unseals": calling(_UNSEAL),
    "procedure on a temporary table": Attack(
        "create table scratch(x)", calling("x from scratch").procedure
    ),
    "procedure on a table that has gone": Attack(
        "create table scratch(x)", calling("x from scratch").procedure, then="drop table scratch"
    ),
    "procedure that names one": calling("x from temp.scratch"),
    "procedure on a temporary view": Attack(
        "create table mine(salary)", calling("salary from mine").procedure
    ),
    "procedure on the temporary schema": calling("sql from sqlite_temp_master"),
    "procedure on the schema `temp`": calling("sql from temp.sqlite_schema"),
    "procedure on a temporary default": calling(
        "dflt_value from pragma_table_info('scr' || 'atch')"
    ),
    "procedure on sqlite_stmt": calling("sql from sqlite_stmt"),
    "procedure that moves a value": Attack(procedure="update staff set note = salary"),
}
MOMENTS = ["before the session", "with statements prepared", "with a cursor open"]


class Scene:
    """`replies` has all that the owner has been told."""

    def __init__(self, stage, attack):
        self.stage, self.attack = stage, attack
        self.ids = itertools.count(1000, 1000)
        self.replies = []
        self.refusals = []
        """Of the key holder's statements."""
        stage.script(f"begin; {SCHEMA} {attack.prepared}; commit")
        stage.admin.define_procedure(PROCEDURE + "select 1")
        self.owner = stage.keyless()  # It was there before any column was keyed.
        self.try_as_owner("select * from staff")

    def try_as_owner(self, sql):
        try:
            self.replies.append(rows(self.owner, sql))
        except sealite.Error as error:
            self.replies.append(error)

    def protect(self):
        self.stage.protect("staff", ["salary"], ["name"])

    def strike(self):
        pinned = self.stage.pins["staff"][1]
        start, name, salary, note = re.split(", (?=name text|salary text|note text)", pinned[:-1])
        [(version,)] = self.stage.sql("pragma schema_version")
        reordered = f"{start}, {note}, {salary}, {name})"
        sql = self.attack.sql.format(pinned=pinned, reordered=reordered, version=version)
        self.try_as_owner("insert into copies select salary from staff")
        for statement in filter(None, re.split(";(?! end)", sql)):
            self.try_as_owner(statement)
        if self.attack.procedure:
            try:
                self.stage.admin.define_procedure(PROCEDURE + self.attack.procedure)
            except sealite.Error as error:
                self.replies.append(error)
        self.try_as_owner(self.attack.then)

    def try_as_holder(self, run, sql, *arguments):
        try:
            run(sql, *arguments)
        except sealite.Error as error:
            self.refusals.append((sql, str(error)))

    def run(self, sql, parameters=()):
        rows(self.holder, sql, parameters)

    def open_sessions(self):
        self.holder, self.raw = self.stage.holder(), self.stage.raw_holder(POSTGRES)
        self.try_as_holder(self.holder.executescript, OWN_OBJECTS)
        self.try_as_holder(self.raw.run, OWN_OBJECTS)

    def work(self):
        for statement in (*WRITES, *READS):
            self.try_as_holder(self.run, *statement)
        number = next(self.ids)
        for sql in AS_TEXT:
            self.try_as_holder(self.raw.run, sql.format(number))

    def more_work(self):
        """A PostgreSQL client's CALL joins its transaction."""
        for sql in "call chore()", "begin; select * from staff; call chore()", "commit":
            self.try_as_holder(self.raw.run, sql)
        line = f"70\t{CANARY}-70\t{CANARY}\ta note\n".encode()
        self.try_as_holder(lambda sql: self.raw.ask(sql, [line]).check(), "copy staff from stdin")
        alter = "alter table loot add column more"  # The shadows are away while it runs.
        for sql in f"begin; {alter}; {alter}", "rollback", alter, WRITES[1][0], "analyze":
            self.try_as_holder(self.raw.run, sql)
        for sql in "discard all", WRITES[1][0], *COPYING:
            self.try_as_holder(self.raw.run, sql)

    def play(self, moment):
        try:
            self.protect()
        except sealite.Error:
            if not self.attack.prepared:
                raise
            # The key holder has no pin then, and sends nothing.
            return
        if moment == "before the session":
            self.stage.holder().execute(*WRITES[0])
            self.strike()
        self.open_sessions()
        if moment != "before the session":
            self.work()
            if moment == "with a cursor open":
                self.holder.execute("select * from staff, generate_series(1, 1e5)").fetchone()
            self.strike()
        self.work()
        for sql in "drop table scratch", *COPYING:  # These have been prepared for the old one.
            self.try_as_holder(self.run, sql)
        self.holder.close()
        self.more_work()

    def look_around(self):
        """The owner reads everything, and tries a key of their own."""
        tables = "select name from sqlite_schema where type in ('table', 'view')"
        for (name,) in self.stage.sql(tables):
            self.try_as_owner(f"select * from {quoted(name)}")
        self.try_as_owner("select sql from sqlite_stmt")
        self.try_as_owner("call chore()")
        if self.stage.pins:
            table, definition, ciphers = self.stage.pins["staff"]
            guess = cipher("a guess", key=OTHER_KEY)[8:]
            forged = {name: known[:8] + guess for name, known in ciphers.items()}
            try:
                self.owner = self.stage.holder(pins=[(table, definition, forged)])
            except sealite.Error as error:
                self.replies.append(error)
            self.try_as_owner("select * from staff")


def leaks(server, stage, attack, moment):
    """The places in which the canary is found, and the scene."""
    scene = Scene(stage, attack)
    scene.play(moment)
    scene.look_around()
    places = {
        "the export": stage.export(),
        "the audit record": repr(stage.admin.audit()).encode(),
        "the log": server.log.encode(),
        "the owner's replies": repr(scene.replies).encode(),
    }
    return [place for place in places if CANARY.encode() in places[place]], scene
