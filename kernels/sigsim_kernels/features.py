"""Move a block's features to other columns, or keep only some of them."""

import numpy as np

from sigsim_kernels.arrays import module_of, running_starts
from sigsim_kernels.blocks import Block, Csr, DenseBlock
from sigsim_kernels.encode import encode

DENSE_GROWTH = 4  # a block that widens more than this is mostly zeros


def rearranged(block: Block, places: np.ndarray | None, width: int) -> Block:
    """Column i goes to `places[i]`, or stays where it is. The other columns are 0."""
    if places is None and width == block.width:
        return block
    xp = module_of(block.arrays[0])
    moves = xp.arange(block.width) if places is None else xp.asarray(places)
    if isinstance(block, DenseBlock) and width <= DENSE_GROWTH * block.width:
        wide = xp.zeros((block.rows, width), block.values.dtype)
        wide[:, moves] = block.values
        return encode(wide)
    matrix = block.to_csr()
    columns = moves[matrix.columns]
    order = xp.argsort(matrix.entry_rows() * width + columns)
    return encode(Csr(matrix.values[order], columns[order], matrix.starts, width))


def downsampled(block: Block, scaled: int) -> Block:
    """Only the hashes that a FracMinHash sketch of this scale keeps."""
    if scaled == 1:
        return block
    values, columns, starts, width = block.to_csr()
    kept = columns.astype(np.uint64) <= np.uint64(int(2.0**64 / scaled))  # as sourmash rounds it
    return encode(Csr(values[kept], columns[kept], running_starts(kept)[starts], width))
