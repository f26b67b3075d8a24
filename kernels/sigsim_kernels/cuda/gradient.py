"""Launch the least-squares gradient (linear.cuh) over all blocks of a kind at once."""

from collections.abc import Iterator, Mapping

import cupy
import numpy as np

from sigsim_kernels.arrays import Array, running_starts
from sigsim_kernels.block_set import BlockSet
from sigsim_kernels.blocks import Block
from sigsim_kernels.cuda import programs
from sigsim_kernels.cuda.launch import Struct, address, launch, scratch_memory, struct, upload
from sigsim_kernels.cuda.scans import Scan, scans_of, stored_rows
from sigsim_kernels.linear import Model, unit_count

MOST_PARTIAL_BYTES = 1 << 29
MOST_BLOCKS = 2**16 - 1  # of a grid's second dimension
# The least rows of a unit, and the most units of a block: enough for one block to fill the GPU.
UNITS = {"gradient_teams": (512, 256), "gradient_rows": (512, 2048)}


def sums(
    blocks: BlockSet, targets: Mapping[Block, Array], residuals: Mapping[Block, Array], model: Model
) -> dict[Block, np.ndarray]:
    """Fills the `residuals` that are given."""
    found: dict[Block, np.ndarray] = {}
    with scratch_memory():
        theta = upload(model.theta)
        numbers = float(model.intercept), float(model.target_factor)
        described = struct(address(theta, np.float64), len(theta), *numbers)
        for scan in scans_of(blocks):
            vectors = [
                [address(targets[block], np.float64), address(residuals.get(block), np.float64)]
                for block in scan.kind.blocks
            ]
            lines = _kinds_sums(scan, np.array(vectors, np.int64), described, model.squared)
            found.update(zip(scan.kind.blocks, lines, strict=True))
    return found


def _kinds_sums(
    scan: Scan, vectors: np.ndarray, model: Struct, squared: bool
) -> Iterator[np.ndarray]:
    blocks, width = scan.kind.blocks, scan.kind.blocks[0].width
    stored, shape = stored_rows(blocks[0])
    program = programs.gradient(stored, width, squared=squared)
    limits = *UNITS[program.name], MOST_PARTIAL_BYTES
    all_units = np.array([unit_count(block.rows, width, *limits) for block in blocks])
    line_bytes = 8 * (width + 1)
    step = max(1, min(MOST_BLOCKS, MOST_PARTIAL_BYTES // (line_bytes * int(all_units.max()))))
    for first in range(0, len(blocks), step):
        units = all_units[first : first + step]
        partials, totals = cupy.zeros((units.sum(), width + 1)), cupy.empty((len(units), width + 1))
        places = address(partials, np.float64) + line_bytes * running_starts(units)[:-1]
        works = upload(np.column_stack([vectors[first : first + step], places, units]))
        table = address(works, np.int64)
        launch(program, (int(units.max()), len(units)), scan.address_of(first), table, shape, model)
        grid = width // programs.SUM_UNITS.threads + 1, len(units)
        launch(programs.SUM_UNITS, grid, address(totals, np.float64), table, width + 1)
        yield from totals.get()
