"""Which pairs a search keeps, and their order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sigsim_kernels.arrays import Array, module_of, to_host
from sigsim_kernels.errors import TooManyHitsError

# While a search runs, a tag travels in the low bits of its row's number, which is below 2**40.
TAG_BITS = 23
LAG_BIAS = 1 << TAG_BITS - 2  # no lag is as large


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
    score: Array  # by which they rank: without its sign, if the scoring is `absolute`
    tag: Array | None = None  # see `tags_of`

    @staticmethod
    def concatenate(parts: Sequence[Hits]) -> Hits:
        if not (parts := [part for part in parts if len(part.row)]):
            return Hits(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
        columns = zip(*(part._columns() for part in parts), strict=True)
        return Hits(*map(np.concatenate, columns))

    @staticmethod
    def interleave(parts: Sequence[Hits]) -> Hits:
        """In the order of the queries, from parts that are in that order and share no query."""
        hits = Hits.concatenate(parts)
        in_order = (hits.query[:-1] <= hits.query[1:]).all()
        return hits if in_order else hits.take(np.argsort(hits.query, kind="stable"))

    def take(self, indices: Array) -> Hits:
        return Hits(*(column[indices] for column in self._columns()))

    def to_host(self) -> Hits:
        return Hits(*map(to_host, self._columns()))

    def untagged_rows(self) -> Hits:
        return self._replace(row=self.row >> TAG_BITS, tag=self.row & (1 << TAG_BITS) - 1)

    def signed_scores(self) -> np.ndarray:
        if self.tag is None:
            return self.score
        return np.where(self.tag & 1, -np.abs(self.score), self.score)

    def lags(self) -> np.ndarray:
        return np.zeros_like(self.row) if self.tag is None else (self.tag >> 1) - LAG_BIAS

    def ranking(self, k: int | None = None) -> Array:
        """The indices of each query's best `k`: by query, then score descending, then row."""
        xp = module_of(self.score)
        keys = (self.row, -self.score, self.query)
        order = np.lexsort(keys) if xp is np else xp.lexsort(xp.stack(keys))
        return order if k is None else order[ranks(self.query[order]) <= k]

    def _columns(self) -> tuple[Array, ...]:
        return self[:3] if self.tag is None else self


def tags_of(scores: np.ndarray, lags: np.ndarray | int) -> np.ndarray:
    """As cuda/sink.cuh makes them."""
    return (lags + LAG_BIAS) << 1 | (scores < 0)


def ranks(queries: np.ndarray) -> np.ndarray:
    """1, 2, ... within each run of a sorted array."""
    counts = np.bincount(queries)
    return np.arange(1, len(queries) + 1) - np.repeat(np.cumsum(counts) - counts, counts)
