"""Exact correlations of dense rows. cuda/signal.cuh makes the same operations in the same order.

Column c is added to partial sum c % 32, and the partial sums are then folded in halves. That suits
a warp and a CPU's vectors alike. Rows and queries are centred by one method, so a row scores
exactly 1 against itself.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from sigsim_kernels.cpu.compiling import kernel
from sigsim_kernels.estimates import LAG_TIE
from sigsim_kernels.queries import SMALLEST_EXPONENT

LANES = 32


class Signals(NamedTuple):
    """Centred and scaled rows, with zeros before them and up to a whole number of lanes after."""

    values: np.ndarray
    totals: np.ndarray  # sums of squares


def centred_rows(cells: np.ndarray, centred: bool, margin: int = 0) -> Signals:
    """`margin` more zeros go on each side."""
    (rows, width), padded = cells.shape, -(-cells.shape[1] // LANES) * LANES
    values = np.empty((rows, padded + 2 * margin))
    values[:, :margin] = values[:, margin + width :] = 0
    values[:, margin : margin + width] = cells
    return Signals(values, _centre(values, margin, width, padded, centred))


@njit(inline="always")
def _folded(sums: np.ndarray) -> float:
    half = LANES // 2
    while half:
        for lane in range(half):
            sums[lane] += sums[lane + half]
        half //= 2
    return sums[0]


@njit(inline="always")
def _dot(ours: np.ndarray, theirs: np.ndarray, sums: np.ndarray) -> float:
    sums[:] = 0
    for stripe in range(len(ours) // LANES):
        for lane in range(LANES):
            column = np.uint64(stripe * LANES + lane)  # unsigned, so Numba does not check it
            sums[lane] += ours[column] * theirs[column]
    return _folded(sums)


@kernel
def _centre(values: np.ndarray, first: int, width: int, padded: int, centred: bool) -> np.ndarray:
    totals, sums, ones = np.empty(len(values)), np.empty(LANES), np.ones(padded)
    for number in range(len(values)):
        whole, row = values[number, first : first + padded], values[number, first : first + width]
        origin = row[0] if centred else 0.0  # a value of the row leaves a flat row exactly zero
        for column in range(width):
            row[column] -= origin
        # As integers, which a vector can compare with no thought of NaN.
        sizes, largest = row.view(np.int64), 0
        for column in range(width):
            largest = max(largest, sizes[column] & 0x7FFFFFFFFFFFFFFF)
        scale = math.ldexp(1.0, -max((largest >> 52) - 1022, SMALLEST_EXPONENT))
        offset = _dot(whole, ones, sums) * scale / width if centred else 0.0
        for column in range(width):
            row[column] = row[column] * scale - offset
        totals[number] = _dot(whole, whole, sums)
    return totals


@kernel
def unit_rows(rows: Signals, cells: int) -> np.ndarray:
    units = np.zeros((len(rows.totals), cells), np.float32)
    for row in range(len(units)):
        factor = 1 / math.sqrt(rows.totals[row]) if rows.totals[row] > 0 else 0.0
        for column in range(min(cells, rows.values.shape[1])):
            units[row, column] = rows.values[row, column] * factor
    return units


@kernel
def best_sums(
    rows: Signals,
    queries: Signals,
    max_lag: int,
    absolute: bool,
    floors: np.ndarray,
    estimates: np.ndarray | None,
    error: float,
) -> tuple[np.ndarray, np.ndarray]:
    """[row, query]: the sum of products at the best lag, and that lag.

    `estimates` is [row, query, lag]. The sum is NaN where they rule out the query's floor.
    """
    shape = len(rows.totals), len(queries.totals)
    shared, lags, sums = np.zeros(shape), np.zeros(shape, np.int64), np.empty(LANES)
    for row in range(shape[0]):
        for query in range(shape[1]):
            least = -math.inf
            if estimates is not None:
                for place in range(2 * max_lag + 1):
                    least = max(least, _size(estimates[row, query, place], absolute))
                if least + error < floors[query]:
                    shared[row, query] = math.nan
                    continue
                least -= 2 * error
            tie = LAG_TIE * math.sqrt(queries.totals[query] * rows.totals[row])
            best = -math.inf
            for turn in range(2 * max_lag + 1 if tie else 0):
                lag = -(turn + 1) // 2 if turn % 2 else turn // 2  # 0, -1, 1, -2, ...
                if (
                    estimates is not None
                    and _size(estimates[row, query, lag + max_lag], absolute) < least
                ):
                    continue
                total = _dot(rows.values[row], queries.values[query, max_lag - lag :], sums)
                if _size(total, absolute) > best + tie:
                    best, shared[row, query], lags[row, query] = _size(total, absolute), total, lag
    return shared, lags


@njit(inline="always")
def _size(value: float, absolute: bool) -> float:
    return abs(value) if absolute else value
