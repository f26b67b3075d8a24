"""Which pairs a search keeps, and their order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sigsim_kernels.arrays import Array, module_of, to_host
from sigsim_kernels.errors import TooManyHitsError


class Selection(NamedTuple):
    """Each query's best `k` rows (all of them, if None) that score at least `threshold`."""

    k: int | None
    threshold: float
    most_hits: int

    def require_room(self, hits: int) -> None:
        if hits > self.most_hits:
            raise TooManyHitsError(hits)


class Hits(NamedTuple):
    query: Array
    row: Array
    score: Array

    @staticmethod
    def concatenate(parts: Sequence[Hits]) -> Hits:
        if not parts:
            return Hits(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
        return Hits(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    def take(self, indices: Array) -> Hits:
        return Hits(*(column[indices] for column in self))

    def to_host(self) -> Hits:
        return Hits(*(to_host(column) for column in self))

    def ranking(self, k: int | None = None) -> Array:
        """The indices of each query's best `k`: by query, then score descending, then row."""
        xp = module_of(self.score)
        keys = (self.row, -self.score, self.query)
        order = np.lexsort(keys) if xp is np else xp.lexsort(xp.stack(keys))
        return order if k is None else order[ranks(self.query[order]) <= k]


def ranks(queries: np.ndarray) -> np.ndarray:
    """1, 2, ... within each run of a sorted array."""
    counts = np.bincount(queries)
    return np.arange(1, len(queries) + 1) - np.repeat(np.cumsum(counts) - counts, counts)
