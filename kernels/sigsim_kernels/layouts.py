"""Choose, from a block's own values, the layout in which it is searched fastest."""

import numpy as np

from sigsim_kernels.arrays import Array, backend, on_gpu
from sigsim_kernels.blocks import (
    BitBlock,
    Block,
    CountBlock,
    CsrBlock,
    DenseBlock,
    WindowBlock,
    column_type,
)
from sigsim_kernels.levels import (
    MOST_TOTAL,
    NARROWEST_FILTER,
    WIDEST_FILTERED,
    filter_width,
    level_bits,
)

SPARSE_SHARE = 0.1  # of the cells; up to here, postings beat dense tiles
FILTER_OVER_DENSE = 2  # in bytes, with its counts; narrower dense rows are fast as they are
FILTER_OVER_SPARSE = 4


def fastest_layout(block: Block) -> Block:
    if isinstance(block, BitBlock | CountBlock | WindowBlock) or not block.rows:
        return block
    values, rows, span = block.arrays[0], block.rows, block.span
    dense = isinstance(block, DenseBlock)
    entries = _nonzero_count(values) if dense else len(values)
    column = column_type(block.width) if dense else block.arrays[1].dtype
    sparse_bytes = entries * (values.itemsize + column.itemsize) + 8 * rows
    dense_bytes = rows * block.width * values.itemsize

    if span.whole and span.lowest >= 0 and span.highest * block.most_entries < MOST_TOTAL:
        width = filter_width(int(values.sum(dtype=np.int64)) / rows)
        filter_bytes = rows * (width // 8 + 8)
        if (
            width <= WIDEST_FILTERED
            and sparse_bytes + filter_bytes <= FILTER_OVER_DENSE * dense_bytes
            and (width == NARROWEST_FILTER or filter_bytes <= FILTER_OVER_SPARSE * sparse_bytes)
        ):
            sparse = _as_sparse(block)
            return CountBlock(
                sparse.matrix, span, sparse.most_entries, level_bits(sparse.matrix, width)
            )
    if dense_bytes <= sparse_bytes:
        return DenseBlock(block.to_dense(), span)
    return _as_sparse(block) if entries <= SPARSE_SHARE * rows * block.width else block


def _nonzero_count(values: Array) -> int:
    if on_gpu(values):
        return backend(values, "rows").survey(values)[1]
    return int(np.count_nonzero(values != 0))  # faster than counting floats


def _as_sparse(block: DenseBlock | CsrBlock) -> CsrBlock:
    if isinstance(block, CsrBlock):
        return block
    matrix = block.to_csr()
    return CsrBlock(matrix, block.span, matrix.longest_row())
