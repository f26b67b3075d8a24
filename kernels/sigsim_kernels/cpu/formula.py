"""The metrics' formulas. cuda/formula.cuh makes the same operations in the same order."""

import math

import numpy as np
from numba import njit

from sigsim_kernels.cpu.compiling import kernel
from sigsim_kernels.metrics import Formula


@njit(inline="always", error_model="numpy")
def score_of(
    formula: int, alpha: float, beta: float, shared: float, query: float, target: float
) -> float:
    numerator = shared
    if formula == Formula.RUZICKA:
        denominator = query + target - shared
    elif formula == Formula.DICE:
        numerator, denominator = 2 * shared, query + target
    elif formula == Formula.TVERSKY:
        denominator = shared + alpha * (query - shared) + beta * (target - shared)
    elif formula == Formula.CONTAINMENT:
        denominator = query
    else:
        denominator = math.sqrt(query * target)
    if not denominator > 0:
        return 0.0
    return min(1.0, max(-1.0, numerator / denominator)) + 0.0  # adding zero turns -0.0 into 0.0


@kernel
def apply_formula(
    sums: np.ndarray,
    query_totals: np.ndarray,
    target_totals: np.ndarray,
    formula: int,
    alpha: float,
    beta: float,
) -> None:
    """Turn a tile of sums, rows by queries, into scores in place."""
    for row in range(sums.shape[0]):
        target = target_totals[row]
        for query in range(sums.shape[1]):
            shared = sums[row, query]
            sums[row, query] = score_of(formula, alpha, beta, shared, query_totals[query], target)
