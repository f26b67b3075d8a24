"""The filter language. An expression is parsed, never evaluated as Python, and has SQL's nulls."""

from datetime import datetime, time
from decimal import Decimal
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sigsim.errors import InputError
from sigsim.table.metadata import ARROW_ERRORS
from sigsim.table.where_syntax import Rule, parse

COMPARISONS = {
    "=": "equal",
    "==": "equal",
    "!=": "not_equal",
    "<>": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}
COLUMN = Rule("column", 1)
EXACT = pa.decimal256(76, 38)  # holds any integer or decimal column
UNKNOWN = pa.scalar(None, pa.bool_())


class Predicate:
    def __init__(self, expression: str) -> None:
        self._expression = expression
        self._program = parse(expression)
        tokens = (str(token) for token, rule in pairwise(self._program) if rule == COLUMN)
        self.columns = tuple(dict.fromkeys(map(_column_name, tokens)))

    def mask(self, table: pa.Table) -> np.ndarray:
        """Which rows the expression is true for. Unknown is not true."""
        try:
            truth = _Evaluator(table).run(self._program)
        except (InputError, *ARROW_ERRORS) as error:
            raise InputError(f"where {self._expression!r}: {error}") from None
        if isinstance(truth, pa.Scalar):
            return np.full(table.num_rows, bool(truth.as_py()))
        return np.asarray(pc.fill_null(truth, False))


class _Operand(NamedTuple):
    values: Any  # a column, or a literal as a scalar
    label: str

    @property
    def family(self) -> str:
        kind, types = self.values.type, pa.types
        if types.is_integer(kind) or types.is_floating(kind) or kind == EXACT:
            return "a number"
        if types.is_temporal(kind):
            return "a date or time"
        return {pa.null(): "null", pa.large_string(): "text"}.get(kind, str(kind))


class _Evaluator:
    """A method for each rule of the grammar."""

    def __init__(self, table: pa.Table) -> None:
        self._table = table

    def run(self, program: tuple[Rule | str, ...]) -> Any:
        stack: list[Any] = []
        for item in program:
            if isinstance(item, Rule):
                first = len(stack) - item.operands
                stack[first:] = [getattr(self, item.name)(*stack[first:])]
            else:
                stack.append(item)
        return stack.pop()

    def column(self, token: str) -> _Operand:
        name = _column_name(token)
        values = self._table[name]
        if pa.types.is_boolean(values.type):
            values = values.cast(pa.int8())
        elif pa.types.is_decimal(values.type):
            values = values.cast(EXACT)
        elif pa.types.is_floating(values.type):  # NaN is pandas' null, so it is null everywhere
            values = values.cast(pa.float32()) if values.type == pa.float16() else values
            # Adding zero turns -0.0 into 0.0, which `in` would tell apart.
            values = pc.if_else(pc.is_nan(values), None, pc.add(values, pa.scalar(0, values.type)))
        return _Operand(values, f"column {name!r}")

    def number(self, token: str) -> _Operand:
        if token.lstrip("+-").isdigit() and len(token) < 30 and -(2**63) <= int(token) < 2**64:
            kind = pa.int64() if int(token) < 2**63 else pa.uint64()
            return _Operand(pa.scalar(int(token), kind), token)
        return _Operand(pa.scalar(float(token) + 0.0), token)

    def text(self, token: str) -> _Operand:
        return _Operand(pa.scalar(_unquoted(token), pa.large_string()), token)

    def true(self) -> _Operand:
        return _Operand(pa.scalar(1), "true")

    def false(self) -> _Operand:
        return _Operand(pa.scalar(0), "false")

    def null(self) -> _Operand:
        return _Operand(pa.scalar(None), "null")

    def literals(self, *items: _Operand) -> tuple[_Operand, ...]:
        return items

    def truth(self, operand: _Operand) -> Any:
        if operand.family not in ("a number", "null"):
            raise InputError(f"{operand.label} is {operand.family}, not true or false")
        return self.compare(operand, "!=", self.false())

    def compare(self, left: _Operand, sign: str, right: _Operand) -> Any:
        if left.family == "text" and all(isinstance(s.values, pa.Scalar) for s in (left, right)):
            raise InputError(f"{left.label} is text, not a column; put a column in backticks")
        if "null" in (left.family, right.family):
            return UNKNOWN
        sides = [_like(left, right), _like(right, left)]
        if sides[0].type != sides[1].type and left.family == "a number":
            inexact = any(pa.types.is_floating(side.type) for side in sides)
            sides = [_as_float(side) if inexact else side.cast(EXACT) for side in sides]
        return pc.call_function(COMPARISONS[sign], sides)

    def among(self, column: _Operand, items: tuple[_Operand, ...]) -> Any:
        values = column.values
        if column.family == "null":
            return UNKNOWN
        known = [_like(item, column) for item in items if item.family != "null"]
        # A literal that the column's type cannot hold equals none of its values.
        possible = pa.array([item for item in known if item.type == values.type], values.type)
        absent = UNKNOWN if len(known) < len(items) else False
        found = pc.if_else(pc.is_in(values, possible), True, absent)
        return pc.if_else(pc.is_null(values), UNKNOWN, found)

    def not_among(self, column: _Operand, items: tuple[_Operand, ...]) -> Any:
        return pc.invert(self.among(column, items))

    def missing(self, column: _Operand) -> Any:
        return pc.is_null(column.values)

    def present(self, column: _Operand) -> Any:
        return pc.is_valid(column.values)

    def negate(self, truth: Any) -> Any:
        return pc.invert(truth)

    def all_of(self, *truths: Any) -> Any:
        return reduce(pc.and_kleene, truths)

    def any_of(self, *truths: Any) -> Any:
        return reduce(pc.or_kleene, truths)


