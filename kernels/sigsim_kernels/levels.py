"""Small counts as bits, for the tensor cores to filter.

A count c in a column stands for the pairs (column, 1), ..., (column, c), so the sum of two rows'
minima is the number of pairs that they share. Each pair is hashed to a bit. A row has *lost* its
total less its bits to collisions, and two rows share at most their common bits plus the smaller
of their losses. The hash is the same for every block, so queries are encoded once.
"""

import numpy as np

from sigsim_kernels.arrays import Array, backend, module_of, run_sums
from sigsim_kernels.blocks import BitBlock, Csr, bit_counts

NARROWEST_FILTER = 512
WIDEST_FILTERED = 8192  # beyond this, 16 queries no longer fit a warp's registers
BITS_A_PAIR = 12  # at least; with fewer, collisions let many more rows through
MOST_TOTAL = 1 << 30
GOLDEN_RATIO = 0x9E3779B97F4A7C15  # odd multipliers that mix 64 bits
SECOND_MIXER = 0xD6E8FEB86659FD93


def filter_width(mean_total: float) -> int:
    return max(NARROWEST_FILTER, 1 << int(BITS_A_PAIR * mean_total).bit_length())


def level_bits(matrix: Csr, width: int) -> BitBlock:
    """For whole values whose rows total less than `MOST_TOTAL`; `width` is a power of two."""
    words = module_of(matrix.values).zeros((matrix.rows, width // 32), np.uint32)
    backend(words, "rows").set_level_bits(words, matrix)
    return BitBlock.by_total(words, run_sums(matrix.values, matrix.starts).astype(np.int32), width)


def losses(levels: BitBlock) -> Array:
    """Of the stored rows."""
    return levels.totals - bit_counts(levels.words)
