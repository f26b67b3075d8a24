"""Sums for dense bytes and for sparse rows. Each gives a tile of float64, rows by queries."""

import numpy as np

from sigsim_kernels.cpu.compiling import kernel
from sigsim_kernels.levels import GOLDEN_RATIO
from sigsim_kernels.postings import Postings


@kernel
def byte_sums(rows: np.ndarray, queries: np.ndarray) -> np.ndarray:
    sums = np.empty((len(rows), len(queries)))
    for row in range(len(rows)):
        for query in range(len(queries)):
            shared = np.uint32(0)
            for column in range(rows.shape[1]):
                # The cast keeps the vector's lanes narrow.
                shared = np.uint32(shared + min(rows[row, column], queries[query, column]))
            sums[row, query] = shared
    return sums


@kernel
def posting_sums(
    values: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    postings: Postings,
    query_count: int,
    min_based: bool,
) -> np.ndarray:
    """For one group of queries. Each sum is added in column order."""
    buckets, keys, key_starts, queries, query_values, bucket_bits = postings
    sums = np.zeros((len(starts) - 1, query_count), values.dtype)
    for row in range(len(sums)):
        for entry in range(starts[row], starts[row + 1]):
            value, key = values[entry], np.uint64(columns[entry]) * np.uint64(GOLDEN_RATIO)
            bucket = np.int64(key >> np.uint64(64 - bucket_bits))
            for slot in range(buckets[bucket], buckets[bucket + 1]):
                if keys[slot] != key:
                    continue
                for posting in range(np.uint32(key_starts[slot]), np.uint32(key_starts[slot + 1])):
                    other = query_values[posting]
                    sums[row, queries[posting]] += min(value, other) if min_based else value * other
    return sums.astype(np.float64)
