"""Each row over its total, in float64 and alike on both devices."""

import numpy as np

from sigsim_kernels.arrays import backend, converted, first_true, module_of
from sigsim_kernels.blocks import Block, DenseBlock, WindowBlock
from sigsim_kernels.encode import encode, refuse_negative
from sigsim_kernels.errors import BadRowError


def normalized(block: Block) -> Block:
    """A row of zeros stays as it is."""
    refuse_negative(block, "cannot be normalized")
    xp = module_of(block.arrays[0])
    matrix = None if isinstance(block, DenseBlock | WindowBlock) else block.to_csr()
    values = converted(block.to_dense() if matrix is None else matrix.values, np.float64)
    starts = xp.arange(block.rows + 1) * block.width if matrix is None else matrix.starts
    totals = backend(values, "rows").sums_in_order(values.ravel(), starts)
    if (row := first_true(~xp.isfinite(totals))) is not None:
        raise BadRowError(row, "its total is too large for float64, so it cannot be normalized")
    totals[totals == 0] = 1
    values /= totals[:, None] if matrix is None else totals[matrix.entry_rows()]
    return encode(values if matrix is None else matrix._replace(values=values))
