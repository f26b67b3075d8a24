"""Lay a batch of queries out for the filter of bits, on the queries' device."""

from typing import NamedTuple

import numpy as np

from sigsim_kernels.arrays import Array, module_of
from sigsim_kernels.blocks import BitBlock, Block, CountBlock, Csr
from sigsim_kernels.levels import level_bits, losses
from sigsim_kernels.metrics import Scoring
from sigsim_kernels.queries import query_planes


class QueryFilter(NamedTuple):
    bits: BitBlock
    losses: Array | None = None  # of the stored rows; see levels.py
    counts: Csr | None = None  # in the types that the kernels rescore with

    def by_query(self, stored: Array, dtype: np.typing.DTypeLike) -> Array:
        """A value for each stored row, in the queries' own order."""
        values = module_of(stored).empty(len(stored), dtype)
        values[self.bits.order] = stored
        return values


def query_filter(queries: Block, scoring: Scoring, model: Block) -> QueryFilter:
    """For blocks like `model`. Against plain bits, the queries must be on the host."""
    if isinstance(model, CountBlock):
        values, columns, starts, width = queries.to_csr()
        counts = Csr(values.astype(np.uint32), columns.astype(np.uint64), starts, width)
        bits = level_bits(counts, model.levels.width)
        return QueryFilter(bits, losses(bits), counts)
    unchanged = queries.width == model.width and scoring.query_weights is None
    if isinstance(queries, BitBlock) and unchanged:
        return QueryFilter(queries)
    planes, totals = query_planes(queries, scoring, model.width)
    return QueryFilter(BitBlock.by_total(planes[1:, 0], totals, model.width))
