"""Cosine, Pearson and cross-correlation of a tile's rows, taken as dense."""

import numpy as np

from sigsim_kernels.arrays import sliding
from sigsim_kernels.blocks import Block
from sigsim_kernels.cpu.heaps import Heaps
from sigsim_kernels.cpu.signals import Signals, best_sums, centred_rows, unit_rows
from sigsim_kernels.cpu.tiles import Scorer, Tile
from sigsim_kernels.estimates import estimator
from sigsim_kernels.metrics import Formula
from sigsim_kernels.routes import Route


class Correlation(Scorer):
    def _lay_out(self, route: Route, model: Block, queries: Block) -> None:
        scoring, margin = self._scoring, self._scoring.max_lag
        self._queries = self._signals(queries.to_dense(), scoring.query_weights, margin)
        values, self._totals = self._queries
        values = values[:, margin : margin + queries.width]
        self._estimator = estimator(values, self._totals, scoring, searching=route.searching)

    def offer(self, tile: Tile, heaps: Heaps) -> None:
        shared, lags, totals = self._best_sums(tile, heaps.floors)
        ruled_out = np.isnan(shared)
        scores = self._scores_of(shared, totals)
        scores[ruled_out] = np.nan
        self._offer_scores(tile, heaps, scores, lags)

    def _sums(self, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        shared, _, totals = self._best_sums(tile, np.full(len(self._totals), -np.inf))
        return shared, totals

    def _signals(self, cells: np.ndarray, weights: np.ndarray | None, margin: int = 0) -> Signals:
        cells = cells if weights is None else cells * weights.astype(np.float64)
        return centred_rows(cells, self._scoring.metric.formula == Formula.PEARSON, margin)

    def _best_sums(self, tile: Tile, floors: np.ndarray) -> tuple[np.ndarray, ...]:
        """The sums at the best lags, those lags, and the rows' totals."""
        scoring, estimate = self._scoring, self._estimator
        rows = self._signals(tile.cells(), scoring.target_weights)
        common = self._queries, scoring.max_lag, scoring.absolute, floors
        if estimate is None:
            return *best_sums(rows, *common, None, 0.0), rows.totals
        parts = []
        for start in range(0, len(rows.totals), estimate.rows_at_once):
            some = Signals(*(array[start : start + estimate.rows_at_once] for array in rows))
            estimates = estimate(unit_rows(some, estimate.row_cells))
            by_query = sliding(estimates, scoring.lags)[:, :: estimate.query_stride]
            parts.append(best_sums(some, *common, by_query, estimate.error))
        return *map(np.concatenate, zip(*parts, strict=True)), rows.totals
