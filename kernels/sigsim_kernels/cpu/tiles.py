"""Score a bounded run of a block's stored rows against a batch of queries."""

from typing import NamedTuple

import numpy as np

from sigsim_kernels.arrays import running_starts
from sigsim_kernels.block_set import Alike
from sigsim_kernels.blocks import BitBlock, Block, Csr, DenseBlock
from sigsim_kernels.cpu import bits, general
from sigsim_kernels.cpu.formula import apply_formula
from sigsim_kernels.metrics import Formula, Scoring
from sigsim_kernels.queries import (
    QueryColumns,
    QueryPlanes,
    Route,
    choose_route,
    query_columns,
    query_planes,
)

VECTOR_QUERIES = 16  # from here, looping over the queries innermost is faster


class Tile(NamedTuple):
    kind: Alike
    block: Block
    first_row: int  # of the block
    start: int
    stop: int

    def row_numbers(self) -> np.ndarray:
        if isinstance(self.block, BitBlock):
            return self.block.order[self.start : self.stop].astype(np.int64) + self.first_row
        return np.arange(self.start, self.stop) + self.first_row


class TileScorer:
    """A batch of queries, laid out once for each route that a tile asks for."""

    def __init__(self, queries: Block, scoring: Scoring) -> None:
        self._queries, self._scoring = queries, scoring
        self._layouts: dict[Route, QueryPlanes | QueryColumns] = {}

    def scores(self, tile: Tile) -> np.ndarray:
        """[row, query], with the rows in the order of `tile.row_numbers()`."""
        scoring, layout = self._scoring, self._layout(tile)
        if isinstance(layout, QueryPlanes):
            sums, totals = _plane_sums(tile, layout, scoring)
        else:
            sums, totals = _general_sums(tile, layout, scoring)
        formula = int(scoring.metric.formula)
        apply_formula(sums, layout.totals, totals, formula, scoring.alpha, scoring.beta)
        return sums

    def _layout(self, tile: Tile) -> QueryPlanes | QueryColumns:
        route = choose_route(tile.kind, self._queries, self._scoring)
        if route not in self._layouts:
            self._layouts[route] = (
                query_planes(self._queries, self._scoring, tile.block.width)
                if route is Route.PLANES
                else query_columns(self._queries, self._scoring, route)
            )
        return self._layouts[route]


def _plane_sums(tile: Tile, layout: QueryPlanes, scoring: Scoring) -> tuple[np.ndarray, np.ndarray]:
    words, totals, _ = (array[tile.start : tile.stop] for array in tile.block.arrays)
    words, planes = words.view(np.uint64), layout.planes.view(np.uint64)
    if scoring.target_weights is not None:
        totals = bits.few_plane_sums(words, planes[:1])[:, 0]
    if len(layout.totals) < VECTOR_QUERIES:
        sums = bits.few_plane_sums(words, planes[1:])
    else:
        sums = bits.plane_sums(words, np.ascontiguousarray(planes[1:].transpose(1, 2, 0)))
    return sums, totals.astype(np.float64)


def _general_sums(
    tile: Tile, layout: QueryColumns, scoring: Scoring
) -> tuple[np.ndarray, np.ndarray]:
    metric, dtype = scoring.metric, layout.values.dtype
    values, columns, starts, _ = _entries(tile)
    values = (values != 0 if metric.presence else values).astype(dtype)
    general.weigh(values, columns, starts, layout.target_weights)
    if not metric.min_based and dtype == np.float64:
        general.rescale(values, starts)
    if metric.formula == Formula.PEARSON:
        totals = general.centre(values, starts, layout.width)
    else:
        totals = general.row_totals(values, starts, metric.min_based)
    if (features := layout.features) is not None:
        slots = np.searchsorted(features, columns)
        columns = np.where(np.append(features, -1)[slots] == columns, slots, len(features))
    sums = general.pair_sums(values, columns, starts, layout.values, metric.min_based)
    return sums.astype(np.float64, copy=False), totals


def _entries(tile: Tile) -> Csr:
    """The tile as CSR. The columns and starts are new arrays, free to be overwritten."""
    block, rows = tile.block, slice(tile.start, tile.stop)
    if isinstance(block, BitBlock):
        count = int(block.totals[rows].sum())
        columns, starts = general.bit_entries(block.words[rows].view(np.uint64), count)
        return Csr(np.ones(count, np.uint8), columns, starts, block.width)
    if isinstance(block, DenseBlock):
        count = tile.stop - tile.start
        columns = np.tile(np.arange(block.width), count)
        starts = running_starts(np.full(count, block.width))
        return Csr(block.values[rows].ravel(), columns, starts, block.width)
    sliced = block.matrix.sliced(tile.start, tile.stop)
    return sliced._replace(columns=sliced.columns.astype(np.int64))
