"""Search bits or small counts by population count, and score only what could be a hit."""

from typing import NamedTuple

import numpy as np
from numba import njit

from sigsim_kernels.cpu.bits import popcount
from sigsim_kernels.cpu.compiling import kernel
from sigsim_kernels.cpu.formula import score_of
from sigsim_kernels.cpu.heaps import Heaps, keep, would_keep

VECTOR_QUERIES = 16  # from here, looping over the queries innermost is faster

Counts = tuple[np.ndarray, np.ndarray, np.ndarray]  # CSR's values, columns and starts


class QueryBits(NamedTuple):
    words: np.ndarray  # [query, word]
    transposed: np.ndarray
    totals: np.ndarray
    losses: np.ndarray  # see levels.py; zero for plain bits


@kernel
def filter_rows(
    heaps: Heaps,
    words: np.ndarray,
    totals: np.ndarray,
    order: np.ndarray,
    first_row: int,
    queries: QueryBits,
    formula: tuple[int, float, float],
    counts: tuple[Counts, Counts] | None,
) -> None:
    """Offer rows, sorted by total, to the heaps. `counts` are the block's and the queries'."""
    kind, alpha, beta = formula
    query_words, transposed, query_totals, query_losses = queries
    floors = heaps.floors
    # The common bits that a query needs. As totals and floors only rise, an old value stays safe.
    needed, common = np.zeros(len(floors), np.int64), np.empty(len(floors), np.int64)
    line = -1
    while True:
        if len(floors) < VECTOR_QUERIES:
            line = _next_by_query(common, needed, words, line + 1, query_words)
        else:
            line = _next_by_word(common, needed, words, line + 1, transposed)
        if line == len(words):
            return
        total, row = int(totals[line]), first_row + order[line]
        lost = total
        for word in range(words.shape[1]):
            lost -= popcount(words[line, word])
        for query in range(len(floors)):
            if common[query] < needed[query]:
                continue
            query_total, loss = query_totals[query], query_losses[query]
            score = score_of(kind, alpha, beta, common[query] + min(loss, lost), query_total, total)
            if score < floors[query]:
                needed[query] = _least_shared(formula, query_total, total, floors[query]) - loss
            elif would_keep(heaps, query, score, row):
                if counts is not None:
                    shared = _shared_counts(counts[0], order[line], counts[1], query)
                    score = score_of(kind, alpha, beta, shared, query_total, total)
                if would_keep(heaps, query, score, row):
                    keep(heaps, query, score, row)


@njit
def _next_by_query(
    common: np.ndarray, needed: np.ndarray, words: np.ndarray, first: int, queries: np.ndarray
) -> int:
    """The next row that has what some query needs, with its counts in `common`; or the end."""
    for line in range(np.uint64(first), np.uint64(len(words))):
        signs = -1
        for query in range(len(common)):
            count = 0
            for word in range(words.shape[1]):
                count += popcount(words[line, word] & queries[query, word])
            common[query] = count
            signs &= count - needed[query]
        if signs >= 0:
            return int(np.int64(line))
    return len(words)


@njit
def _next_by_word(
    common: np.ndarray, needed: np.ndarray, words: np.ndarray, first: int, queries: np.ndarray
) -> int:
    """The same for `queries` as [word, query]."""
    for line in range(np.uint64(first), np.uint64(len(words))):
        for query in range(len(common)):
            common[query] = 0
        for pair in range(words.shape[1] // 2):  # rows are padded to two words
            even, odd = words[line, 2 * pair], words[line, 2 * pair + 1]
            for query in range(len(common)):
                common[query] += popcount(even & queries[2 * pair, query]) + popcount(
                    odd & queries[2 * pair + 1, query]
                )
        signs = -1
        for query in range(len(common)):
            signs &= common[query] - needed[query]
        if signs >= 0:
            return int(np.int64(line))
    return len(words)


@njit(error_model="numpy")
def _least_shared(formula: tuple[int, float, float], query: float, total: int, floor: float) -> int:
    """The least sum at which a row of this total or more can reach the floor."""
    kind, alpha, beta = formula
    low, high = 0, int(min(query, 2.0**31)) + 1
    while low < high:
        middle = (low + high) // 2
        if score_of(kind, alpha, beta, middle, query, max(total, middle)) >= floor:
            high = middle
        else:
            low = middle + 1
    return low


@njit
def _shared_counts(rows: Counts, row: int, queries: Counts, query: int) -> int:
    values, columns, starts = rows
    query_values, query_columns, query_starts = queries
    # Unsigned, so that Numba does not check for negative indices.
    entry, end = np.uint64(starts[row]), np.uint64(starts[row + 1])
    other, other_end = np.uint64(query_starts[query]), np.uint64(query_starts[query + 1])
    shared = np.int64(0)
    while entry < end and other < other_end:
        ours, theirs = np.uint64(columns[entry]), query_columns[other]
        shared += (ours == theirs) * min(np.int64(values[entry]), np.int64(query_values[other]))
        entry += np.uint64(ours <= theirs)
        other += np.uint64(theirs <= ours)
    return int(shared)
