"""Dense rows of coloured noise, made on the GPU."""

import cupy
import dask
import dask.array as da
import numpy as np

import sigsim

WIDTH = 1024
BLOCK_ROWS = 500_000


def block(seed: int, rows: int, width: int = WIDTH, dtype: type = np.float32) -> cupy.ndarray:
    """Neighbouring samples are alike, as in a filtered record, and each row has an offset."""
    random = cupy.random.default_rng(seed)
    white = random.standard_normal((rows, width + 2), dtype)
    cells = white[:, 2:] + white[:, 1:-1]
    cells += white[:, :-2]
    cells += 10 * random.standard_normal((rows, 1), dtype)
    return cells


def blocks(rows: int, width: int = WIDTH, dtype: type = np.float32) -> list[tuple]:
    """The arguments of `block` for each part of a table."""
    step = BLOCK_ROWS * WIDTH // width
    return [(1 + first, min(step, rows - first), width, dtype) for first in range(0, rows, step)]


def library(parts: list[tuple], metadata: object = None) -> sigsim.Signatures:
    """Lazy: each block is made when it is asked for."""
    arrays = [
        da.from_delayed(dask.delayed(block)(*part), part[1:3], meta=cupy.empty((0, 0), part[3]))
        for part in parts
    ]
    return sigsim.from_array(da.concatenate(arrays), metadata=metadata, device="gpu")
