"""Choose the kernel for a kind of block and a batch of queries."""

import math
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from sigsim_kernels.arrays import on_gpu
from sigsim_kernels.block_set import Alike
from sigsim_kernels.blocks import BitBlock, Block, CountBlock, CsrBlock, DenseBlock, WindowBlock
from sigsim_kernels.errors import SumOverflowError
from sigsim_kernels.estimates import most_queries
from sigsim_kernels.levels import MOST_TOTAL, WIDEST_FILTERED
from sigsim_kernels.metrics import Formula, Scoring
from sigsim_kernels.queries import BATCH_CELLS

LARGEST_SUM = 1e300
LARGEST_FLOAT32_SUM = 1e37
MOST_PLANES = 32
ROUNDED_WEIGHT_RANGE = 64  # the highest over the mean
WIDEST_TILED = 1 << 20  # float32's error bound holds, and sums of bytes fit 32 bits
WIDEST_CORRELATED = 1 << 26
ALWAYS_CORRELATED_WIDTH = 256  # up to here bits and sparse rows lose little by passing as dense
LARGEST_FILTERED_OFFSET = 0.9  # of the highest value; beyond it, scores differ by mere roundings
# Below this, Tversky's rounding errors could outweigh a shared unit and break the filter's bound.
LEAST_FILTERED_TVERSKY_WEIGHT = 1e-4


class Kernel(Enum):
    FILTER = auto()  # bits or small counts; it finds hits, but not every score
    PLANES = auto()  # bits, with whole weights
    ROUNDED = auto()  # bits, with fractions that are rounded for a filter
    BYTES = auto()  # dense bytes
    TILES = auto()  # other dense values; as a filter unless float32 is exact
    POSTINGS = auto()  # sparse rows
    CORRELATION = auto()  # products of dense rows, at any lag; it adds in an order of its own
    GENERAL = auto()


class Route(NamedTuple):
    kernel: Kernel
    largest_sum: float
    whole: bool  # so that every sum is exact, in any order
    searching: bool  # or else every score is wanted

    @property
    def sum_type(self) -> np.dtype:
        """Whole numbers below 2**53 sum exactly in float64 too, and faster."""
        return np.dtype(np.int64 if self.whole and self.largest_sum >= 2**53 else np.float64)

    @property
    def exact_in_float32(self) -> bool:
        return self.whole and self.largest_sum <= 2**24


def choose_route(targets: Alike, queries: Block, scoring: Scoring, *, searching: bool) -> Route:
    metric = scoring.metric
    target_span, query_span = (
        BitBlock.span if metric.presence else side.span for side in (targets, queries)
    )
    weight_spans = scoring.target_weight_span, scoring.query_weight_span
    target_top = max(1, target_span.magnitude) * max(1, weight_spans[0].highest)
    query_top = max(1, query_span.magnitude) * max(1, weight_spans[1].highest)
    top = max(target_top, query_top)
    terms = max(targets.most_entries, queries.most_entries, 1)
    if top * terms > LARGEST_SUM:
        raise SumOverflowError(top)
    for block, span in ((targets.blocks[0], targets.span), (queries, queries.span)):
        rounded = block.arrays[0].dtype.kind in "iu" and span.magnitude > 2**53
        if rounded and metric.formula == Formula.PEARSON:  # the spread could be rounded away
            raise SumOverflowError(span.magnitude)
    largest_sum = terms * (top if metric.min_based else top * top)
    whole = (
        all(span.whole for span in (target_span, query_span, *weight_spans))
        and metric.formula != Formula.PEARSON
        and largest_sum < 2**63
    )
    route = Route(Kernel.GENERAL, largest_sum, whole, searching)
    tops = target_top, query_top
    return route._replace(kernel=_kernel(route, targets, queries, scoring, tops))


