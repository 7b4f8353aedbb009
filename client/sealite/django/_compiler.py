"""Compiles common expressions to SQLite's own SQL, where Django would call Python for each row.

`DatabaseOperations` has the others. It is not told enough about these.
"""

from typing import Any

from django.core.exceptions import FieldError
from django.db.models.expressions import DurationExpression
from django.db.models.functions import Random
from django.db.models.sql import compiler

from sealite.django import _dates
from sealite.django._dates import Sql

_RANDOM = f"((random() & {2**53 - 1}) / {2**53}.0)"
_MOMENTS = ("DateField", "DateTimeField")
_FACTORS = {"DecimalField", "DurationField", "FloatField", "IntegerField"}


class SQLCompiler(compiler.SQLCompiler):
    def compile(self, node: Any) -> Any:
        if type(node) is Random:
            return _RANDOM, []
        if type(node) is DurationExpression and (sql := self._arithmetic(node)):
            return sql[0], list(sql[1])
        return super().compile(node)

    def _arithmetic(self, node: Any) -> Sql | None:
        if node.connector in _dates.SCALE and {_kind(node.lhs), _kind(node.rhs)} <= _FACTORS:
            left, right = self.compile(node.lhs), self.compile(node.rhs)
            return _dates.fill(_dates.SCALE[node.connector], a=left, b=right)
        # A chain is shifted once, since each shift repeats the SQL of its operands.
        steps: list[tuple[str, Sql]] = []
        while operands := _moment_and_duration(node):
            steps.insert(0, (node.connector, self.compile(operands[1])))
            node = operands[0]
        return _dates.shift(self.compile(node), steps) if steps else None


class SQLInsertCompiler(compiler.SQLInsertCompiler, SQLCompiler): ...


class SQLDeleteCompiler(compiler.SQLDeleteCompiler, SQLCompiler): ...


class SQLUpdateCompiler(compiler.SQLUpdateCompiler, SQLCompiler): ...


class SQLAggregateCompiler(compiler.SQLAggregateCompiler, SQLCompiler): ...


def _moment_and_duration(node: Any) -> tuple[Any, Any] | None:
    if type(node) is not DurationExpression or node.connector not in ("+", "-"):
        return None
    left, right = node.lhs, node.rhs
    if node.connector == "+" and _kind(left) == "DurationField":
        left, right = right, left
    return (left, right) if _kind(left) in _MOMENTS and _kind(right) == "DurationField" else None


def _kind(node: Any) -> str | None:
    try:
        return str(node.output_field.get_internal_type())
    except (AttributeError, FieldError):
        return None
