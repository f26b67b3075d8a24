"""Bits, and counts behind a filter of bits: one kernel queues the likely pairs, one scores them."""

from functools import partial

import cupy
import numpy as np

from sigsim_kernels.arrays import Array
from sigsim_kernels.blocks import CHUNK_WORDS, Block, CountBlock
from sigsim_kernels.cuda import launch as launcher
from sigsim_kernels.cuda import programs
from sigsim_kernels.cuda.launch import Struct, address, launch, launch_threads, struct
from sigsim_kernels.cuda.programs import TILE_ROWS
from sigsim_kernels.cuda.scans import Scan, Visits
from sigsim_kernels.cuda.scorer import Output, Scorer, spread
from sigsim_kernels.cuda.value_scorers import SparseRows
from sigsim_kernels.filters import query_filter
from sigsim_kernels.metrics import Scoring
from sigsim_kernels.routes import Route

SHORTEST_QUEUE, LONGEST_QUEUE = 1 << 22, 1 << 26
QUEUED_A_CANDIDATE = 2
SCORING_THREADS = 1 << 18
MANY_QUERIES = 128  # beyond this, rows are worth staging in shared memory
TILES_FOR_MANY = 256  # of a sample; each tile costs a pass over the queries
STAGED_STRIP_ROWS = 128
# What the sparse kernel costs, in rescored pairs: for each row, and for each pair.
SPARSE_ROW_COST, SPARSE_PAIR_COST = 3, 0.1


class BitFilter(Scorer):
    def __init__(
        self, scan: Scan, route: Route, queries: Block, scoring: Scoring, output: Output
    ) -> None:
        super().__init__(scan, route, queries, scoring, output)
        self._without_filter = partial(SparseRows, scan, route, queries, scoring, output)
        usual = QUEUED_A_CANDIDATE * queries.rows * output.capacity
        one_tile = TILE_ROWS * queries.rows
        self._capacity = max(min(max(SHORTEST_QUEUE, usual), LONGEST_QUEUE), one_tile)
        if queries.rows > MANY_QUERIES:
            self._sampled_tiles = TILES_FOR_MANY

    def _lay_out(self, route: Route, model: Block, queries: Block) -> Array:
        counted = isinstance(model, CountBlock)
        layout = query_filter(queries.moved(gpu=counted), self._scoring, model)
        bits, lost, counts = layout
        self._chunks, self._level_width = bits.words.shape[1] // CHUNK_WORDS, counted * bits.width
        stored = (model.arrays[0].dtype, model.arrays[1].dtype) if counted else None
        self._score_survivors = programs.score_survivors(stored)

        last_total = min(self._scan.largest_total, 32 * bits.words.shape[1])
        self._bounds = (last_total + 1) * self._queries
        self._open_ended = self._scan.largest_total > last_total
        matrix = zip(counts or [None] * 3, (np.uint32, np.uint64, np.int64), strict=False)
        self._struct = struct(
            self._hold(bits.words, np.uint32),
            self._chunks,
            self._hold(bits.order, np.int32),
            self._hold(lost, np.int32),
            self._hold(cupy.empty((self._bounds, 2), np.int16), np.int16),
            last_total,
            *(self._hold(array, dtype) for array, dtype in matrix),
        )
        return layout.by_query(bits.totals, np.float64)

    def _launch(self, visits: Visits) -> None:
        modes = int(self._open_ended), 0 if visits.whole else self._level_width
        launch_threads(programs.LEAST_SHARED, self._bounds, self._sink, self._struct, *modes)
        pairs_a_tile = TILE_ROWS * self._queries
        capacity = min(self._capacity, visits.tiles * pairs_a_tile)
        queue = cupy.empty(1 + capacity, np.uint64)  # its count comes first

        # Where the queue overflows, the tiles are taken in runs that fill about half of it.
        first, run = 0, visits.tiles
        while run := min(run, visits.tiles - first):
            self._filter_and_score(visits, first, run, queue)
            if not visits.whole or capacity == visits.tiles * pairs_a_tile:
                return
            count = int(queue[0])
            if count <= capacity:
                first += run
            elif run == visits.tiles and self._filter_fails(count):
                self._without_filter().run()
                return
            run = max(1, min(4 * run, run * capacity // (2 * count + 1)))

    def _filter_fails(self, survivors: int) -> bool:
        """As it does on a table of like rows, whose bounds all lie above the cut."""
        sparse_cost = self._scan.rows * (SPARSE_ROW_COST + SPARSE_PAIR_COST * self._queries)
        return bool(self._level_width) and survivors > sparse_cost

    def _filter_and_score(self, visits: Visits, first: int, tiles: int, queue: Array) -> None:
        queue.data.memset_async(0, queue.itemsize)
        start, capacity = address(queue, np.uint64), len(queue) - 1
        survivors = struct(first, tiles, start, start + queue.itemsize, capacity)
        arguments = visits.struct, self._sink, self._struct, survivors
        self._filter(tiles, visits.span, *arguments)
        threads = min(capacity, SCORING_THREADS)
        launch_threads(self._score_survivors, threads, *arguments, int(not visits.whole))

    def _filter(self, tiles: int, span: int, *arguments: Struct) -> None:
        if (
            self._queries > MANY_QUERIES
            and span >= STAGED_STRIP_ROWS
            and self._chunks <= programs.MOST_STAGED_CHUNKS
            and launcher.has_warpgroups()
        ):
            program = programs.hopper_filter(self._chunks)
            parts = -(-span // programs.staged_rows(self._chunks))
            queries_at_once = program.threads // 2
            launch(program, spread(tiles * parts, -(-self._queries // queries_at_once)), *arguments)
            return
        query_tiles = programs.filter_query_tiles(self._chunks, self._queries)
        warps = tiles * -(-self._queries // (16 * query_tiles))
        launch_threads(programs.bit_filter(self._chunks, query_tiles), 32 * warps, *arguments)
