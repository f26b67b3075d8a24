"""The least-squares gradient. Each row is read once: for its residual, and then from the cache."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
from numba import njit

from sigsim_kernels.block_set import BlockSet
from sigsim_kernels.blocks import BitBlock, Block, CsrBlock, WindowBlock
from sigsim_kernels.cpu.bits import popcount
from sigsim_kernels.cpu.compiling import kernel
from sigsim_kernels.cpu.threads import in_threads
from sigsim_kernels.linear import Model, unit_count

LEAST_UNIT_ROWS = 4096
MOST_UNITS = 64
MOST_PARTIAL_BYTES = 1 << 28


def sums(
    blocks: BlockSet,
    targets: Mapping[Block, np.ndarray],
    residuals: Mapping[Block, np.ndarray],
    model: Model,
) -> dict[Block, np.ndarray]:
    """Fills the `residuals` that are given."""
    return {
        block: _block_sums(block, targets[block], residuals.get(block), model)
        for kind in blocks.kinds
        for block in kind.blocks
    }


def _block_sums(
    block: Block, targets: np.ndarray, wanted: np.ndarray | None, model: Model
) -> np.ndarray:
    def unit(bounds: tuple[int, int]) -> np.ndarray:
        rows, partial = slice(*bounds), np.zeros(block.width + 1)
        residuals = np.empty(rows.stop - rows.start) if wanted is None else wanted[rows]
        common = model, targets[rows], residuals, partial
        if isinstance(block, BitBlock):
            _bits(block.words[rows].view(np.uint64), *common)
        elif isinstance(block, CsrBlock):
            values, columns, starts, _ = block.matrix
            _sparse(values, columns, starts[rows.start : rows.stop + 1], *common)
        elif isinstance(block, WindowBlock):
            _dense(block.samples, block.first_samples(np.arange(*bounds)), *common)
        else:
            _dense(block.values.ravel(), np.arange(*bounds) * block.width, *common)
        partial[-1] = residuals.sum()
        return partial

    units = unit_count(block.rows, block.width, LEAST_UNIT_ROWS, MOST_UNITS, MOST_PARTIAL_BYTES)
    bounds = list(pairwise(block.rows * number // units for number in range(units + 1)))
    with np.errstate(over="ignore", invalid="ignore"):
        return np.sum(in_threads(unit, bounds), axis=0)


@njit(inline="always")
def _residual(model: Model, product: float, target: float) -> float:
    return 0.0 if np.isnan(target) else product + model.intercept - model.target_factor * target


@njit(fastmath={"reassoc"})  # so that it is summed as vectors
def _dot(cells: np.ndarray, theta: np.ndarray) -> float:
    product = 0.0
    for column in range(len(cells)):
        product += cells[column] * theta[column]
    return product


@kernel
def _dense(
    values: np.ndarray,
    firsts: np.ndarray,
    model: Model,
    targets: np.ndarray,
    residuals: np.ndarray,
    partial: np.ndarray,
) -> None:
    theta, squared = model.theta, model.squared
    for row in range(len(firsts)):
        cells = values[firsts[row] : firsts[row] + len(theta)]
        residuals[row] = residual = _residual(model, _dot(cells, theta), targets[row])
        for column in range(len(cells)):
            term = cells[column] * residual
            partial[column] += term * cells[column] if squared else term


@kernel
def _sparse(
    values: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    model: Model,
    targets: np.ndarray,
    residuals: np.ndarray,
    partial: np.ndarray,
) -> None:
    theta, squared = model.theta, model.squared
    for row in range(len(targets)):
        product = 0.0
        for entry in range(starts[row], starts[row + 1]):
            product += values[entry] * theta[columns[entry]]
        residuals[row] = residual = _residual(model, product, targets[row])
        for entry in range(starts[row], starts[row + 1]):
            term = values[entry] * residual
            partial[columns[entry]] += term * values[entry] if squared else term


@kernel
def _bits(
    words: np.ndarray, model: Model, targets: np.ndarray, residuals: np.ndarray, partial: np.ndarray
) -> None:
    theta, columns, one = model.theta, np.empty(64 * words.shape[1], np.uint32), np.uint64(1)
    for row in range(len(words)):
        product, count = 0.0, 0
        for word in range(words.shape[1]):
            bits = words[row, word]
            while bits:
                columns[count] = 64 * word + popcount(~bits & (bits - one))
                product += theta[columns[count]]
                bits &= bits - one
                count += 1
        residuals[row] = residual = _residual(model, product, targets[row])
        for entry in range(count):
            partial[columns[entry]] += residual
