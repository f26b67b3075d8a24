"""Every score, as a Dask array whose blocks stay on the device."""

from functools import partial

import dask.array as da
import numpy as np

from sigsim.inputs.options import row_ranges
from sigsim.search.hits import refusing_overflow
from sigsim.search.queries import Queries
from sigsim.table.arrays import empty_like_blocks, row_chunks, stack_chunks
from sigsim.table.partition import Partition
from sigsim.table.sources import Needs
from sigsim.table.table import Table
from sigsim_kernels.arrays import Array
from sigsim_kernels.blocks import Block
from sigsim_kernels.metrics import Scoring
from sigsim_kernels.search import score_block

MOST_CHUNK_SCORES = 1 << 28  # 2 GiB; beyond it the queries are chunked too


def score_array(library: Table, queries: Queries) -> da.Array:
    chunks, meta = row_chunks(library, Needs()), empty_like_blocks(library, 2, np.float64)
    step = max(1, MOST_CHUNK_SCORES // max(1, *(rows for _, rows in chunks)))
    columns = []
    for start, stop in row_ranges(queries.block.rows, step):
        score = partial(_score, queries.sliced(start, stop).block, queries.scoring)
        columns.append(stack_chunks("score", score, chunks, (stop - start,), meta))
    return da.concatenate(columns, axis=1)


def _score(queries: Block, scoring: Scoring, part: Partition) -> Array:
    with refusing_overflow(part):
        return score_block(part.block_for(scoring), queries, scoring)