def _like(operand: _Operand, other: _Operand) -> Any:
    """The operand's values; a literal takes the type of the column it meets, if it fits."""
    literal = isinstance(operand.values, pa.Scalar) and not isinstance(other.values, pa.Scalar)
    kind = other.values.type
    if {operand.family, other.family} == {"text", "a date or time"}:
        return _moment(operand.values.as_py(), kind) if literal else operand.values
    if operand.family != other.family:
        sides = f"{operand.label} is {operand.family}, but {other.label} is {other.family}"
        raise InputError(sides)
    if not literal:
        return operand.values
    try:
        if kind == EXACT and operand.values.type == pa.float64():
            return pa.scalar(Decimal(operand.label), EXACT)
        if pa.types.is_floating(kind) and pa.types.is_integer(operand.values.type):
            # Arrow refuses all large integers, even those that the type holds.
            rounded = operand.values.cast(kind, safe=False)
            return rounded if rounded.as_py() == float(operand.values.as_py()) else operand.values
        return operand.values.cast(kind)
    except pa.ArrowInvalid:
        return operand.values


def _moment(text: str, kind: pa.DataType) -> pa.Scalar:
    """Text without an offset is read in the column's time zone."""
    try:
        if pa.types.is_time(kind):
            return pa.scalar(time.fromisoformat(text), kind)
        if pa.types.is_duration(kind):
            return pa.scalar(pd.Timedelta(text)).cast(kind)
        if getattr(kind, "tz", None) and datetime.fromisoformat(text).tzinfo is None:
            return pc.assume_timezone(pa.scalar(text).cast(pa.timestamp(kind.unit)), kind.tz)
        return pa.scalar(text).cast(kind)
    except ValueError:
        raise InputError(f"{text!r} is not a valid {kind}") from None


def _as_float(values: Any) -> Any:
    # By way of text, because Arrow does not round decimals correctly.
    values = values.cast(pa.string()) if values.type == EXACT else values
    return values.cast(pa.float64(), safe=False)


def _unquoted(token: str) -> str:
    return token[1:-1].replace(2 * token[0], token[0])


def _column_name(token: str) -> str:
    return _unquoted(token) if token.startswith("`") else token
