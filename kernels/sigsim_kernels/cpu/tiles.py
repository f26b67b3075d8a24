"""Score a bounded run of a block's stored rows against a batch of queries: a class a kernel."""

from typing import NamedTuple

import numpy as np

from sigsim_kernels.arrays import running_starts
from sigsim_kernels.blocks import (
    BitBlock,
    Block,
    CountBlock,
    Csr,
    CsrBlock,
    DenseBlock,
    WindowBlock,
)
from sigsim_kernels.cpu import bits, general, sums
from sigsim_kernels.cpu.bit_filter import VECTOR_QUERIES, QueryBits, filter_rows
from sigsim_kernels.cpu.formula import apply_formula
from sigsim_kernels.cpu.heaps import Heaps, offer
from sigsim_kernels.filters import query_filter
from sigsim_kernels.hits import tags_of
from sigsim_kernels.metrics import Formula, Scoring
from sigsim_kernels.postings import query_postings
from sigsim_kernels.queries import query_columns, query_planes, weighted
from sigsim_kernels.routes import Route


class Tile(NamedTuple):
    kind: int  # its place in `BlockSet.kinds`
    block: Block
    first_row: int  # of the block
    start: int
    stop: int

    def row_numbers(self) -> np.ndarray:
        if isinstance(self.block, BitBlock):
            return self.block.order[self.start : self.stop].astype(np.int64) + self.first_row
        return np.arange(self.start, self.stop) + self.first_row

    def cells(self) -> np.ndarray:
        """[row, column], in the order of `row_numbers`; a view where the block allows one."""
        block, rows = self.block, slice(self.start, self.stop)
        if isinstance(block, BitBlock):
            packed = block.words[rows].view(np.uint8)
            return np.unpackbits(packed, axis=1, count=block.width, bitorder="little")
        if isinstance(block, CsrBlock):
            matrix = block.matrix.sliced(self.start, self.stop)
            return CsrBlock(matrix, block.span, block.most_entries).to_dense()
        return block.cells(rows) if isinstance(block, WindowBlock) else block.values[rows]


