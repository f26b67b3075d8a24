"""The kernels for dense and for sparse values. Their queries are laid out on the GPU."""

import math

import cupy
import numpy as np

from sigsim_kernels.arrays import Array
from sigsim_kernels.blocks import Block
from sigsim_kernels.cuda import launch as launcher
from sigsim_kernels.cuda import programs
from sigsim_kernels.cuda.launch import launch, struct
from sigsim_kernels.cuda.rows import sums_in_order
from sigsim_kernels.cuda.scans import Visits
from sigsim_kernels.cuda.scorer import Scorer
from sigsim_kernels.postings import GROUP_QUERIES, query_postings
from sigsim_kernels.queries import weighted
from sigsim_kernels.routes import Kernel, Route

WIDEST_IN_HALVES = 1 << 14  # the tensor cores' rounding errors grow with the width


class DenseTiles(Scorer):
    def _lay_out(self, route: Route, model: Block, queries: Block) -> Array:
        scoring, width, stored = self._scoring, model.width, model.arrays[0].dtype
        values = queries.moved(gpu=True).to_dense()
        values = weighted(values, scoring.query_weights, scoring, np.float64)
        totals = sums_in_order(values.ravel(), cupy.arange(queries.rows + 1) * queries.width)
        values = cupy.ascontiguousarray(values[:, :width])

        shape = programs.tile_shape(queries.rows)
        self._groups, self._strip_rows = -(-queries.rows // shape.queries), shape.rows
        exact = route.kernel is Kernel.BYTES or route.exact_in_float32
        dtype, scale = np.dtype(np.uint8 if route.kernel is Kernel.BYTES else np.float32), 1.0
        bound_by_arithmetic = shape.queries_each > 4
        if (
            not exact
            and bound_by_arithmetic
            and width <= WIDEST_IN_HALVES
            and launcher.has_bit_tensor_cores()
        ):
            dtype, scale = np.dtype(np.float16), _scale_to_halves(float(values.max()))

        values_a_cell = 4 // dtype.itemsize
        stage = programs.TILE_DEPTH * values_a_cell
        cells = cupy.zeros((self._groups * shape.queries, -(-width // stage) * stage), dtype)
        cells[: queries.rows, :width] = values * scale
        cells = cells.view(np.uint32).reshape(self._groups, shape.queries, -1).transpose(0, 2, 1)
        arrays = (
            self._hold(cupy.ascontiguousarray(cells), np.uint32),
            self._hold(None if exact else values, np.float64),
        )
        aligned = width % (4 * values_a_cell) == 0 and self._scan.aligned
        described = struct(*arrays, width, int(aligned), scale)
        self._arguments = described, self._weighing(np.dtype(np.float64))
        changed = scoring.metric.presence or scoring.target_weights is not None
        program = programs.dense_tiles(shape, stored, values_a_cell, weighted=changed)
        self._program = program.for_scoring(scoring)
        return totals

    def _launch(self, visits: Visits) -> None:
        grid = (visits.tiles * self._groups,)
        launch(self._program, grid, visits.struct, self._sink, *self._arguments)


def _scale_to_halves(highest: float) -> float:
    """A power of two that float32 holds, and that brings the value near float16's largest."""
    return 2.0 ** min(15 - math.frexp(highest)[1], 126)


class SparseRows(Scorer):
    def _lay_out(self, route: Route, model: Block, queries: Block) -> Array:
        whole = np.int32 if route.largest_sum < 2**31 else np.int64
        dtype = np.dtype(whole if route.whole else np.float64)
        postings, totals = query_postings(queries.moved(gpu=True), self._scoring, dtype)
        types = *map(np.dtype, (np.int32, np.uint64, np.int32, np.uint16)), dtype
        arrays = [self._hold(*pair) for pair in zip(postings[:5], types, strict=True)]
        self._arguments = struct(*arrays, postings.bucket_bits), self._weighing(dtype)
        program = programs.sparse_rows(model.arrays[0].dtype, model.arrays[1].dtype, dtype)
        self._program = program.for_scoring(self._scoring)
        return totals

    def _launch(self, visits: Visits) -> None:
        parts = -(-visits.span // programs.SPARSE_PART_ROWS)
        grid = visits.tiles * parts, -(-self._queries // GROUP_QUERIES)
        launch(self._program, grid, visits.struct, self._sink, *self._arguments)
