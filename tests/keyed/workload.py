"""Random statements whose outcome SQL defines, whichever plan SQLite chooses.

So a LIMIT follows a total order, and a write that could depend on the order of rows has only one.
"""

import re
from typing import NamedTuple

from keyed.schemas import BARE_NAMES
from keyed.stage import quoted

_VALUES = [
    *(None, None, 0, 1, 1, 2, 3, 7, 12, -3, 2**53 + 1, 2**63 - 1, -(2**63)),
    *(0.5, 2.5, -0.25, 1.0, 2.0, -0.0, 2.0**53, 2.0**63, 1e300),
    *("", "a", "A", "a ", "ab", "B", "é", "it's", "1", "2", "12", "1.0", "2.5", " 7", "1e1", "3x"),
    *("9223372036854775808", "where, (", b"", b"1", b"a", b"\0\xff"),
]
_COMPARISONS = ["=", "=", "=", "==", "<>", "<", "<=", ">", ">=", "is", "is not", "is distinct from"]
_SPACES = ["\n", "  ", " /* set, from ( */ ", " -- where ')\n", "/**/"]
_CONFLICTS = ["", "", "", "or ignore", "or replace", "or abort", "or fail", "or rollback"]
_IDS = 16


class Statement(NamedTuple):
    sql: str
    parameters: tuple | dict
    is_ordered: bool
    blurred: tuple[type, ...]
    """Of these types, any value may stand for those that compare as equal to it."""