class Scorer:
    """A batch of queries, laid out for blocks like `model`."""

    _totals: np.ndarray

    def __init__(self, route: Route, model: Block, queries: Block, scoring: Scoring) -> None:
        self._scoring = scoring
        self._formula = scoring.formula
        self._lay_out(route, model, queries)

    def offer(self, tile: Tile, heaps: Heaps) -> None:
        self._offer_scores(tile, heaps, self.scores(tile))

    def scores(self, tile: Tile) -> np.ndarray:
        """[row, query], with the rows in the order of `tile.row_numbers()`."""
        shared, totals = self._sums(tile)
        return self._scores_of(shared, totals)

    def _scores_of(self, shared: np.ndarray, totals: np.ndarray) -> np.ndarray:
        if expression := self._scoring.metric.expression:
            return expression.scores(shared, self._totals, totals[:, None])
        apply_formula(shared, self._totals, totals, *self._formula)
        return shared

    def _offer_scores(
        self, tile: Tile, heaps: Heaps, scores: np.ndarray, lags: np.ndarray | int = 0
    ) -> None:
        tags = tags_of(scores, lags) if self._scoring.tagged else None
        offer(heaps, np.abs(scores) if self._scoring.absolute else scores, tile.row_numbers(), tags)

    def _lay_out(self, route: Route, model: Block, queries: Block) -> None:
        raise NotImplementedError

    def _sums(self, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        """What each row shares with each query, and the rows' totals."""
        raise NotImplementedError


class BitFilter(Scorer):
    def _lay_out(self, route: Route, model: Block, queries: Block) -> None:
        layout = query_filter(queries, self._scoring, model)
        bits, lost, self._counts = layout
        words = bits.words_in_row_order().view(np.uint64)
        lost = np.zeros(queries.rows, np.int64) if lost is None else layout.by_query(lost, np.int64)
        totals = layout.by_query(bits.totals, np.float64)
        self._bits = QueryBits(words, words.T.copy(), totals, lost)

    def offer(self, tile: Tile, heaps: Heaps) -> None:
        block, counts = tile.block, None
        if isinstance(block, CountBlock) and self._counts:
            counts = block.matrix[:3], self._counts[:3]
            block = block.levels
        words, totals, order = (array[tile.start : tile.stop] for array in block.arrays)
        rows = words.view(np.uint64), totals, order, tile.first_row
        filter_rows(heaps, *rows, self._bits, self._formula, counts)


class BitPlanes(Scorer):
    def _lay_out(self, route: Route, model: Block, queries: Block) -> None:
        planes, self._totals = query_planes(queries, self._scoring, model.width)
        self._planes = planes.view(np.uint64)
        self._transposed = np.ascontiguousarray(self._planes[1:].transpose(1, 2, 0))

    def _sums(self, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        words, totals, _ = (array[tile.start : tile.stop] for array in tile.block.arrays)
        words = words.view(np.uint64)
        if self._scoring.target_weights is not None:
            totals = bits.few_plane_sums(words, self._planes[:1])[:, 0]
        if len(self._totals) < VECTOR_QUERIES:
            return bits.few_plane_sums(words, self._planes[1:]), totals.astype(np.float64)
        return bits.plane_sums(words, self._transposed), totals.astype(np.float64)


class Bytes(Scorer):
    def _lay_out(self, route: Route, model: Block, queries: Block) -> None:
        self._values = queries.to_dense().astype(np.uint8)
        self._totals = self._values.sum(axis=1, dtype=np.float64)

    def _sums(self, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        rows = tile.cells()
        return sums.byte_sums(rows, self._values), rows.sum(axis=1, dtype=np.uint32) * 1.0


class SparseRows(Scorer):
    def _lay_out(self, route: Route, model: Block, queries: Block) -> None:
        dtype = np.dtype(np.int64 if route.whole else np.float64)
        self._postings, self._totals = query_postings(queries, self._scoring, dtype)
        self._weights = self._scoring.target_weights_as(dtype)

    def _sums(self, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        dtype, min_based = self._postings.values.dtype, self._scoring.metric.min_based
        values, columns, starts, _ = _entries(tile, self._scoring, self._weights, dtype)
        queries = self._postings, len(self._totals)
        shared = sums.posting_sums(values, columns, starts, *queries, min_based)
        return shared, general.row_totals(values, starts, min_based)


class General(Scorer):
    def _lay_out(self, route: Route, model: Block, queries: Block) -> None:
        self._layout = query_columns(queries, self._scoring, route.sum_type)
        self._totals = self._layout.totals
        self._weights = self._scoring.target_weights_as(route.sum_type)

    def _sums(self, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        layout, metric, dtype = self._layout, self._scoring.metric, self._layout.values.dtype
        values, columns, starts, _ = _entries(tile, self._scoring, self._weights, dtype)
        if not metric.min_based and dtype == np.float64:
            general.rescale(values, starts)
        if metric.formula == Formula.PEARSON:
            totals = general.centre(values, starts, layout.width)
        else:
            totals = general.row_totals(values, starts, metric.min_based)
        if (features := layout.features) is not None:
            slots = np.searchsorted(features, columns)
            listed = np.append(features, np.uint64(0))[slots] == columns
            columns = np.where(listed, slots, len(features)).view(np.uint64)
        shared = general.pair_sums(values, columns, starts, layout.values, metric.min_based)
        return shared.astype(np.float64, copy=False), totals


def _entries(tile: Tile, scoring: Scoring, weights: np.ndarray | None, dtype: np.dtype) -> Csr:
    """The tile's weighted values that are not zero, in new arrays."""
    block, rows = tile.block, slice(tile.start, tile.stop)
    if isinstance(block, BitBlock):
        count = int(block.totals[rows].sum())
        columns, starts = general.bit_entries(block.words[rows].view(np.uint64), count)
        values = np.ones(count, np.uint8)
    elif isinstance(block, DenseBlock | WindowBlock):
        values, count = tile.cells().ravel(), tile.stop - tile.start
        columns = np.tile(np.arange(block.width, dtype=np.uint64), count)
        starts = running_starts(np.full(count, block.width))
    else:
        values, columns, starts, _ = block.matrix.sliced(tile.start, tile.stop)
        columns = columns.astype(np.uint64)
    values = weighted(values, None, scoring, dtype)
    general.weigh(values, columns, starts, weights)
    return Csr(values, columns, starts, block.width)
