"""Each query's best rows so far, as a heap with the worst of them on top."""

from typing import NamedTuple

import numpy as np
from numba import njit

from sigsim_kernels.cpu.compiling import kernel
from sigsim_kernels.hits import TAG_BITS, Hits


class Heaps(NamedTuple):
    scores: np.ndarray  # [query, k]
    rows: np.ndarray
    sizes: np.ndarray
    floors: np.ndarray  # the least score that can still enter

    @staticmethod
    def empty(queries: int, k: int, threshold: float) -> "Heaps":
        scores, rows = np.empty((queries, k)), np.empty((queries, k), np.int64)
        return Heaps(scores, rows, np.zeros(queries, np.int64), np.full(queries, threshold))

    def hits(self) -> Hits:
        held = np.nonzero(np.arange(self.sizes.max()) < self.sizes[:, None])
        return Hits(held[0], self.rows[held], self.scores[held])


@njit
def _worse(score: float, row: int, other_score: float, other_row: int) -> bool:
    return score < other_score or (score == other_score and row > other_row)


@njit
def _push(scores: np.ndarray, rows: np.ndarray, at: int, score: float, row: int) -> None:
    while at:
        parent = (at - 1) // 2
        if not _worse(score, row, scores[parent], rows[parent]):
            break
        scores[at], rows[at] = scores[parent], rows[parent]
        at = parent
    scores[at], rows[at] = score, row


@njit
def _replace_worst(scores: np.ndarray, rows: np.ndarray, score: float, row: int) -> None:
    at = 0
    while 2 * at + 1 < len(scores):
        child, right = 2 * at + 1, 2 * at + 2
        if right < len(scores) and _worse(scores[right], rows[right], scores[child], rows[child]):
            child = right
        if not _worse(scores[child], rows[child], score, row):
            break
        scores[at], rows[at] = scores[child], rows[child]
        at = child
    scores[at], rows[at] = score, row


@njit(inline="always")
def would_keep(heaps: Heaps, query: int, score: float, row: int) -> bool:
    if score < heaps.floors[query]:
        return False
    full = heaps.sizes[query] == heaps.scores.shape[1]
    return not full or _worse(heaps.scores[query, 0], heaps.rows[query, 0], score, row)


@njit
def keep(heaps: Heaps, query: int, score: float, row: int) -> None:
    """Add a row of which `would_keep` is true."""
    scores, rows = heaps.scores[query], heaps.rows[query]
    if heaps.sizes[query] < len(scores):
        _push(scores, rows, heaps.sizes[query], score, row)
        heaps.sizes[query] += 1
    else:
        _replace_worst(scores, rows, score, row)
    if heaps.sizes[query] == len(scores):
        heaps.floors[query] = scores[0]


@kernel
def offer(heaps: Heaps, tile: np.ndarray, rows: np.ndarray, tags: np.ndarray | None) -> None:
    """`tile` holds scores, rows by queries; NaN is never kept. `tags` join the rows' numbers."""
    floors = heaps.floors
    for line in range(tile.shape[0]):
        for query in range(tile.shape[1]):
            score = tile[line, query]
            if score >= floors[query]:
                row = rows[line] if tags is None else rows[line] << TAG_BITS | tags[line, query]
                if would_keep(heaps, query, score, row):
                    keep(heaps, query, score, row)
