"""Each query's best rows so far, as a heap with the worst of them on top."""

import numpy as np
from numba import njit

from sigsim_kernels.hits import Hits


class Heaps:
    def __init__(self, queries: int, k: int, threshold: float) -> None:
        self._scores, self._rows = np.empty((queries, k)), np.empty((queries, k), np.int64)
        self._sizes = np.zeros(queries, np.int64)
        self._floors = np.full(queries, threshold)

    def offer(self, tile: np.ndarray, rows: np.ndarray) -> None:
        _offer(tile, rows, self._scores, self._rows, self._sizes, self._floors)

    def hits(self) -> Hits:
        held = np.nonzero(np.arange(self._sizes.max()) < self._sizes[:, None])
        return Hits(held[0], self._rows[held], self._scores[held])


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


@njit(nogil=True, cache=True)
def _offer(
    tile: np.ndarray,
    tile_rows: np.ndarray,
    scores: np.ndarray,
    rows: np.ndarray,
    sizes: np.ndarray,
    floors: np.ndarray,
) -> None:
    k = scores.shape[1]
    for line in range(tile.shape[0]):
        for query in range(tile.shape[1]):
            score, row = tile[line, query], tile_rows[line]
            if score < floors[query]:
                continue
            if sizes[query] < k:
                _push(scores[query], rows[query], sizes[query], score, row)
                sizes[query] += 1
            elif _worse(scores[query, 0], rows[query, 0], score, row):
                _replace_worst(scores[query], rows[query], score, row)
            if sizes[query] == k:
                floors[query] = scores[query, 0]
