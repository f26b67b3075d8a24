"""The general path: any block as lists of entries, summed in column order.

cuda/general.cu adds the same terms in the same order, so the two devices give the same floats.
"""

import math

import numpy as np

from sigsim_kernels.cpu.bits import popcount
from sigsim_kernels.cpu.compiling import kernel
from sigsim_kernels.queries import SMALLEST_EXPONENT


@kernel
def bit_entries(words: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns of the set bits, and where each row's begin."""
    columns, starts = np.empty(count, np.uint64), np.zeros(len(words) + 1, np.int64)
    entry, one = 0, np.uint64(1)
    for row in range(len(words)):
        for word in range(words.shape[1]):
            bits = words[row, word]
            while bits:
                columns[entry] = 64 * word + popcount(~bits & (bits - one))
                bits &= bits - one
                entry += 1
        starts[row + 1] = entry
    return columns, starts


@kernel
def weigh(
    values: np.ndarray, columns: np.ndarray, starts: np.ndarray, weights: np.ndarray | None
) -> None:
    """Apply the weights in place, and squeeze out the entries that are zero."""
    kept = entry = 0
    for row in range(len(starts) - 1):
        while entry < starts[row + 1]:
            value = values[entry]
            if weights is not None:
                value *= weights[columns[entry]]
            values[kept], columns[kept] = value, columns[entry]
            kept += value != 0
            entry += 1
        starts[row + 1] = kept


@kernel
def rescale(values: np.ndarray, starts: np.ndarray) -> None:
    """Scale each row by a power of two, so that its squares neither overflow nor vanish."""
    for row in range(len(starts) - 1):
        entries = values[starts[row] : starts[row + 1]]
        largest = 0.0
        for value in entries:
            largest = max(largest, abs(value))
        entries *= math.ldexp(1.0, -max(math.frexp(largest)[1], SMALLEST_EXPONENT))


@kernel
def centre(values: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    """Each row's sum of squares about its mean.

    The queries sum to zero, so a row may be shifted by anything. Only a row without zeros can
    have an offset far above its spread, and only such a row is shifted, in place.
    """
    totals = np.zeros(len(starts) - 1)
    for row in range(len(totals)):
        entries = values[starts[row] : starts[row + 1]]
        zeros = width - len(entries)
        origin = 0.0 if zeros else entries[0]  # leaves a flat row exactly zero
        offsets = 0.0
        for value in entries:
            offsets += value - origin
        mean = origin + offsets / width
        residue, squares = -mean * zeros, mean * mean * zeros
        for value in entries:
            residue += value - mean
            squares += (value - mean) * (value - mean)
        totals[row] = max(0.0, squares - residue * residue / width)
        if not zeros:
            entries -= mean
    return totals


@kernel
def row_totals(values: np.ndarray, starts: np.ndarray, min_based: bool) -> np.ndarray:
    totals = np.zeros(len(starts) - 1, values.dtype)
    for row in range(len(totals)):
        for value in values[starts[row] : starts[row + 1]]:
            totals[row] += value if min_based else value * value
    return totals.astype(np.float64)


@kernel
def pair_sums(
    values: np.ndarray, slots: np.ndarray, starts: np.ndarray, queries: np.ndarray, min_based: bool
) -> np.ndarray:
    """[row, query]: the sum of minima or of products. `queries` is [slot, query]."""
    sums = np.zeros((len(starts) - 1, queries.shape[1]), values.dtype)
    for row in range(len(sums)):
        running = sums[row]
        for entry in range(starts[row], starts[row + 1]):
            value, others = values[entry], queries[slots[entry]]
            if min_based:
                for query in range(len(running)):
                    running[query] += min(value, others[query])
            else:
                for query in range(len(running)):
                    running[query] += value * others[query]
    return sums
