"""A batch of queries turned inside out: for each feature, which queries have it, and how much.

A sparse row then costs a look-up for each of its entries and an addition for each true match,
however wide the table and however long the queries.
"""

from typing import NamedTuple

import numpy as np

from sigsim_kernels.arrays import Array, backend, module_of, run_sums
from sigsim_kernels.blocks import Block
from sigsim_kernels.levels import GOLDEN_RATIO
from sigsim_kernels.metrics import Scoring
from sigsim_kernels.queries import weighted

GROUP_QUERIES = 512  # whose sums a warp holds at once; each group has a hash table of its own


class Postings(NamedTuple):
    """A feature's key is its column times `GOLDEN_RATIO`, and its bucket the key's top bits."""

    buckets: Array  # [group, bucket], flat: where each begins in `keys`, and the end
    keys: Array
    starts: Array  # where each key's postings begin, and the end
    queries: Array  # numbered within their group
    values: Array
    bucket_bits: int


def query_postings(queries: Block, scoring: Scoring, dtype: np.dtype) -> tuple[Postings, Array]:
    """The postings and the queries' totals, on the queries' device."""
    matrix, weights = queries.to_csr(), scoring.query_weights
    xp = module_of(matrix.values)
    weights = None if weights is None else xp.asarray(weights)[matrix.columns]
    values = weighted(matrix.values, weights, scoring, dtype)
    terms = values if scoring.metric.min_based else values * values
    add_up = backend(values, "rows").sums_in_order if dtype.kind == "f" else run_sums
    totals = add_up(terms, matrix.starts).astype(np.float64)

    owners, keys = matrix.entry_rows(), matrix.columns.astype(np.uint64) * np.uint64(GOLDEN_RATIO)
    order, group_count = xp.argsort(keys), -(-matrix.rows // GROUP_QUERIES)
    if group_count > 1:
        order = order[xp.argsort((owners // GROUP_QUERIES)[order].astype(np.uint16), kind="stable")]
    owners, keys = owners[order], keys[order]
    groups = owners // GROUP_QUERIES
    new = xp.ones(len(keys) + 1, bool)
    new[1:-1] = (keys[1:] != keys[:-1]) | (groups[1:] != groups[:-1])
    starts = xp.flatnonzero(new)
    keys, groups = keys[starts[:-1]], groups[starts[:-1]]

    bits = max(1, (2 * len(keys) // group_count).bit_length())  # most look-ups find no key at all
    slots = (groups << bits) + (keys >> np.uint64(64 - bits)).astype(np.int64)
    buckets = xp.searchsorted(slots, xp.arange((group_count << bits) + 1)).astype(np.int32)
    numbers = (owners % GROUP_QUERIES).astype(np.uint16)
    return Postings(buckets, keys, starts.astype(np.int32), numbers, values[order], bits), totals