class Workload:
    """While a statement is built, a mark stands for each name and value in it.

    A scope is a list of (qualifier, table). The qualifier of a lone table may be left out.
    """

    styles = ("", "", "?", "?", "?1", ":", "@", "$")
    """Of parameters. The empty one has none."""

    def __init__(self, rng, tables):
        self.rng, self.tables = rng, tables
        self._pieces = []
        self._blurred = ()

    def _either(self, *choices):
        return self.rng.choice(choices)

    def _maybe(self, chance, make):
        return make() if self.rng.random() < chance else ""

    def _several(self, make, most):
        return ", ".join(make() for _ in range(self.rng.randint(1, most)))

    def _mark(self, kind, piece):
        self._pieces.append((kind, piece))
        return f"\0{len(self._pieces) - 1}\0"

    def _name(self, name):
        name = name.upper() if name.isascii() and self.rng.random() < 0.1 else name
        forms = [quoted(name), f"[{name}]", f"`{name}`"]
        is_bare = name.lower() in (*BARE_NAMES, "id", "t", "u", "plain", "parent")
        return self._mark("text", self.rng.choice(forms + [name] * 6 * is_bare))

    def _value(self, column=None):
        if column and column.name in ("id", "parent"):
            number = self.rng.randrange(_IDS)
            return self._mark("value", self._either(number, number, str(number), float(number)))
        value = self.rng.choice(_VALUES)
        is_refused = column and not column.holds_whole_reals and isinstance(value, float)
        return self._mark("value", 0.5 if is_refused else value)

    def _finish(self, sql, is_ordered=False):
        style = self._either(*self.styles)
        values = []

        def spell(mark):
            kind, piece = self._pieces[int(mark[1])]
            if kind == "text":
                return piece
            if not style or self.rng.random() < 0.2:
                return _literal(piece)
            values.append(piece)
            return {"?": "?", "?1": f"?{len(values)}"}.get(style, f"{style}p{len(values)}")

        if self.rng.random() < 0.2:
            sql = re.sub(" ", lambda _: self._either(*_SPACES, *" " * 9), f" {sql} ")
        sql = re.sub("\0(\\d+)\0", spell, sql) + self._either("", "", ";")
        named = {f"p{number}": value for number, value in enumerate(values, 1)}
        made = Statement(
            sql, tuple(values) if style[:1] in "?" else named, is_ordered, self._blurred
        )
        self._pieces, self._blurred = [], ()
        return made

    # Expressions

    def _column(self, scope, name=None):
        qualifier, table = self.rng.choice(scope)
        name = self._name(name or self.rng.choice(table.columns).name)
        is_bare = len(scope) == 1 and self.rng.random() < 0.6
        return name if is_bare else f"{self._name(qualifier)}.{name}"

    def _operand(self, scope):
        return self._column(scope) if self.rng.random() < 0.6 else self._value()

    def _expression(self, scope, depth=2):
        if depth == 0 or self.rng.random() < 0.45:
            return self._operand(scope)
        one, other = (self._expression(scope, depth - 1) for _ in range(2))
        return self._either(
            lambda: f"({one} {self._either('+', '-', '*', '/', '%', '||')} {other})",
            lambda: f"{self._either('typeof', 'length', 'upper', 'hex', '- ', '+')}({one})",
            lambda: f"{self._either('coalesce', 'nullif', 'max', 'instr')}({one}, {other})",
            lambda: f"cast({one} as {self._either('text', 'integer', 'real', 'numeric')})",
            lambda: f"case when {self._test(scope, depth - 1)} then {one} else {other} end",
            lambda: f"({self._test(scope, depth - 1)})",
        )()

    def _test(self, scope, depth=2):
        column = self._column(scope)
        compare = self.rng.choice(_COMPARISONS)
        simple = [
            lambda: f"{column} {compare} {self._value()}",
            lambda: f"{column} = {self._value()}",
            lambda: f"{self._value()} {compare} {column}",
            lambda: f"{column} {compare} {self._column(scope)}",
            lambda: f"{column} {self._either('in', 'not in')} ({self._several(self._value, 4)})",
            lambda: f"{column} between {self._value()} and {self._value()}",
            lambda: f"{column} {self._either('like', 'glob')} {self._pattern()}",
            lambda: f"{column} {self._either('is null', 'notnull')}",
            lambda: f"{column} {compare} {self._value()} collate nocase",
            lambda: f"{column} {compare} cast({self._value()} as {self._either('text', 'int')})",
            lambda: (
                f"({column}, {self._column(scope)}) {compare} ({self._value()}, {self._value()})"
            ),
        ]
        nested = [
            lambda: f"({self._test(scope, depth - 1)} or {self._test(scope, depth - 1)})",
            lambda: f"{self._test(scope, depth - 1)} and {self._test(scope, depth - 1)}",
            lambda: f"not ({self._test(scope, depth - 1)})",
            lambda: f"{self._expression(scope, depth - 1)} {compare} {self._operand(scope)}",
        ]
        return self.rng.choice(simple + nested * 2 * (depth > 0))()

    def _pattern(self):
        return self._mark("value", self._either("a%", "%1%", "_", "a*", "1*", "%"))

    def _inner(self, tables=None):
        table = self.rng.choice(tables or self.tables)
        return f"{self._name(table.name)} q", [("q", table)] * 2

    def _subquery_test(self, scope, tables=None):
        source, inner = self._inner(tables)
        outer, column = self._column(scope * 2), self._column(inner)
        # With no LIMIT, SQLite 3.40 may use an index and give the pair its affinities crosswise.
        pairs = f"select {column}, q.id from {source} limit 999"
        compare = self.rng.choice(_COMPARISONS)
        return self._either(
            f"{outer} {self._either('in', 'not in')} (select {column} from {source})",
            f"({outer}, {self._column(scope * 2)}) in ({pairs})",
            f"exists (select 1 from {source} where {column} {compare} {outer})",
            f"{outer} {compare} (select {column} from {source} order by q.id limit 1)",
            f"(select count(*) from {source} where {column} {compare} {outer}) > 1",
        )

    def _where(self, scope, tables=None):
        chance = self.rng.random()
        if chance < 0.2:
            return f" where {self._subquery_test(scope, tables)}"
        if chance < 0.35:  # The server has a short cut for a write like this.
            return f" where {self._column(scope)} = {self._value()}"
        return f" where {self._test(scope)}" if chance < 0.88 else ""

    def _source(self, table, word=""):
        """The text and its scope."""
        if self.rng.random() < 0.3:
            return f"{self._name(table.name)} {word} z", [("z", table)]
        return self._name(table.name), [(table.name, table)]

    def _keyed_table(self):
        return self.rng.choice(self.tables[:2])

    # Queries

    def _select(self):
        table = self._keyed_table()
        source, scope = self._source(table)
        items = self._several(lambda: self._expression(scope), 3)
        items = self._either(items, items, "*", "rowid as r, *" if table.has_rowid else items)
        sql = f"select {items} from {source}{self._where(scope)}"
        if self.rng.random() < 0.5:
            return self._finish(sql)
        direction = self._either("", " desc", " nulls last", " collate nocase")
        order = f"{self._column(scope)}{direction}, {self._column(scope, 'id')}"
        limit = self._maybe(0.4, lambda: f" limit 4 offset {self.rng.randrange(3)}")
        return self._finish(f"{sql} order by {order}{limit}", is_ordered=True)

    def _join(self):
        left, right = self.rng.sample([self._keyed_table(), self.rng.choice(self.tables)], 2)
        scope = [("l", left), ("r", right)]
        kind = self._either("join", "join", "left join", "cross join", "right join", "full join")
        on = f"on {self._column(scope[:1] * 2)} {self.rng.choice(_COMPARISONS)} "
        on += self._column(scope[1:] * 2) + self._maybe(0.3, lambda: f" and {self._test(scope)}")
        return self._finish(
            f"select l.id, r.id, {self._expression(scope)} from {self._name(left.name)} l {kind} "
            f"{self._name(right.name)} r {self._either(on, on, on, 'using (id)')}"
            + self._maybe(0.4, lambda: self._where(scope))
        )

    def _group(self):
        source, scope = self._source(self._keyed_table())
        key, one = self._column(scope), self._column(scope)
        self._blurred = (int, float, str)
        small = f"filter (where {one} + 0 between -100 and 100)"
        figures = f"count(*), count(distinct {one}), min({one}), max({one}), total({one}) {small}"
        source += self._where(scope)
        other, inner = self._inner()
        compound = self._either("union", "union all", "intersect", "except")
        return self._finish(
            self._either(
                f"select {figures} from {source}",
                f"select {key}, {figures} from {source} group by {key}",
                f"select {key}, count(*) from {source} group by {key}, {one} having count(*) < 3",
                f"select distinct {key}, {one} from {source}",
                f"select {key} from {source} {compound} select {self._column(inner)} from {other}",
            )
        )

    def _window(self):
        source, scope = self._source(self._keyed_table())
        one, key, row = self._column(scope), self._column(scope), self._column(scope, "id")
        call = self._either(
            f"rank() over (order by {one})",
            f"row_number() over (partition by {key} order by {one} desc, {row})",
            f"lag({one}) over (order by {key}, {row})",
            f"count({one}) over (partition by {key})",
            f"group_concat({one}) over (order by {row} rows 2 preceding)",
        )
        return self._finish(f"select {row}, {call} from {source}{self._where(scope)}")

    def _common_table(self):
        table = self._keyed_table()
        source, scope = self._source(table)
        how = self._either("", "materialized", "not materialized")
        return self._finish(
            f"with w as {how} (select * from {source}{self._where(scope)}) "
            f"select * from w{self._where([('w', table)])}"
        )

    # Writes

    def _returning(self, table):
        def item():
            column = self._name(self.rng.choice(table.columns).name)
            computed = f"typeof({column})" if self.rng.random() < 0.15 else column
            return self._either("*", "id", column, computed, f"{column} as named")

        clause = self._maybe(0.3, lambda: f" returning {self._several(item, 3)}")
        # In RETURNING, SQLite 3.40 gives a REAL column's whole numbers as integers.
        self._blurred = (int, float) * any(column.type == "REAL" for column in table.columns)
        return clause

    def _assignments(self, columns, value):
        chosen = self.rng.sample(columns, min(len(columns), self.rng.randint(1, 3)))
        if len(chosen) > 1 and self.rng.random() < 0.02:
            names = ", ".join(self._name(column.name) for column in chosen)
            return f"({names}) = ({', '.join(map(self._value, chosen))})"
        return ", ".join(
            f"{self._name(column.name)} = "
            + (self._value(column) if column.name == "id" or self.rng.random() < 0.4 else value())
            for column in chosen
        )

    def _upsert(self, table, scope):
        target = self.rng.choice([c for c in table.columns if c.is_unique and c.name != "part"])
        both = [*scope, ("excluded", table)]
        clause = " on conflict" + self._maybe(0.8, lambda: f" ({self._name(target.name)})")
        if self.rng.random() < 0.25:
            return f"{clause} do nothing"
        either = self._either(scope, both, both)
        assignments = self._assignments(table.stored, lambda: self._expression(either, 1))
        where = self._maybe(0.3, lambda: f" where {self._test(both, 0)}")
        return f"{clause} do update set {assignments}{where}"

    def _insert(self):
        table = self._keyed_table()
        target, scope = self._source(table, "as")
        columns = table.stored
        if self.rng.random() < 0.7:
            columns = self.rng.sample(columns[1:], self.rng.randint(1, len(columns) - 1))
            columns += table.stored[:1] * (self.rng.random() < 0.85)
            target += f" ({', '.join(self._name(column.name) for column in columns)})"
        readable = [table, self.tables[2]]  # Its foreign keys' actions may change the other.
        source, inner = self._inner(readable if table is self.tables[0] else None)
        if self.rng.random() < 0.25:
            items = ", ".join(
                f"(q.id + {self.rng.randrange(5)}) % {_IDS}"
                if column.name == "id"
                else self._expression(inner, 1)
                for column in columns
            )
            where = self._where(inner, readable)
            rows = f"select {items} from {source}{where} order by q.id limit 3"
        else:
            rows = "values " + self._several(lambda: f"({', '.join(map(self._value, columns))})", 3)
        if self.rng.random() < 0.03:
            target, rows = self._name(table.name), "default values"
        elif self.rng.random() < 0.35:
            rows += self._upsert(table, scope)
        verb = self._either("replace", *(f"insert {how}" for how in _CONFLICTS))
        return self._finish(f"{verb} into {target} {rows}{self._returning(table)}")

    def _update(self):
        table = self._keyed_table()
        target, scope = self._source(table, "as")
        others = [each for each in self.tables if each is not table]
        columns = [column for column in table.stored if not column.is_unique]
        how = self.rng.choice([each for each in _CONFLICTS if each != "or fail"])
        chance = self.rng.random()
        if chance < 0.4 or not columns:
            columns, how = table.stored, self.rng.choice(_CONFLICTS)
            rest = f" where {self._column(scope, 'id')} = {self._value(table.columns[0])}"
        elif chance < 0.6:
            source, inner = self._inner()
            rest = f" from {source} where q.id = {self._column(scope * 2, 'id')} + 1"
            scope = [*scope, inner[0]]
            rest += self._maybe(0.5, lambda: f" and {self._test(scope)}")
        else:
            rest = self._where(scope, others)

        def value():
            if self.rng.random() < 0.85:
                return self._expression(scope)
            return f"({self._subquery_test(scope[:1], others)})"

        assignments = self._assignments(columns, value)
        return self._finish(
            f"update {how} {target} set {assignments}{rest}{self._returning(table)}"
        )

    def _delete(self):
        table = self._keyed_table()
        target, scope = self._source(table, "as")
        where = self._where(scope, [each for each in self.tables if each is not table])
        lead = self._maybe(0.1, lambda: f"with w(n) as (values ({self._value()})) ")
        if lead:
            where = f" where {self._column(scope)} in w"
        return self._finish(f"{lead}delete from {target}{where}{self._returning(table)}")

    def _transaction(self):
        verbs = [
            "begin",
            "commit",
            "commit",
            "rollback",
            "savepoint s",
            "release s",
            "rollback to s",
        ]
        return self._finish(self.rng.choice(verbs))

    def _mistake(self):
        name = self._name(self._keyed_table().name)
        return self._finish(
            self._either(
                f"update {name} set missing = 1",
                f"update {name} set id = max(id)",
                f"delete from {name} where missing",
                f"insert into {name}(id) values (1, 2)",
                f"insert into {name}(id) values (1) on conflict (missing) do nothing",
                f"delete from {name} where (",
                f"select missing from {name}",
                f"insert into {name}(id) values (abs(-9223372036854775807 - 1))",
            )
        )

    def filling(self):
        """Rows for every table, to be written before any column is keyed."""
        for table in self.tables:
            for _ in range(12):
                values = ", ".join(map(self._value, table.stored))
                yield self._finish(f"insert into {self._name(table.name)} values ({values})")

    def statements(self, count):
        weights = {
            self._select: 16,
            self._join: 14,
            self._group: 7,
            self._window: 3,
            self._common_table: 2,
            self._insert: 28,
            self._update: 18,
            self._delete: 3,
            self._transaction: 6,
            self._mistake: 2,
        }
        for make in self.rng.choices(list(weights), list(weights.values()), k=count):
            yield make()


def _literal(value):
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, bytes):
        return f"x'{value.hex()}'"
    return "null" if value is None else repr(value)
