"""Tables of count fingerprints of any size, grown from real ones as in recombine.py."""

from typing import NamedTuple

import cupy
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse
from cupyx.scipy.sparse import csr_matrix

import sigsim
from molecules import WIDTH, Molecules

SECTIONS = 16  # of the features; a child takes each whole from one parent
BLOCK_ROWS = 500_000  # about the size of a partition from `sigsim.read`
SPREADER = np.uint64(0x2545F4914F6CDD1D)  # odd, so distinct 32-bit ids stay distinct in 64 bits


class Rows(NamedTuple):
    """On the GPU, with each row's features in order."""

    features: cupy.ndarray
    counts: cupy.ndarray
    starts: cupy.ndarray

    def row(self, number: int) -> tuple[cupy.ndarray, cupy.ndarray]:
        entries = slice(*self.starts[number : number + 2].tolist())
        return self.features[entries], self.counts[entries]


class Parents:
    """Folded to 1024 columns, or with 64-bit feature ids. `distinct` is as in recombine.py."""

    def __init__(self, molecules: Molecules, *, folded: bool, distinct: int = 0) -> None:
        self.folded, self._rows, self._distinct = folded, len(molecules.smiles), distinct
        _, owners, ids, counts = molecules
        features, columns = np.unique(
            ids % WIDTH if folded else ids * SPREADER, return_inverse=True
        )
        matrix = scipy.sparse.csr_matrix((counts, (owners, columns)))  # sorts, and adds repeats
        ids = features[matrix.indices]
        sections = (ids // ((WIDTH if folded else 2**64) // SECTIONS)).astype(np.int64)
        sections += SECTIONS * np.repeat(np.arange(self._rows), np.diff(matrix.indptr))
        starts = np.searchsorted(sections, np.arange(SECTIONS * self._rows + 1))
        self._sections = Rows(*map(cupy.asarray, (ids, matrix.data, starts)))

    def children(self, seed: int, rows: int) -> Rows:
        repeating = seed and self._distinct
        random = cupy.random.default_rng(1 if repeating else seed)
        made, (features, counts, starts) = repeating or rows, self._sections
        first, second = random.integers(self._rows, size=(2, made, 1), dtype=np.int32)
        share = 0.1 + 0.8 * random.random((made, 1), np.float32)
        chosen = cupy.where(random.random((made, SECTIONS), np.float32) < share, first, second)
        chosen = (chosen[cupy.arange(rows) % made] * SECTIONS + cupy.arange(SECTIONS)).ravel()
        ends = cupy.cumsum(starts[chosen + 1] - starts[chosen])
        places = cupy.arange(int(ends[-1]))
        places += (starts[chosen + 1] - ends)[cupy.searchsorted(ends, places, side="right")]
        return Rows(features[places], counts[places], cupy.append(0, ends)[::SECTIONS].copy())

    def blocks(self, rows: int) -> list[tuple[int, int]]:
        """The arguments of `children` for each block of a library."""
        firsts = range(0, rows, BLOCK_ROWS)
        return [(1 + first // BLOCK_ROWS, min(BLOCK_ROWS, rows - first)) for first in firsts]

    def library(self, rows: int) -> sigsim.Signatures:
        """Lazy. Folded rows come as CuPy's CSR matrices, and others as frames of lists."""
        if self.folded:
            meta = csr_matrix((1, WIDTH), dtype=np.float32)
            blocks = [
                da.from_delayed(dask.delayed(self._matrix)(*block), (block[1], WIDTH), meta=meta)
                for block in self.blocks(rows)
            ]
            return sigsim.from_array(da.concatenate(blocks), device="gpu")
        frames = [dask.delayed(self._frame)(*block) for block in self.blocks(rows)]
        frame = dd.from_delayed(frames, self._frame(1, 1)[:0])
        return sigsim.from_frame(frame, signature="hashes", counts="counts", device="gpu")

    def queries(self, count: int) -> scipy.sparse.csr_matrix | sigsim.Signatures:
        """On the host. They are `children(0, count)`."""
        if self.folded:
            return self._matrix(0, count).get()
        frame = self._frame(0, count).drop(columns="id")
        return sigsim.from_frame(frame, signature="hashes", counts="counts", device="cpu")

    def _matrix(self, seed: int, rows: int) -> csr_matrix:
        features, counts, starts = self.children(seed, rows)
        arrays = counts.astype(np.float32), features.astype(np.int32), starts.astype(np.int32)
        return csr_matrix(arrays, (rows, WIDTH))

    def _frame(self, seed: int, rows: int) -> pd.DataFrame:
        features, counts, starts = (array.get() for array in self.children(seed, rows))
        columns = {
            "id": (seed - 1) * BLOCK_ROWS + np.arange(rows),
            "hashes": pa.LargeListArray.from_arrays(starts, features),
            "counts": pa.LargeListArray.from_arrays(starts, counts),
        }
        return pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype)
