"""One class a scoring kernel: it holds a batch of queries on the GPU and launches over a scan."""

from typing import NamedTuple

import cupy
import numpy as np

from sigsim_kernels.blocks import CHUNK_BYTES, BitBlock, Block, CsrBlock, DenseBlock
from sigsim_kernels.cuda import launch as launcher
from sigsim_kernels.cuda import programs
from sigsim_kernels.cuda.launch import address, launch, struct, upload
from sigsim_kernels.cuda.scans import Scan, Visits
from sigsim_kernels.metrics import Scoring
from sigsim_kernels.queries import (
    QueryColumns,
    QueryPlanes,
    Route,
    choose_route,
    query_columns,
    query_planes,
)

BLOCKS_TO_FILL_GPU = 2048
CHUNK_WORDS = CHUNK_BYTES // 4
# Below this, Tversky's rounding errors could outweigh a shared bit and break the filter's bound.
LEAST_FILTERED_TVERSKY_WEIGHT = 1e-6


class Output(NamedTuple):
    """The fields of `Sink` (sink.cuh) that say where results go."""

    scores: int = 0
    scores_a_row: int = 0
    cuts: int = 0
    lists: int = 0
    counts: int = 0
    capacity: int = 0


class Scorer:
    def __init__(self, scan: Scan, scoring: Scoring, totals: np.ndarray, output: Output) -> None:
        self._scan, self._queries, self._totals = scan, len(totals), upload(totals)
        formula = int(scoring.metric.formula), float(scoring.alpha), float(scoring.beta)
        totals_address = address(self._totals, np.float64)
        self._sink = struct(*formula, totals_address, self._queries, *output)

    def run(self, fraction: float = 1) -> None:
        self._launch(self._scan.visits(fraction))

    def _launch(self, visits: Visits) -> None:
        raise NotImplementedError


def make_scorer(scan: Scan, queries: Block, scoring: Scoring, output: Output) -> Scorer:
    route = choose_route(scan.kind, queries, scoring)
    if route is not Route.PLANES:
        return General(scan, scoring, query_columns(queries, scoring, route), output)
    width = scan.kind.blocks[0].width
    layout = query_planes(queries, scoring, width)
    if not launcher.has_bit_tensor_cores():
        return BitPopcount(scan, scoring, layout, output)
    filtered = (
        not output.scores
        and scoring.target_weights is None
        and layout.planes.shape[1] == 1
        and width <= programs.WIDEST_FILTERED
        and not any(0 < w < LEAST_FILTERED_TVERSKY_WEIGHT for w in (scoring.alpha, scoring.beta))
    )
    return (BitFilter if filtered else BitPlanes)(scan, scoring, layout, output)


class General(Scorer):
    QUERIES_AT_ONCE = 8

    def __init__(self, scan: Scan, scoring: Scoring, layout: QueryColumns, output: Output) -> None:
        super().__init__(scan, scoring, layout.totals, output)
        block, dtype = scan.kind.blocks[0], layout.values.dtype
        cells = block.arrays[0]
        self._row_length = cells.shape[-1]
        self._program = programs.general(
            {BitBlock: "PACKED", DenseBlock: "DENSE", CsrBlock: "CSR"}[type(block)],
            cells.dtype,
            block.matrix.columns.dtype if isinstance(block, CsrBlock) else np.dtype(np.int32),
            dtype,
        )
        # The extra feature keeps the pointer from being null when the queries are all empty.
        features = None if layout.features is None else np.append(layout.features, -1)
        arrays = layout.values, features, layout.target_weights
        self._arrays = [None if array is None else upload(array) for array in arrays]
        self._struct = struct(
            address(self._arrays[0], dtype),
            address(self._arrays[1], np.int64),
            len(layout.values) - 1,
            address(self._arrays[2], dtype),
            layout.width,
            int(scoring.metric.presence),
        )

    def _launch(self, visits: Visits) -> None:
        grid = _grid(visits, -(-self._queries // self.QUERIES_AT_ONCE))
        launch(self._program, grid, visits.struct, self._sink, self._struct, self._row_length)


class BitPopcount(Scorer):
    def __init__(self, scan: Scan, scoring: Scoring, layout: QueryPlanes, output: Output) -> None:
        super().__init__(scan, scoring, layout.totals, output)
        self._planes = upload(layout.planes)

    def _launch(self, visits: Visits) -> None:
        _, plane_count, words = self._planes.shape
        planes = address(self._planes, np.uint32), plane_count, words // CHUNK_WORDS
        grid = _grid(visits, self._queries)
        launch(programs.BIT_POPCOUNT, grid, visits.struct, self._sink, *planes)


class BitPlanes(Scorer):
    def __init__(self, scan: Scan, scoring: Scoring, layout: QueryPlanes, output: Output) -> None:
        super().__init__(scan, scoring, layout.totals, output)
        entries, planes, words = layout.planes.shape
        passes, pairs, steps = -(-entries // 4), -(-planes // 2), -(-words // 16)
        padded = np.zeros((4 * passes, 2 * pairs, 16 * steps), np.uint32)
        padded[:entries, :planes, :words] = layout.planes
        # To [pass, step, plane pair, lane], where a lane is (entry, plane of the pair, chunk).
        fragments = padded.reshape(passes, 4, pairs, 2, steps, 16).transpose(0, 4, 2, 1, 3, 5)
        self._fragments = upload(fragments)
        self._program = programs.bit_planes(words // CHUNK_WORDS, pairs)

    def _launch(self, visits: Visits) -> None:
        grid = visits.tiles, -(-len(self._fragments) // programs.PLANE_PASSES)
        fragments = address(self._fragments, np.uint32)
        launch(self._program, grid, visits.struct, self._sink, fragments, -1)


class BitFilter(Scorer):
    def __init__(self, scan: Scan, scoring: Scoring, layout: QueryPlanes, output: Output) -> None:
        super().__init__(scan, scoring, layout.totals, output)
        self._words = upload(layout.planes[1:, 0])
        self._chunks = self._words.shape[1] // CHUNK_WORDS
        query_tiles = programs.filter_query_tiles(self._chunks, self._queries)
        self._program = programs.bit_filter(self._chunks, query_tiles)
        self._groups = -(-self._queries // (16 * query_tiles))
        totals = 1 + scan.kind.most_entries
        self._least = cupy.empty((totals, self._queries, 2), np.int16)

    def _launch(self, visits: Visits) -> None:
        least, totals = address(self._least, np.int16), len(self._least)
        grid = -(-totals * self._queries // programs.LEAST_SHARED.threads)
        launch(programs.LEAST_SHARED, (grid,), self._sink, least, totals)
        grid = -(-visits.tiles * self._groups * 32 // self._program.threads)
        queries = address(self._words, np.uint32), self._chunks
        launch(self._program, (grid,), visits.struct, self._sink, *queries, least, visits.tiles)


def _grid(visits: Visits, query_groups: int) -> tuple[int, int]:
    """Split the queries too, where the tiles alone would leave the GPU idle."""
    return visits.tiles, max(1, min(query_groups, BLOCKS_TO_FILL_GPU // visits.tiles))
