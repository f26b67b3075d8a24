"""Lay a batch of host queries out for the bit kernels or for the general path."""

from typing import NamedTuple

import numpy as np

from sigsim_kernels.arrays import Array, converted, is_nonzero, module_of
from sigsim_kernels.blocks import BitBlock, Block, CsrBlock, packed_bytes, subset
from sigsim_kernels.metrics import Formula, Scoring

BATCH_CELLS = 1 << 24  # of the dense matrix that a batch of queries becomes
ROUNDED_UNITS = 4094  # in the highest weight; one more still fits 12 planes
SMALLEST_EXPONENT = -1000  # keeps a row's scale, a power of two, finite


class QueryPlanes(NamedTuple):
    """Whole numbers split into bits: the sum over a packed row is a shifted sum of popcounts."""

    planes: np.ndarray  # [1 + query, plane, word]; entry 0 yields the target's total
    totals: np.ndarray


class QueryColumns(NamedTuple):
    """Queries for the general path, weighted and, where the metric asks, scaled and centred."""

    values: np.ndarray  # [feature, query]
    # If given, `values` has a line for each of these features and a last one for all others.
    features: np.ndarray | None
    totals: np.ndarray
    width: int


def query_planes(queries: Block, scoring: Scoring, width: int) -> QueryPlanes:
    """For a packed block of the given width, which the queries' own may exceed."""
    if isinstance(queries, BitBlock):
        return _masked_planes(queries, scoring, width)
    weights = scoring.target_weights
    weights = np.ones(width, np.int64) if weights is None else weights[:width].astype(np.int64)
    terms = np.empty((1 + queries.rows, width), np.uint32)
    totals = np.empty(queries.rows)
    step = max(1, BATCH_CELLS // queries.width)
    for start in range(0, queries.rows, step):
        rows = np.arange(start, min(start + step, queries.rows))
        values = weighted(
            subset(queries, rows).to_dense(), scoring.query_weights, scoring, np.int64
        )
        if scoring.metric.min_based:
            terms[1 + rows], totals[rows] = np.minimum(values[:, :width], weights), values.sum(1)
        else:
            terms[1 + rows], totals[rows] = values[:, :width] * weights, (values * values).sum(1)
    terms[0] = weights if scoring.metric.min_based else weights * weights
    return QueryPlanes(_split_into_planes(terms), totals)


def _masked_planes(queries: BitBlock, scoring: Scoring, width: int) -> QueryPlanes:
    """Packed queries stay packed: each is a mask over the planes of a query that has every bit."""
    target, query = (
        np.ones(queries.width, np.int64) if weights is None else weights.astype(np.int64)
        for weights in (scoring.target_weights, scoring.query_weights)
    )
    if scoring.metric.min_based:
        terms = np.array([target, np.minimum(target, query), query])
    else:
        terms = np.array([target * target, target * query, query * query])
    full, words = _split_into_planes(terms), queries.words_in_row_order()
    counts = np.bitwise_count(full[2].view(np.uint64) & words.view(np.uint64)[:, None])
    totals = counts.sum(axis=2, dtype=np.int64) @ (1 << np.arange(full.shape[1]))
    used, row_words = max(1, int(terms[:2, :width].max()).bit_length()), packed_bytes(width) // 4
    planes = full[:2, :used, :row_words]
    masked = np.concatenate([planes[:1], planes[1] & words[:, None, :row_words]])
    return QueryPlanes(masked, totals.astype(np.float64))


def rounded_planes(
    queries: Block, scoring: Scoring, width: int
) -> tuple[QueryPlanes, float, np.ndarray]:
    """Planes that bound fractional minima, their unit, and the true terms. See cuda/rounded.cuh."""
    columns = query_columns(queries, scoring, np.dtype(np.float64))
    weights = 1 if scoring.target_weights is None else scoring.target_weights[:width]
    terms = np.zeros((1 + queries.rows, 8 * packed_bytes(width)))
    terms[0, :width] = weights
    np.minimum(columns.values[:width].T, terms[0, :width], out=terms[1:, :width])
    unit = scoring.target_weight_span.highest / ROUNDED_UNITS
    units = (terms[:, :width] / unit).astype(np.uint16)
    units[1:] += terms[1:, :width] > 0
    return QueryPlanes(_split_into_planes(units), columns.totals), unit, terms


def query_columns(queries: Block, scoring: Scoring, dtype: np.dtype) -> QueryColumns:
    weights, features = scoring.query_weights, None
    if isinstance(queries, CsrBlock) and queries.rows * queries.width > BATCH_CELLS:
        features, slots = np.unique(queries.matrix.columns.astype(np.uint64), return_inverse=True)
        values = np.zeros((queries.rows, len(features) + 1), queries.matrix.values.dtype)
        values[queries.matrix.entry_rows(), slots] = queries.matrix.values
        weights = None if weights is None else np.append(weights[features], 0)
    else:
        values = queries.to_dense()
    values = weighted(values, weights, scoring, dtype)

    metric = scoring.metric
    if not metric.min_based and dtype == np.float64:
        exponents = np.frexp(np.abs(values).max(axis=1, keepdims=True))[1]
        values = np.ldexp(values, -np.maximum(exponents, SMALLEST_EXPONENT))
    if metric.formula == Formula.PEARSON:
        totals = _centre(values, queries.width, None if features is None else len(features))
    else:
        # In the kernels' order of addition, so that a row scores exactly 1 against itself.
        totals = np.cumsum(values if metric.min_based else values * values, axis=1)[:, -1]
    return QueryColumns(
        np.ascontiguousarray(values.T),
        features,
        totals.astype(np.float64),
        min(queries.width, 2**63 - 1),  # only Pearson reads it, and never of hashed rows
    )


def weighted(
    values: Array, weights: Array | None, scoring: Scoring, dtype: np.typing.DTypeLike
) -> Array:
    """A new array, on the values' device."""
    values = converted(is_nonzero(values) if scoring.metric.presence else values, dtype)
    return values if weights is None else values * module_of(values).asarray(weights.astype(dtype))


def _split_into_planes(terms: np.ndarray) -> np.ndarray:
    """[entry, plane, word]"""
    largest, (entries, width) = int(terms.max()), terms.shape
    padded = np.zeros((entries, 1, 8 * packed_bytes(width)), np.min_scalar_type(largest))
    padded[:, 0, :width] = terms
    masks = 1 << np.arange(max(1, largest.bit_length()), dtype=padded.dtype)[:, None]
    step = max(1, BATCH_CELLS // (len(masks) * width))
    packed = [
        np.packbits((padded[start : start + step] & masks) != 0, axis=2, bitorder="little")
        for start in range(0, entries, step)
    ]
    return np.concatenate(packed).view(np.uint32)


def _centre(values: np.ndarray, width: int, listed: int | None) -> np.ndarray:
    """Centre rows in place and return their sums of squares. See `QueryColumns.features`."""
    repeats = np.ones(values.shape[1])
    if listed is not None:
        repeats[-1] = width - listed
    # Starting from a value of the row leaves a flat row exactly zero.
    values -= values[:, :1].copy()
    for _ in range(2):  # the second pass removes the rounding error of the first
        values -= (values * repeats).sum(axis=1, keepdims=True) / width
    return (values * values * repeats).sum(axis=1)
