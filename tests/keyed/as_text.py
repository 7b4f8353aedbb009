"""Statements that are sent as simple queries, and again with other constants."""

import re

from keyed.workload import Workload
from sealite._values import decode_row
from support.raw_client import NATIVE


class TextConnection:
    """As much of a connection as the comparisons need. It is its own cursor."""

    text_factory = str

    def __init__(self, stage, profile=None):
        self._client = stage.raw_holder(NATIVE, profile)

    def execute(self, sql, parameters=()):
        assert not parameters
        self._reply = self._client.ask(sql).check()
        self.description = [(name,) for name in self._reply.columns]
        return self

    def fetchall(self):
        reply = self._reply
        return [decode_row(row, reply.columns, self.text_factory, ()) for row in reply.rows]

    @property
    def in_transaction(self):
        return self._client.state.in_transaction

    def rollback(self):
        if self.in_transaction:
            self.execute("rollback")

    def reuses(self):
        """How often the statements that the server has kept, with parameters, were run again."""
        query = "select total(run - 1) from sqlite_stmt where instr(sql, char(63, 32))"
        return self.execute(query).fetchall()[0][0]


class TextWorkload(Workload):
    """Each statement comes up to three times, with other integers and strings."""

    styles = ("",)

    def __init__(self, rng, tables):
        super().__init__(rng, tables)
        self._columns = {}
        self._again = []

    def _value(self, column=None):
        mark = super()._value(column)
        self._columns[mark] = column
        return mark

    def _like(self, mark):
        kind = type(self._pieces[int(mark[1])][1])
        if mark[0] not in self._columns or kind not in (int, str):
            return mark[0]
        while True:
            other = super()._value(self._columns[mark[0]])
            if type(self._pieces[-1][1]) is kind:
                return other

    def _finish(self, sql, is_ordered=False):
        texts = dict.fromkeys([sql, *(re.sub("\0(\\d+)\0", self._like, sql) for _ in range(2))])
        state, pieces, blurred = self.rng.getstate(), self._pieces, self._blurred
        made = []
        for text in texts:  # The same state gives each the same spaces and comments.
            self.rng.setstate(state)
            self._pieces, self._blurred = pieces, blurred
            made.append(super()._finish(text, is_ordered))
        self._columns, self._again = {}, made[1:]
        return made[0]

    def _by_key(self):
        """Few of the other statements are plain enough to be kept."""
        table = self._keyed_table()
        name, scope = self._name(table.name), [(table.name, table)]
        where = f"where {self._column(scope, 'id')} = {self._value(table.columns[0])}"
        changes = self._assignments(
            table.stored, lambda: f"{self._column(scope)} {self._either('+', '-')} {self._value()}"
        )
        return self._finish(
            self._either(
                f"select * from {name} {where} or {self._test(scope, 0)}",
                f"select {self._expression(scope)} from {name} where {self._test(scope, 1)}",
                f"update {name} set {changes} {where}{self._returning(table)}",
                f"insert into {name} values ({', '.join(map(self._value, table.stored))})",
                f"delete from {name} {where} and {self._test(scope, 0)}",
            )
        )

    def statements(self, count):
        for statement in super().statements(count // 3):
            yield from (statement, *self._again)
            yield from (self._by_key(), *self._again)
