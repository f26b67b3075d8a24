"""Small operations on a block's arrays. cuda/rows.py does the same."""

import numpy as np

from sigsim_kernels.blocks import Csr
from sigsim_kernels.cpu.compiling import kernel
from sigsim_kernels.cpu.general import row_totals
from sigsim_kernels.levels import GOLDEN_RATIO, SECOND_MIXER


def sums_in_order(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The sum of each run of float64, added from the left as the kernels do."""
    return row_totals(values, starts, True)


def set_level_bits(words: np.ndarray, matrix: Csr) -> None:
    _set_level_bits(words, *matrix[:3])


@kernel
def _set_level_bits(
    words: np.ndarray, counts: np.ndarray, columns: np.ndarray, starts: np.ndarray
) -> None:
    width, half = 32 * words.shape[1], np.uint64(32)
    for row in range(len(words)):
        for entry in range(starts[row], starts[row + 1]):
            feature = np.uint64(columns[entry]) * np.uint64(GOLDEN_RATIO)
            for level in range(min(np.int64(counts[entry]), width)):
                mixed = ((feature ^ feature >> half) + np.uint64(level)) * np.uint64(SECOND_MIXER)
                bit = np.int64(mixed >> half) & (width - 1)
                words[row, bit // 32] |= 1 << bit % 32


def products(rows: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Of each row with each line, as float32."""
    return rows @ lines.T
