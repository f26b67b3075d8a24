"""Cosine, Pearson and cross-correlation of rows that are taken as dense."""

import cupy
import numpy as np

from sigsim_kernels.arrays import Array
from sigsim_kernels.blocks import Block
from sigsim_kernels.cuda import programs
from sigsim_kernels.cuda.launch import Struct, address, launch, launch_threads, struct
from sigsim_kernels.cuda.scans import Visits, stored_rows
from sigsim_kernels.cuda.scorer import Scorer
from sigsim_kernels.estimates import estimator
from sigsim_kernels.metrics import Formula
from sigsim_kernels.routes import Route

WARPS_TO_FILL_GPU = 1 << 14
MOST_ROWS_A_WARP = 4
MOST_SLOTS = 1 << 30  # of one launch, which numbers them in 32 bits


class Correlation(Scorer):
    def _lay_out(self, route: Route, model: Block, queries: Block) -> Array:
        scoring, width = self._scoring, model.width
        centred = scoring.metric.formula == Formula.PEARSON
        values, totals = self._centred(queries.to_dense(), centred)
        self._values = self._hold(values, np.float64)
        self._estimator = estimate = estimator(values, totals, scoring, searching=route.searching)

        (stored, shape), weights = stored_rows(model), scoring.target_weights_as(values.dtype)
        self._shapes = shape, struct(width, self._hold(weights, np.float64))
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
        span = min(visits.span, self._scan.longest_block)
        step = self._estimator.rows_at_once if self._estimator else MOST_SLOTS
        for first in range(0, slots := visits.tiles * span, step):
            count = min(step, slots - first)
            each = max(1, min(MOST_ROWS_A_WARP, count // WARPS_TO_FILL_GPU))
            rows = visits.struct, struct(first, count, span, each), *self._shapes
            self._correlate(rows, count, -(-count // each))

    def _correlate(self, rows: tuple[Struct, ...], count: int, warps: int) -> None:
        estimates = struct(0, 0, 0, 0.0)
        if estimate := self._estimator:
            units = cupy.empty((count, estimate.row_cells), estimate.cell)
            lines = address(units, estimate.cell), estimate.row_cells
            launch_threads(self._unit_program, 32 * warps, *rows, *lines)
            values = estimate(units)
            strides = estimate.row_stride, estimate.query_stride
            estimates = struct(address(values, np.float32), *strides, estimate.error)
        share = -(-self._queries // max(1, WARPS_TO_FILL_GPU // warps))
        grid = -(-32 * warps // self._program.threads), -(-self._queries // share)
        queries = struct(self._values, self._scoring.max_lag, share)
        launch(self._program, grid, *rows, self._sink, queries, estimates)
