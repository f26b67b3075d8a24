"""A user's formula of I, Q and T, as a tree that both devices work out in the same order.

The text is parsed and never run. Only numbers and the names below reach the compiler.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

LONGEST_TEXT = 500  # which also bounds the tree's depth
LARGEST_MULTIPLIED_POWER = 16
VARIABLES = ("I", "Q", "T")


class _Operation(NamedTuple):
    in_numpy: Callable[..., Any]
    in_cuda: str

    @property
    def operands(self) -> int:
        return self.in_cuda.count("{}")


def _whole_power(base: Any, exponent: float) -> Any:
    return reduce(np.multiply, [base] * int(exponent))


_FUNCTIONS = {
    "sqrt": _Operation(np.sqrt, "sqrt({})"),
    "abs": _Operation(np.abs, "fabs({})"),
    "min": _Operation(np.fmin, "fmin({}, {})"),
    "max": _Operation(np.fmax, "fmax({}, {})"),
    "log": _Operation(np.log, "log({})"),
    "exp": _Operation(np.exp, "exp({})"),
}
_OPERATIONS = {
    **_FUNCTIONS,
    "Add": _Operation(np.add, "({} + {})"),
    "Sub": _Operation(np.subtract, "({} - {})"),
    "Mult": _Operation(np.multiply, "({} * {})"),
    "Div": _Operation(np.divide, "({} / {})"),
    "USub": _Operation(np.negative, "(-{})"),
    "UAdd": _Operation(np.positive, "{}"),
    "Pow": _Operation(np.power, "pow({}, {})"),
    "whole_power": _Operation(_whole_power, "whole_power({}, (int){})"),
}
ALLOWED = f"I, Q, T, numbers, + - * / **, parentheses, and {', '.join(_FUNCTIONS)}"


class Expression(NamedTuple):
    head: str | float  # an operation, a variable or a number
    operands: tuple[Expression, ...] = ()

    def scores(self, shared: np.ndarray, query: np.ndarray, target: np.ndarray) -> np.ndarray:
        """In the shape of `shared`, with 0 for whatever is not finite."""
        with np.errstate(all="ignore"):
            scores = self._value(dict(zip(VARIABLES, (shared, query, target), strict=True)))
            return np.where(np.isfinite(scores), scores, 0.0) + np.zeros_like(shared)

    def in_cuda(self) -> str:
        if isinstance(self.head, float):
            return self.head.hex()
        texts = [operand.in_cuda() for operand in self.operands]
        return _OPERATIONS[self.head].in_cuda.format(*texts) if texts else self.head

    def _value(self, variables: dict[str, np.ndarray]) -> Any:
        if isinstance(self.head, float):
            return self.head
        values = [operand._value(variables) for operand in self.operands]
        return _OPERATIONS[self.head].in_numpy(*values) if values else variables[self.head]


def parse(text: str) -> Expression:
    """Or a `ValueError` that says what is wrong with it."""
    if len(text) > LONGEST_TEXT:
        raise ValueError(f"it is longer than {LONGEST_TEXT} characters")
    try:
        return _converted(ast.parse(" ".join(text.split()), mode="eval").body)
    except SyntaxError as error:
        raise ValueError(error.msg) from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _converted(node: ast.expr) -> Expression:
    match node:
        case ast.Name(name) if name in VARIABLES:
            return Expression(name)
        case ast.Constant(int(number) | float(number)) if not isinstance(number, bool):
            if number > 1e308:
                raise ValueError("a number is too large for float64")
            return Expression(float(number))
        case ast.BinOp(base, ast.Pow(), exponent):
            return _power(_converted(base), _converted(exponent))
        case ast.BinOp(left, sign, right) if type(sign).__name__ in _OPERATIONS:
            return Expression(type(sign).__name__, (_converted(left), _converted(right)))
        case ast.UnaryOp(sign, operand) if type(sign).__name__ in _OPERATIONS:
            return Expression(type(sign).__name__, (_converted(operand),))
        case ast.Call(ast.Name(name), operands, []) if name in _FUNCTIONS:
            if len(operands) != (wanted := _FUNCTIONS[name].operands):
                raise ValueError(f"{name} takes {wanted} value{'s' * (wanted > 1)}")
            return Expression(name, tuple(map(_converted, operands)))
    raise ValueError(f"{ast.unparse(node)!r} is not allowed; use {ALLOWED}")


def _power(base: Expression, exponent: Expression) -> Expression:
    """Where it can be, without `pow`, whose last bit differs between the devices."""
    if (power := exponent.head) == 0.5:
        return Expression("sqrt", (base,))
    multiplied = (
        isinstance(power, float) and 1 <= power == math.floor(power) <= LARGEST_MULTIPLIED_POWER
    )
    return Expression("whole_power" if multiplied else "Pow", (base, exponent))
