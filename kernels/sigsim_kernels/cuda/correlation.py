"""Cosine, Pearson and cross-correlation of rows that are taken as dense."""

from typing import NamedTuple

import cupy
import numpy as np

from sigsim_kernels.arrays import Array
from sigsim_kernels.blocks import Block, DenseBlock
from sigsim_kernels.cuda import programs
from sigsim_kernels.cuda.launch import (
    Struct,
    address,
    launch,
    launch_threads,
    multiprocessors,
    struct,
)
from sigsim_kernels.cuda.scans import Visits, stored_rows
from sigsim_kernels.cuda.scorer import Scorer
from sigsim_kernels.estimates import estimator
from sigsim_kernels.metrics import Formula
from sigsim_kernels.routes import Route

WARPS_TO_FILL_GPU = 1 << 14
ROWS_A_WARP = 4
LONG_ROW_BYTES = 6144
# Of a multiprocessor, by the size of a value: so few that their rows stay in its cache.
WARPS_ON_LONG_ROWS = {1: 16, 2: 16, 4: 16, 8: 8}
MOST_SLOTS = 1 << 30  # of one launch, which numbers them in 32 bits


class _Slots(NamedTuple):
    """See signal.cuh."""

    first: int
    rows: int
    span: int
    each: int = 1

    @property
    def warps(self) -> int:
        return -(-self.rows // self.each)

    def shared_out(self, most_warps: int | None = None) -> "_Slots":
        each = max(1, min(ROWS_A_WARP, self.rows // WARPS_TO_FILL_GPU))
        return self._replace(each=-(-self.rows // most_warps) if most_warps else each)


class Correlation(Scorer):
    def _lay_out(self, route: Route, model: Block, queries: Block) -> Array:
        scoring, width = self._scoring, model.width
        centred = scoring.metric.formula == Formula.PEARSON
        values, totals = self._centred(queries.to_dense(), centred)
        self._values = self._hold(values, np.float64)
        self._estimator = estimate = estimator(values, totals, scoring, searching=route.searching)

        (stored, shape), weights = stored_rows(model), scoring.target_weights_as(values.dtype)
        self._shapes = shape, struct(width, self._hold(weights, np.float64))
        size = stored.value.itemsize
        long = isinstance(model, DenseBlock) and width * size > LONG_ROW_BYTES
        self._most_warps = WARPS_ON_LONG_ROWS[size] * multiprocessors() if long else None
        flags = {"centred": centred, "weighted": weights is not None}
        program = programs.correlate(stored, **flags, estimated=estimate is not None)
        self._program = program.for_scoring(scoring)
        if estimate:
            self._unit_program = programs.unit_rows(stored, estimate.cell, **flags)
        return totals

    def _centred(self, cells: np.ndarray, centred: bool) -> tuple[Array, Array]:
        """The queries, weighted and scaled too, with their sums of squares."""
        (count, width), weights = cells.shape, self._scoring.query_weights
        weights = None if weights is None else weights.astype(np.float64)
        results = cupy.empty(cells.shape), cupy.empty(count)
        launch_threads(
            programs.centred_rows(cells.dtype, centred=centred, weighted=weights is not None),
            32 * count,
            *(address(array, np.float64) for array in results),
            self._hold(cells, cells.dtype),
            count,
            struct(width, self._hold(weights, np.float64)),
        )
        return results

    def _launch(self, visits: Visits) -> None:
        span, estimate = min(visits.span, self._scan.longest_block), self._estimator
        total = visits.tiles * span
        step = min(total, estimate.rows_at_once if estimate else MOST_SLOTS)
        units: Array = cupy.zeros((step, estimate.row_cells), estimate.cell) if estimate else None
        for first in range(0, total, step):
            slots = _Slots(first, min(step, total - first), span)
            if estimate is None:
                self._correlate(visits, slots.shared_out(self._most_warps), struct(0, 0, 0, 0.0))
                continue
            reading, lines = slots.shared_out(self._most_warps), address(units, estimate.cell)
            rows = visits.struct, struct(*reading), *self._shapes
            launch_threads(self._unit_program, 32 * reading.warps, *rows, lines, estimate.row_cells)
            values = estimate(units if slots.rows == step else units[: slots.rows])
            described = estimate.row_stride, estimate.query_stride, estimate.error
            self._correlate(
                visits, slots.shared_out(), struct(address(values, np.float32), *described)
            )

    def _correlate(self, visits: Visits, slots: _Slots, estimates: Struct) -> None:
        # Where the rows alone would leave the GPU idle, the queries are shared out too.
        share = -(-self._queries // max(1, WARPS_TO_FILL_GPU // slots.rows))
        grid = -(-32 * slots.warps // self._program.threads), -(-self._queries // share)
        rows = visits.struct, struct(*slots), *self._shapes
        queries = struct(self._values, self._scoring.max_lag, share)
        launch(self._program, grid, *rows, self._sink, queries, estimates)
