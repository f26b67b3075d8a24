"""The kernels for bits, and for counts behind a filter of bits."""

import cupy
import numpy as np

from sigsim_kernels.arrays import Array
from sigsim_kernels.blocks import CHUNK_BYTES, Block, CountBlock
from sigsim_kernels.cuda import programs
from sigsim_kernels.cuda.launch import launch, launch_threads, struct
from sigsim_kernels.cuda.scans import Visits
from sigsim_kernels.cuda.scorer import Scorer, spread
from sigsim_kernels.levels import level_bits, losses, query_counts
from sigsim_kernels.queries import query_planes
from sigsim_kernels.routes import Route

CHUNK_WORDS = CHUNK_BYTES // 4


class BitPopcount(Scorer):
    def _lay_out(self, route: Route, model: Block, queries: Block) -> Array:
        planes, totals = query_planes(queries, self._scoring, model.width)
        _, plane_count, words = planes.shape
        self._arguments = self._hold(planes, np.uint32), plane_count, words // CHUNK_WORDS
        return totals

    def _launch(self, visits: Visits) -> None:
        grid = spread(visits, self._queries)
        program = programs.BIT_POPCOUNT.for_scoring(self._scoring)
        launch(program, grid, visits.struct, self._sink, *self._arguments)


class BitPlanes(Scorer):
    def _lay_out(self, route: Route, model: Block, queries: Block) -> Array:
        layout = query_planes(queries, self._scoring, model.width)
        entries, planes, words = layout.planes.shape
        self._passes, pairs, steps = -(-entries // 4), -(-planes // 2), -(-words // 16)
        padded = np.zeros((4 * self._passes, 2 * pairs, 16 * steps), np.uint32)
        padded[:entries, :planes, :words] = layout.planes
        # To [pass, step, plane pair, lane], where a lane is (entry, plane of the pair, chunk).
        fragments = padded.reshape(-1, 4, pairs, 2, steps, 16).transpose(0, 4, 2, 1, 3, 5)
        self._fragments = self._hold(fragments, np.uint32)
        self._program = programs.bit_planes(words // CHUNK_WORDS, pairs).for_scoring(self._scoring)
        return layout.totals

    def _launch(self, visits: Visits) -> None:
        grid = visits.tiles, -(-self._passes // programs.PLANE_PASSES)
        launch(self._program, grid, visits.struct, self._sink, self._fragments, -1)


class BitFilter(Scorer):
    _level_width = 0

    def _lay_out(self, route: Route, model: Block, queries: Block) -> Array:
        if isinstance(model, CountBlock):
            matrix = query_counts(queries.moved(gpu=True).to_csr())
            self._level_width = model.levels.width
            levels, totals = level_bits(matrix, self._level_width), cupy.empty(queries.rows)
            words, order, lost = levels.words, levels.order, losses(levels)
            totals[order] = levels.totals
            types = np.uint32, np.uint64, np.int64
            counts = [self._hold(*pair) for pair in zip(matrix[:3], types, strict=True)]
            stored = model.matrix.values.dtype, model.matrix.columns.dtype
        else:
            planes, totals = query_planes(queries, self._scoring, model.width)
            order = np.argsort(totals).astype(np.int32)
            words, lost, counts, stored = planes[1 + order, 0], None, [0, 0, 0], None
        self._chunks = words.shape[1] // CHUNK_WORDS
        query_tiles = programs.filter_query_tiles(self._chunks, self._queries)
        self._program = programs.bit_filter(self._chunks, query_tiles, stored)
        self._groups = -(-self._queries // (16 * query_tiles))

        largest_total = self._scan.largest_total
        last_total = min(largest_total, 32 * words.shape[1])
        self._bounds, self._open_ended = (
            (last_total + 1) * self._queries,
            largest_total > last_total,
        )
        self._struct = struct(
            self._hold(words, np.uint32),
            self._hold(order, np.int32),
            self._hold(lost, np.int32),
            self._hold(cupy.empty((self._bounds, 2), np.int16), np.int16),
            last_total,
            *counts,
        )
        return totals

    def _launch(self, visits: Visits) -> None:
        shared = self._sink, self._struct
        modes = int(self._open_ended), 0 if visits.whole else self._level_width
        launch_threads(programs.LEAST_SHARED, self._bounds, *shared, *modes)
        threads = 32 * visits.tiles * self._groups
        launch_threads(self._program, threads, visits.struct, *shared, self._chunks, visits.tiles)
