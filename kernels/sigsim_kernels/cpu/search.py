"""Share tiles and batches of queries among threads, and reduce their scores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numba
import numpy as np

from sigsim_kernels.block_set import BlockSet
from sigsim_kernels.blocks import Block
from sigsim_kernels.cpu.heaps import Heaps
from sigsim_kernels.cpu.tiles import Tile, TileScorer
from sigsim_kernels.hits import Hits, Selection
from sigsim_kernels.metrics import Scoring
from sigsim_kernels.queries import Route, choose_route, largest_batch

BATCH_QUERIES = 128
TILE_PAIRS = 1 << 17
TILE_ENTRIES = 1 << 19
HEAP_ENTRIES = 1 << 24

Result = TypeVar("Result")


def find_hits(blocks: BlockSet, queries: Block, scoring: Scoring, selection: Selection) -> Hits:
    k, threshold = selection.k, selection.threshold
    batch = BATCH_QUERIES if k is None else max(1, min(BATCH_QUERIES, HEAP_ENTRIES // k))
    counts: list[int] = []

    def count(hits: int) -> None:
        counts.append(hits)
        selection.require_room(sum(counts))

    def passing(scorer: TileScorer, tiles: Sequence[Tile], numbers: np.ndarray) -> list[Hits]:
        found = []
        for tile in tiles:
            scores = scorer.scores(tile)
            lines, columns = np.divmod(np.flatnonzero(scores >= threshold), len(numbers))
            if len(lines):
                count(len(lines))
                rows = tile.row_numbers()[lines]
                found.append(Hits(numbers[columns], rows, scores[lines, columns]))
        return found

    def best(scorer: TileScorer, tiles: Sequence[Tile], numbers: np.ndarray) -> list[Hits]:
        assert k is not None
        heaps = Heaps(len(numbers), k, threshold)
        for tile in tiles:
            heaps.offer(scorer.scores(tile), tile.row_numbers())
        hits = heaps.hits()
        if tiles[0].first_row + tiles[0].start == 0:  # other shares compete for the same places
            count(len(hits.row))
        return [hits._replace(query=numbers[hits.query])]

    shares = _run(passing if k is None else best, blocks, queries, scoring, batch)
    hits = Hits.concatenate([part for share in shares for part in share])
    return hits.take(hits.ranking(k))


def fill_scores(scores: np.ndarray, blocks: BlockSet, queries: Block, scoring: Scoring) -> None:
    def fill(scorer: TileScorer, tiles: Sequence[Tile], numbers: np.ndarray) -> None:
        for tile in tiles:
            scores[tile.row_numbers(), numbers[0] : numbers[-1] + 1] = scorer.scores(tile)

    _run(fill, blocks, queries, scoring, BATCH_QUERIES)


def _run(
    job: Callable[[TileScorer, Sequence[Tile], np.ndarray], Result],
    blocks: BlockSet,
    queries: Block,
    scoring: Scoring,
    batch: int,
) -> list[Result]:
    batch = min(batch, largest_batch(queries), queries.rows)
    tiles, firsts = _tiles(blocks, queries, scoring, batch), range(0, queries.rows, batch)
    shares = min(len(tiles), -(-_threads() // len(firsts)))

    def run_share(place: tuple[int, int]) -> Result:
        first, share = place
        numbers = np.arange(first, min(first + batch, queries.rows))
        return job(TileScorer(queries.take(numbers), scoring), tiles[share::shares], numbers)

    places = [(first, share) for first in firsts for share in range(shares)]
    return list(_pool(os.getpid()).map(run_share, places))


def _tiles(blocks: BlockSet, queries: Block, scoring: Scoring, batch: int) -> list[Tile]:
    tiles = []
    for kind in blocks.kinds:
        step = TILE_PAIRS // batch
        if choose_route(kind, queries, scoring) is not Route.PLANES:  # its entries are listed
            step = max(1, min(step, TILE_ENTRIES // max(1, kind.most_entries)))
        for block, first_row in zip(kind.blocks, kind.first_rows, strict=True):
            for start in range(0, block.rows, step):
                tiles.append(Tile(kind, block, first_row, start, min(start + step, block.rows)))
    return tiles


def _threads() -> int:
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool a process, since threads do not survive a fork.

    Numba's `parallel=True` is avoided: its default layer aborts when two Dask threads enter it.
    """
    return ThreadPoolExecutor(_threads(), thread_name_prefix="sigsim")
