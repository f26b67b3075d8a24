"""Top-k and threshold search on the GPU, for every scoring kernel.

A kernel appends to a query's list the rows that rank no lower than the query's cut. For a top k,
ever larger samples raise the cut first: the k-th best of a sample is never better than the true
k-th best, so nothing is lost. A query whose list overflows is searched again with a longer one.
"""

import math
from collections.abc import Iterator, Sequence

import cupy
import numpy as np

from sigsim_kernels.arrays import Array
from sigsim_kernels.block_set import BlockSet
from sigsim_kernels.blocks import Block, CountBlock, subset
from sigsim_kernels.cuda import launch as launcher
from sigsim_kernels.cuda.bit_scorers import BitPlanes, BitPopcount
from sigsim_kernels.cuda.correlation import Correlation
from sigsim_kernels.cuda.filter_scorer import BitFilter
from sigsim_kernels.cuda.launch import address, launch, scratch_memory, upload
from sigsim_kernels.cuda.programs import KEEP_BEST
from sigsim_kernels.cuda.scans import Scan, scans_of
from sigsim_kernels.cuda.scorer import General, Output, Scorer
from sigsim_kernels.cuda.value_scorers import DenseTiles, SparseRows
from sigsim_kernels.hits import Hits, Selection
from sigsim_kernels.metrics import Scoring
from sigsim_kernels.routes import Kernel, Route, choose_route, largest_batch

CANDIDATE = np.dtype([("score", np.float64), ("row", np.int64)])
BATCH_CANDIDATES = 1 << 25  # 512 MiB of lists
BATCH_QUERIES = 1 << 15
THRESHOLD_CANDIDATES = 1 << 22
SHORTEST_LIST = 1024
LIST_MARGIN = 4  # over the k * growth candidates that a round is expected to find
RETRY_GROWTH = 16
GROWTH = 16  # of the sample, from one round to the next
COUNTS_GROWTH = 6  # a loose cut costs more where each survivor is rescored
TIGHT_GROWTH = 32
RESCORING_ROWS = 50_000  # for each of the k hits: the rows whose scan costs as much
SORTED_ON_HOST = 2048
SCORERS = {
    Kernel.FILTER: BitFilter,
    Kernel.PLANES: BitPlanes,
    Kernel.ROUNDED: BitPlanes,
    Kernel.BYTES: DenseTiles,
    Kernel.TILES: DenseTiles,
    Kernel.POSTINGS: SparseRows,
    Kernel.CORRELATION: Correlation,
    Kernel.GENERAL: General,
}


class _Scanner:
    """The kernel for each kind of block in a set."""

    def __init__(self, blocks: BlockSet, queries: Block, scoring: Scoring, searching: bool) -> None:
        self._queries, self._scoring = queries, scoring
        self._routes = [
            (scan, choose_route(scan.kind, queries, scoring, searching=searching))
            for scan in scans_of(blocks)
        ]
        batches = (
            largest_batch(scan.kind, queries, scoring, route.kernel) for scan, route in self._routes
        )
        self.largest_batch = min(BATCH_QUERIES, *batches)
        self.keep_best = KEEP_BEST.for_scoring(scoring) if scoring.tagged else KEEP_BEST
        self.filters_counts = any(
            isinstance(scan.kind.blocks[0], CountBlock) and route.kernel is Kernel.FILTER
            for scan, route in self._routes
        )
        self.weighs_bits = any(SCORERS[route.kernel] is BitPlanes for _, route in self._routes)

    def scorers(self, numbers: np.ndarray, output: Output) -> list[Scorer]:
        queries = subset(self._queries, numbers)
        return [
            _scorer_class(scan, route)(scan, route, queries, self._scoring, output)
            for scan, route in self._routes
        ]


def _scorer_class(scan: Scan, route: Route) -> type[Scorer]:
    scorer = SCORERS[route.kernel]
    if scorer not in (BitFilter, BitPlanes) or launcher.has_bit_tensor_cores():
        return scorer
    if isinstance(scan.kind.blocks[0], CountBlock):
        return SparseRows
    return BitPopcount if route.whole else General


def find_hits(blocks: BlockSet, queries: Block, scoring: Scoring, selection: Selection) -> Hits:
    with scratch_memory():
        found = list(_search(blocks, queries, scoring, selection))
    return found[0] if len(found) == 1 else Hits.interleave(found)


def fill_scores(scores: Array, blocks: BlockSet, queries: Block, scoring: Scoring) -> None:
    with scratch_memory():
        scanner = _Scanner(blocks, queries, scoring, searching=False)
        for first in range(0, queries.rows, scanner.largest_batch):
            numbers = np.arange(first, min(first + scanner.largest_batch, queries.rows))
            output = Output(address(scores, np.float64) + first * scores.itemsize, queries.rows)
            (scorer,) = scanner.scorers(numbers, output)
            scorer.run()
        cupy.cuda.get_current_stream().synchronize()


