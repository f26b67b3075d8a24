"""The kernels that sum weights over packed rows."""

import numpy as np

from sigsim_kernels.arrays import Array
from sigsim_kernels.blocks import CHUNK_WORDS, Block
from sigsim_kernels.cuda import programs
from sigsim_kernels.cuda.launch import Struct, launch, struct
from sigsim_kernels.cuda.scans import Visits
from sigsim_kernels.cuda.scorer import Scorer, spread
from sigsim_kernels.metrics import Formula
from sigsim_kernels.queries import query_planes, rounded_planes
from sigsim_kernels.routes import Kernel, Route

ONE_PASS_QUERIES = 3
HALVED_CHUNKS = 8  # a multiple of this splits into halves that the GPU's memory reads apart


class BitPopcount(Scorer):
    def _lay_out(self, route: Route, model: Block, queries: Block) -> Array:
        planes, totals = query_planes(queries, self._scoring, model.width)
        _, plane_count, words = planes.shape
        self._arguments = self._hold(planes, np.uint32), plane_count, words // CHUNK_WORDS
        return totals

    def _launch(self, visits: Visits) -> None:
        grid = spread(visits.tiles, self._queries)
        program = programs.BIT_POPCOUNT.for_scoring(self._scoring)
        launch(program, grid, visits.struct, self._sink, *self._arguments)


class BitPlanes(Scorer):
    def _lay_out(self, route: Route, model: Block, queries: Block) -> Array:
        scoring, unit, terms = self._scoring, 1.0, None
        if route.kernel is Kernel.ROUNDED:
            layout, unit, terms = rounded_planes(queries, scoring, model.width)
        else:
            layout = query_planes(queries, scoring, model.width)
        entries, planes, words = layout.planes.shape
        self._passes, pairs, steps = -(-entries // 4), -(-planes // 2), -(-words // 16)
        padded = np.zeros((4 * self._passes, 2 * pairs, 16 * steps), np.uint32)
        padded[:entries, :planes, :words] = layout.planes
        # To [pass, step, plane pair, lane], where a lane is (entry, plane of the pair, chunk).
        fragments = padded.reshape(-1, 4, pairs, 2, steps, 16).transpose(0, 4, 2, 1, 3, 5)

        chunks = words // CHUNK_WORDS
        halved = (
            route.searching
            and scoring.metric.formula < Formula.OWN  # these rise with what is shared
            and queries.rows <= ONE_PASS_QUERIES
            and chunks % HALVED_CHUNKS == 0
        )
        self._arguments = (
            self._hold(fragments, np.uint32),
            -1,
            _halves(padded[1:4]) if halved else struct(0, 0.0, 0.0, 0.0),
            struct(unit, self._hold(terms, np.float64)),
        )
        program = programs.bit_planes(chunks, pairs, halved=halved, rounded=terms is not None)
        self._program = program.for_scoring(scoring)
        return layout.totals

    def _launch(self, visits: Visits) -> None:
        grid = visits.tiles, -(-self._passes // programs.PLANE_PASSES)
        launch(self._program, grid, visits.struct, self._sink, *self._arguments)


def _halves(planes: np.ndarray) -> Struct:
    """See bit_planes.cu. The half in which the queries have more is read first."""
    counts = np.bitwise_count(planes).reshape(len(planes), -1, 2, planes.shape[2] // 2)
    sums = 2.0 ** np.arange(planes.shape[1]) @ counts.sum(axis=3, dtype=np.float64)
    first = int(sums.sum(axis=0).argmax())
    return struct(first, *sums[:, 1 - first].tolist())
