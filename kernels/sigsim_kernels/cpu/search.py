"""Share tiles and batches of queries among threads, and reduce their scores."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from sigsim_kernels.block_set import BlockSet
from sigsim_kernels.blocks import Block, subset
from sigsim_kernels.cpu.correlation import Correlation
from sigsim_kernels.cpu.heaps import Heaps
from sigsim_kernels.cpu.threads import in_threads, thread_count
from sigsim_kernels.cpu.tiles import BitFilter, BitPlanes, Bytes, General, Scorer, SparseRows, Tile
from sigsim_kernels.hits import Hits, Selection
from sigsim_kernels.metrics import Scoring
from sigsim_kernels.routes import Kernel, Route, choose_route, largest_batch

BATCH_QUERIES = 128
TILE_PAIRS = 1 << 17
FILTERED_TILE_PAIRS = 1 << 19  # no scores are stored
TILE_ENTRIES = 1 << 19
HEAP_ENTRIES = 1 << 24
SCATTERING_STEP = (5**0.5 - 1) / 2
SCORERS = {
    Kernel.FILTER: BitFilter,
    Kernel.PLANES: BitPlanes,
    Kernel.ROUNDED: General,  # which visits only the bits that are set
    Kernel.BYTES: Bytes,
    Kernel.TILES: General,  # whose inner loop is a vector of queries already
    Kernel.POSTINGS: SparseRows,
    Kernel.CORRELATION: Correlation,
    Kernel.GENERAL: General,
}

Result = TypeVar("Result")
Share = Sequence[tuple[Scorer, Tile]]


def find_hits(blocks: BlockSet, queries: Block, scoring: Scoring, selection: Selection) -> Hits:
    k, threshold = selection.k, selection.threshold
    batch = BATCH_QUERIES if k is None else max(1, min(BATCH_QUERIES, HEAP_ENTRIES // k))
    counts: list[int] = []

    def count(hits: int) -> None:
        counts.append(hits)
        selection.require_room(sum(counts))

    def passing(share: Share, numbers: np.ndarray) -> list[Hits]:
        found, longest = [], max(tile.stop - tile.start for _, tile in share)
        heaps = Heaps.empty(len(numbers), longest + 1, threshold)  # never full, so all are kept
        for scorer, tile in share:
            scorer.offer(tile, heaps)
            if heaps.sizes.any():
                hits, heaps.sizes[:] = heaps.hits(), 0
                count(len(hits.row))
                found.append(hits._replace(query=numbers[hits.query]))
        return found

    def best(share: Share, numbers: np.ndarray) -> list[Hits]:
        assert k is not None
        heaps = Heaps.empty(len(numbers), k, threshold)
        for scorer, tile in share:
            scorer.offer(tile, heaps)
        hits, (_, first) = heaps.hits(), share[0]
        if first.first_row + first.start == 0:  # other shares compete for the same places
            count(len(hits.row))
        return [hits._replace(query=numbers[hits.query])]

    shares = _run(passing if k is None else best, blocks, queries, scoring, batch, searching=True)
    hits = Hits.concatenate([part for share in shares for part in share])
    return hits.take(hits.ranking(k))


def fill_scores(scores: np.ndarray, blocks: BlockSet, queries: Block, scoring: Scoring) -> None:
    def fill(share: Share, numbers: np.ndarray) -> None:
        for scorer, tile in share:
            scores[tile.row_numbers(), numbers[0] : numbers[-1] + 1] = scorer.scores(tile)

    _run(fill, blocks, queries, scoring, BATCH_QUERIES, searching=False)


def _run(
    job: Callable[[Share, np.ndarray], Result],
    blocks: BlockSet,
    queries: Block,
    scoring: Scoring,
    batch: int,
    *,
    searching: bool,
) -> list[Result]:
    kinds = blocks.kinds
    routes = [choose_route(kind, queries, scoring, searching=searching) for kind in kinds]
    for kind, route in zip(kinds, routes, strict=True):
        batch = min(batch, queries.rows, largest_batch(kind, queries, scoring, route.kernel))
    tiles, firsts = _tiles(blocks, routes, batch), range(0, queries.rows, batch)
    shares = min(len(tiles), -(-thread_count() // len(firsts)))

    def run_share(place: tuple[int, int]) -> Result:
        first, share = place
        numbers = np.arange(first, min(first + batch, queries.rows))
        some = subset(queries, numbers)
        scorers = [
            SCORERS[route.kernel](route, kind.blocks[0], some, scoring)
            for kind, route in zip(kinds, routes, strict=True)
        ]
        return job([(scorers[tile.kind], tile) for tile in tiles[share::shares]], numbers)

    places = [(first, share) for first in firsts for share in range(shares)]
    return in_threads(run_share, places)


def _tiles(blocks: BlockSet, routes: Sequence[Route], batch: int) -> list[Tile]:
    """In scattered order: going through rows of rising totals, a top k would keep changing."""
    tiles = []
    for number, (kind, route) in enumerate(zip(blocks.kinds, routes, strict=True)):
        step = (FILTERED_TILE_PAIRS if route.kernel is Kernel.FILTER else TILE_PAIRS) // batch
        if route.kernel not in (Kernel.FILTER, Kernel.PLANES):  # its entries are listed
            dense = route.kernel is Kernel.CORRELATION
            entries = kind.blocks[0].width if dense else kind.most_entries
            step = max(1, min(step, TILE_ENTRIES // max(1, entries)))
        for block, first_row in zip(kind.blocks, kind.first_rows, strict=True):
            for start in range(0, block.rows, step):
                tiles.append(Tile(number, block, first_row, start, min(start + step, block.rows)))
    return [tiles[place] for place in np.argsort(np.arange(len(tiles)) * SCATTERING_STEP % 1)]