def _search(
    blocks: BlockSet, queries: Block, scoring: Scoring, selection: Selection
) -> Iterator[Hits]:
    """Ranked hits, in parts that share no query."""
    k, scanner = selection.k, _Scanner(blocks, queries, scoring, searching=True)
    capacity, fractions = _plan_rounds(blocks.rows, queries.rows, k, scanner)
    cuts = np.empty(queries.rows, CANDIDATE)
    cuts["score"], cuts["row"] = selection.threshold, 2**63 - 1
    capacities = np.full(queries.rows, capacity)
    wanted = np.zeros(queries.rows, np.int64)
    waiting = np.arange(queries.rows)
    while len(waiting):
        overflowed = []
        for numbers in _batches(waiting, capacities, scanner.largest_batch):
            lists = _Lists(cuts[numbers], int(capacities[numbers].max()))
            counts = lists.fill(scanner, numbers, fractions, k)
            wanted[numbers] = counts if k is None else np.minimum(counts, k)
            selection.require_room(int(wanted.sum()))
            fits = counts <= lists.capacity
            hits = lists.ranked(np.where(fits, wanted[numbers], 0))
            yield hits._replace(query=numbers[hits.query])
            if not fits.all():
                overflowed.append(numbers[~fits])
                cuts[numbers] = lists.cuts()
                # The cut has risen since the count, so a top k may need far less room.
                longest = counts.max() if k is None else RETRY_GROWTH * lists.capacity
                capacities[numbers] = np.minimum(counts, longest)
        waiting, fractions = np.concatenate([waiting[:0], *overflowed]), [1.0]


def _plan_rounds(
    rows: int, queries: int, k: int | None, scanner: _Scanner
) -> tuple[int, list[float]]:
    """The length of a query's list, and the fraction of the rows that each round scans."""
    if k is None:
        return min(rows, max(SHORTEST_LIST, THRESHOLD_CANDIDATES // queries)), [1.0]
    growth = last_growth = float(GROWTH)
    shortest = SHORTEST_LIST
    if queries * k <= 1024:  # these can afford long lists, and so need fewer and smaller samples
        growth, last_growth, shortest = 128, 128, 8 * SHORTEST_LIST
        if scanner.filters_counts or scanner.weighs_bits:  # a tight cut spares them reading
            last_growth = TIGHT_GROWTH
    elif scanner.filters_counts:
        # The smaller the table, the more of it is worth scanning for a tighter cut.
        growth = COUNTS_GROWTH
        last_growth = min(max(2, math.sqrt(rows / (k * RESCORING_ROWS))), growth)
    capacity = min(rows, max(shortest, int(LIST_MARGIN * growth * k)))
    fractions = [1.0]
    while fractions[0] * rows > capacity:
        fractions.insert(0, fractions[0] / (growth if len(fractions) > 1 else last_growth))
    return capacity, fractions


def _batches(waiting: np.ndarray, capacities: np.ndarray, most: int) -> Iterator[np.ndarray]:
    waiting = waiting[np.argsort(-capacities[waiting], kind="stable")]
    while len(waiting):
        size = max(1, min(most, BATCH_CANDIDATES // capacities[waiting[0]]))
        yield np.sort(waiting[:size])
        waiting = waiting[size:]


class _Lists:
    """The cuts and candidate lists of a batch of queries. A candidate is two int64 on the GPU."""

    def __init__(self, cuts: np.ndarray, capacity: int) -> None:
        self.capacity = capacity
        self._cuts = upload(cuts.view(np.int64))
        self._lists = cupy.empty((len(cuts), capacity, 2), np.int64)
        self._counts = cupy.empty(len(cuts), np.int64)

    def fill(
        self, scanner: _Scanner, numbers: np.ndarray, fractions: Sequence[float], k: int | None
    ) -> np.ndarray:
        """Run the rounds without waiting for any, and return how many rows passed the last."""
        cuts, lists, counts = (
            address(a, np.int64) for a in (self._cuts, self._lists, self._counts)
        )
        output = Output(cuts=cuts, lists=lists, counts=counts, capacity=self.capacity)
        scorers = scanner.scorers(numbers, output)
        for fraction in fractions:
            self._counts.data.memset_async(0, self._counts.nbytes)
            for scorer in scorers:
                scorer.run(fraction)
            if k is not None:
                launch(scanner.keep_best, (len(numbers),), cuts, lists, counts, self.capacity, k)
        return self._counts.get()

    def cuts(self) -> np.ndarray:
        return self._cuts.get().view(CANDIDATE)

    def ranked(self, lengths: np.ndarray) -> Hits:
        """The first `lengths` candidates of the lists, in rank order, on the host."""
        longest = int(lengths.max())
        fronts, xp = self._lists[:, :longest], cupy
        if fronts.size <= 2 * SORTED_ON_HOST:
            fronts, xp = fronts.get(), np
        queries, slots = xp.nonzero(xp.arange(longest) < xp.asarray(lengths)[:, None])
        scores, rows = fronts[queries, slots, 0], fronts[queries, slots, 1]
        hits = Hits(queries, rows, scores.view(np.float64))
        return hits.take(hits.ranking()).to_host()
