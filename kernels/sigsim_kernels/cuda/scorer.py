"""What the scoring kernels' classes share, and the general path's."""

from typing import NamedTuple

import numpy as np

from sigsim_kernels.arrays import Array, on_gpu
from sigsim_kernels.blocks import Block
from sigsim_kernels.cuda import programs
from sigsim_kernels.cuda.launch import Struct, address, launch, struct, upload
from sigsim_kernels.cuda.scans import SAMPLED_TILES, STRIP_ROWS, Scan, Visits, stored_rows
from sigsim_kernels.metrics import Scoring
from sigsim_kernels.queries import query_columns
from sigsim_kernels.routes import Route

BLOCKS_TO_FILL_GPU = 2048


class Output(NamedTuple):
    """The fields of `Sink` (sink.cuh) that say where results go."""

    scores: int = 0
    scores_a_row: int = 0
    cuts: int = 0
    lists: int = 0
    counts: int = 0
    capacity: int = 0


class Scorer:
    """Holds a batch of queries on the GPU, and launches one kernel over a scan."""

    _strip_rows, _sampled_tiles = STRIP_ROWS, SAMPLED_TILES

    def __init__(
        self, scan: Scan, route: Route, queries: Block, scoring: Scoring, output: Output
    ) -> None:
        self._scan, self._scoring, self._queries = scan, scoring, queries.rows
        self._held: list[Array] = []
        totals = self._lay_out(route, scan.kind.blocks[0], queries)
        query_totals = self._hold(totals, np.float64)
        self._sink = struct(*scoring.formula, query_totals, self._queries, *output)

    def run(self, fraction: float = 1) -> None:
        self._launch(self._scan.visits(fraction, self._strip_rows, self._sampled_tiles))

    def _lay_out(self, route: Route, model: Block, queries: Block) -> Array:
        """Prepare the host's queries for blocks like `model`, and return their totals."""
        raise NotImplementedError

    def _launch(self, visits: Visits) -> None:
        raise NotImplementedError

    def _hold(self, array: Array | None, dtype: np.typing.DTypeLike) -> int:
        """The array's address on the GPU, where it stays for as long as the scorer does."""
        if array is not None:
            self._held.append(array := array if on_gpu(array) else upload(array))
        return address(array, dtype)

    def _weighing(self, dtype: np.dtype) -> Struct:
        """See weighing.cuh."""
        weights = self._scoring.target_weights_as(dtype)
        return struct(self._hold(weights, dtype), int(self._scoring.metric.presence))


class General(Scorer):
    QUERIES_AT_ONCE = 8

    def _lay_out(self, route: Route, model: Block, queries: Block) -> Array:
        dtype, (stored, shape) = route.sum_type, stored_rows(model)
        layout = query_columns(queries, self._scoring, dtype)
        self._program = programs.general(stored, dtype).for_scoring(self._scoring)
        # The extra feature keeps the pointer from being null when the queries are all empty.
        features = None if layout.features is None else np.append(layout.features, np.uint64(0))
        arrays = self._hold(layout.values, dtype), self._hold(features, np.uint64)
        described = struct(*arrays, len(layout.values) - 1, layout.width)
        self._arguments = described, self._weighing(dtype), shape
        return layout.totals

    def _launch(self, visits: Visits) -> None:
        grid = spread(visits.tiles, -(-self._queries // self.QUERIES_AT_ONCE))
        launch(self._program, grid, visits.struct, self._sink, *self._arguments)


def spread(tiles: int, query_groups: int) -> tuple[int, int]:
    """A grid that splits the queries too, where the tiles alone would leave the GPU idle."""
    return tiles, max(1, min(query_groups, BLOCKS_TO_FILL_GPU // tiles))
