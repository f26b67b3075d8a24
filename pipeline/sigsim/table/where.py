"""The filter language. An expression is parsed, never evaluated as Python, and has SQL's nulls."""

from datetime import datetime, time
from decimal import Decimal
from functools import cache, lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from lark import Lark, Token, Tree, UnexpectedInput, v_args
from lark.exceptions import VisitError
from lark.visitors import Transformer_NonRecursive

from sigsim.errors import InputError
from sigsim.table.metadata import ARROW_ERRORS

GRAMMAR = r"""
?any_of: all_of ("or"i all_of)*
?all_of: term ("and"i term)*
?term: "not"i term                  -> negate
     | "(" any_of ")"
     | operand COMPARISON operand   -> compare
     | column "in"i literals        -> among
     | column "not"i "in"i literals -> not_among
     | column "is"i "null"i         -> missing
     | column "is"i "not"i "null"i  -> present
     | operand                      -> truth
?operand: column | literal
column: NAME | QUOTED_NAME
literals: "(" _items? ")" | "[" _items? "]"
_items: literal ("," literal)* ","?
?literal: NUMBER -> number | TEXT -> text | "true"i -> true | "false"i -> false | "null"i -> null

COMPARISON: "==" | "!=" | "<>" | "<=" | ">=" | "=" | "<" | ">"
NAME: /[^\W\d]\w*/
QUOTED_NAME: /`(?:[^`]|``)+`/
NUMBER: /[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?/
TEXT: /'(?:[^']|'')*'|"(?:[^"]|"")*"/
%ignore /\s+/
"""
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
EXACT = pa.decimal256(76, 38)  # holds any integer or decimal column
UNKNOWN = pa.scalar(None, pa.bool_())


class Predicate:
    def __init__(self, expression: str) -> None:
        self._expression = expression
        names = (_column_name(node.children[0]) for node in _parse(expression).find_data("column"))
        self.columns = tuple(dict.fromkeys(names))

    def mask(self, table: pa.Table) -> np.ndarray:
        """Which rows the expression is true for. Unknown is not true."""
        try:
            truth = _Evaluator(table).transform(_parse(self._expression))
        except VisitError as error:
            if not isinstance(error.orig_exc, (InputError, *ARROW_ERRORS)):
                raise error.orig_exc from None
            raise InputError(f"where {self._expression!r}: {error.orig_exc}") from None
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


@v_args(inline=True)
class _Evaluator(Transformer_NonRecursive):
    def __init__(self, table: pa.Table) -> None:
        super().__init__()
        self._table = table

    def column(self, token: Token) -> _Operand:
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

    def number(self, token: Token) -> _Operand:
        if token.lstrip("+-").isdigit() and len(token) < 30 and -(2**63) <= int(token) < 2**64:
            kind = pa.int64() if int(token) < 2**63 else pa.uint64()
            return _Operand(pa.scalar(int(token), kind), str(token))
        return _Operand(pa.scalar(float(token) + 0.0), str(token))

    def text(self, token: Token) -> _Operand:
        return _Operand(pa.scalar(_unquoted(token), pa.large_string()), str(token))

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


def _column_name(token: Any) -> str:
    return _unquoted(token) if token.type == "QUOTED_NAME" else str(token)


@cache
def _parser() -> Lark:
    return Lark(GRAMMAR, start="any_of", parser="lalr", lexer="basic")


@lru_cache(maxsize=32)
def _parse(expression: str) -> Tree:
    try:
        return _parser().parse(expression)
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        at = error.pos_in_stream or 0
        fault = "it ends too soon" if ended else f"unexpected {expression[at : at + 12]!r}"
        example = "mw < 500 and `site id` in ('a', 'b')"
        raise InputError(f"where {expression!r}: {fault}; a valid filter is {example}") from None