def _kernel(
    route: Route, targets: Alike, queries: Block, scoring: Scoring, tops: tuple[float, float]
) -> Kernel:
    """`tops` bound the weighted values of the targets and of the queries."""
    block, metric, (target_top, query_top) = targets.blocks[0], scoring.metric, tops
    if not metric.min_based and _correlates(route, block, queries, scoring):
        return Kernel.CORRELATION
    if scoring.absolute:  # the other kernels' filters know nothing of tags
        return Kernel.GENERAL
    # A filter relies on a score that rises with what is shared, as a user's own need not.
    searching = route.searching and metric.formula != Formula.OWN
    may_filter = (
        searching
        and route.whole
        and scoring.target_weights is None
        and not any(0 < w < LEAST_FILTERED_TVERSKY_WEIGHT for w in (scoring.alpha, scoring.beta))
    )
    plain_minima = (
        metric.min_based
        and not metric.presence
        and scoring.target_weights is None
        and scoring.query_weights is None
    )
    if isinstance(block, BitBlock):
        largest_term = target_top if metric.min_based else target_top * max(tops)
        negative = queries.span.lowest < 0 and not metric.presence
        if searching and not route.whole and _rounds_well(queries, scoring):
            return Kernel.ROUNDED
        if not route.whole or negative or largest_term >= 2**MOST_PLANES:
            return Kernel.GENERAL
        one_plane = largest_term == 1 and block.width <= WIDEST_FILTERED
        return Kernel.FILTER if may_filter and one_plane else Kernel.PLANES
    if isinstance(block, WindowBlock):
        return Kernel.GENERAL
    if isinstance(block, DenseBlock):
        if not metric.min_based or block.width > WIDEST_TILED:
            return Kernel.GENERAL
        in_bytes = block.values.dtype == np.uint8 and route.whole and query_top < 256
        if plain_minima and in_bytes and queries.width == block.width:
            return Kernel.BYTES
        bounded = route.largest_sum < LARGEST_FLOAT32_SUM and route.sum_type == np.float64
        spread = targets.span.lowest < LARGEST_FILTERED_OFFSET * targets.span.highest
        filters = searching and bounded and spread
        return Kernel.TILES if route.exact_in_float32 or filters else Kernel.GENERAL
    small = query_top * queries.most_entries < MOST_TOTAL
    if isinstance(block, CountBlock) and may_filter and plain_minima and small:
        return Kernel.FILTER
    # Products of fractions need the general path's scaling.
    return Kernel.POSTINGS if metric.min_based or route.whole else Kernel.GENERAL


def _rounds_well(queries: Block, scoring: Scoring) -> bool:
    """Whether most weights span many units, and the unit is far from float64's limits."""
    if not scoring.metric.min_based or queries.width > WIDEST_TILED:
        return False
    if (weights := scoring.target_weights) is None:
        return True
    highest = scoring.target_weight_span.highest
    return 1e-100 < highest < 1e100 and highest <= ROUNDED_WEIGHT_RANGE * weights.mean()


def _correlates(route: Route, block: Block, queries: Block, scoring: Scoring) -> bool:
    if scoring.metric.lagged:
        return True
    if queries.width != block.width or route.sum_type != np.float64:
        return False
    if isinstance(block, DenseBlock | WindowBlock):
        return block.width <= WIDEST_CORRELATED
    return not route.whole and block.width <= ALWAYS_CORRELATED_WIDTH


def largest_batch(targets: Alike, queries: Block, scoring: Scoring, kernel: Kernel) -> int:
    """How many queries may be laid out at once."""
    if kernel is Kernel.CORRELATION:
        return most_queries(queries.width, scoring.max_lag, on_gpu(targets.blocks[0].arrays[0]))
    entries = max(1, queries.most_entries)
    if isinstance(targets.blocks[0], CsrBlock) and kernel is not Kernel.GENERAL:
        return max(1, 2 * BATCH_CELLS // entries)
    dense = BATCH_CELLS // queries.width
    if isinstance(queries, CsrBlock) and kernel is Kernel.GENERAL:
        return max(1, dense, math.isqrt(BATCH_CELLS // entries))
    return max(1, dense)
