"""Tables of any size, grown from real fingerprints. Random bits would hide ties and near hits."""

from functools import partial
from typing import Any

import cupy
import dask
import dask.array as da
import numpy as np

import sigsim

BLOCK_ROWS = 2_000_000  # about the size of a partition from `sigsim.read`


def children(parents: np.ndarray, seed: int, rows: int, distinct: int = 0) -> cupy.ndarray:
    """Each row takes each 64-bit word from one of two parents, in a proportion of its own.

    With `distinct`, they are that many rows, over and over.
    """
    if distinct:
        return children(parents, 1, distinct)[cupy.arange(rows) % distinct]
    random, words = cupy.random.default_rng(seed), cupy.asarray(parents).ravel()
    first, second = random.integers(len(parents), size=(2, rows, 1), dtype=np.int32)
    share, length = 0.1 + 0.8 * random.random((rows, 1), np.float32), parents.shape[1]
    chosen = cupy.where(random.random((rows, length), np.float32) < share, first, second)
    return words[chosen * length + cupy.arange(length, dtype=np.int32)]


def blocks(rows: int) -> list[tuple[int, int]]:
    """The seed and the length of each."""
    firsts = range(0, rows, BLOCK_ROWS)
    return [(1 + first // BLOCK_ROWS, min(BLOCK_ROWS, rows - first)) for first in firsts]


def block_makers(parents: np.ndarray, rows: int, distinct: int = 0) -> list[partial]:
    parents = cupy.asarray(parents)
    return [partial(children, parents, *block, distinct) for block in blocks(rows)]


def library(parents: np.ndarray, rows: int, distinct: int = 0, **options: Any) -> sigsim.Signatures:
    """Lazy: each block is made on the GPU when it is asked for."""
    length, shared = parents.shape[1], dask.delayed(parents)
    make, meta = dask.delayed(children), cupy.empty((0, length), np.uint64)
    arrays = [
        da.from_delayed(make(shared, seed, size, distinct), (size, length), meta=meta)
        for seed, size in blocks(rows)
    ]
    return sigsim.from_array(da.concatenate(arrays), kind="packed", device="gpu", **options)


def on_host(parents: np.ndarray, rows: int) -> np.ndarray:
    words = np.empty((rows, parents.shape[1]), np.uint64)
    for number, make in enumerate(block_makers(parents, rows)):
        make().get(out=words[number * BLOCK_ROWS :][:BLOCK_ROWS])
    return words


def queries(parents: np.ndarray, count: int) -> np.ndarray:
    return children(parents, 0, count).get()
