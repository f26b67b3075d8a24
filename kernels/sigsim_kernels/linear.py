"""A linear model's predictions and least-squares gradient, on whichever device holds the blocks.

Sums are in float64, and in an order that depends on the block alone, so they repeat exactly.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sigsim_kernels.arrays import Array, backend, module_of
from sigsim_kernels.block_set import BlockSet
from sigsim_kernels.blocks import BitBlock, Block

WIDEST_MODEL = 1 << 26


class Model(NamedTuple):
    """A row's residual is row . theta + intercept - target_factor * target, or 0 if that is NaN."""

    theta: np.ndarray
    intercept: float = 0.0
    target_factor: float = 1.0
    squared: bool = False  # the gradient is of the rows' squares


def in_stored_order(block: Block, values: Array) -> Array:
    """A value for each row, as the kernels read them."""
    return values[block.order] if isinstance(block, BitBlock) else values


def gradient_sums(
    blocks: BlockSet, targets: Mapping[Block, Array], model: Model
) -> dict[Block, np.ndarray]:
    """For each block that has rows: the sum of rows times residuals, then that of the residuals."""
    if not blocks.rows:
        return {}
    return backend(blocks.kinds[0].blocks[0].arrays[0], "gradient").sums(blocks, targets, {}, model)


def predictions(block: Block, model: Model) -> Array:
    xp = module_of(block.arrays[0])
    stored = xp.empty(block.rows)
    if block.rows:
        targets = {block: xp.zeros(block.rows)}
        backend(stored, "gradient").sums(BlockSet([block]), targets, {block: stored}, model)
    if not isinstance(block, BitBlock):
        return stored
    values = xp.empty_like(stored)
    values[block.order] = stored
    return values


def unit_count(rows: int, width: int, least_rows: int, most_units: int, most_bytes: int) -> int:
    """Into how many runs a block's rows are cut. Each has partial sums of its own."""
    return max(1, min(-(-rows // least_rows), most_units, most_bytes // (8 * (width + 1))))
