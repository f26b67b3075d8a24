"""Tables of any size, grown from real fingerprints. Random bits would hide ties and near hits."""

from functools import partial

import cupy
import dask
import dask.array as da
import numpy as np

import sigsim

WIDTH = 1024
WORDS = WIDTH // 64
BLOCK_ROWS = 2_000_000  # about the size of a partition from `sigsim.read`


def read_parents(path: str) -> np.ndarray:
    bits = sigsim.read(path, width=WIDTH, device="cpu").to_dask_array().compute()
    return np.packbits(bits, axis=1, bitorder="little").view(np.uint64)


def children(parents: np.ndarray, seed: int, rows: int) -> cupy.ndarray:
    """Each row takes each 64-bit word from one of two parents, in a proportion of its own."""
    random, words = cupy.random.default_rng(seed), cupy.asarray(parents).ravel()
    first, second = random.integers(len(parents), size=(2, rows, 1), dtype=np.int32)
    share = 0.1 + 0.8 * random.random((rows, 1), np.float32)
    chosen = cupy.where(random.random((rows, WORDS), np.float32) < share, first, second)
    return words[chosen * WORDS + cupy.arange(WORDS, dtype=np.int32)]


def block_makers(parents: np.ndarray, rows: int) -> list[partial]:
    sizes = [min(BLOCK_ROWS, rows - first) for first in range(0, rows, BLOCK_ROWS)]
    return [partial(children, parents, 1 + number, size) for number, size in enumerate(sizes)]


def library(
    parents: np.ndarray, rows: int, ids: object = None, metadata: object = None
) -> sigsim.Signatures:
    """Lazy: each block is made on the GPU when it is asked for."""
    meta = cupy.empty((0, WORDS), np.uint64)
    blocks = [
        da.from_delayed(dask.delayed(make)(), (make.args[-1], WORDS), meta=meta)
        for make in block_makers(parents, rows)
    ]
    return sigsim.from_array(da.concatenate(blocks), ids, metadata, kind="packed", device="gpu")


def queries(parents: np.ndarray, count: int) -> np.ndarray:
    return children(parents, 0, count).get()
