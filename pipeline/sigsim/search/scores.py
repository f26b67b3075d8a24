"""Every score: as a Dask array whose blocks stay on the device, or as a frame of distances."""

from functools import partial

import dask.array as da
import numpy as np
import pandas as pd

from sigsim.errors import ResultTooLargeError
from sigsim.inputs.options import row_ranges
from sigsim.runtime.engine import compute
from sigsim.runtime.rates import metered
from sigsim.runtime.tasks import mapped
from sigsim.search.alignment import accepted_rows, prepare_queries
from sigsim.search.hits import refusing_overflow
from sigsim.search.options import BYTES_A_HIT, ScoringOptions, most_hits
from sigsim.search.queries import Batch, Queries
from sigsim.search.scales import Scales
from sigsim.table.arrays import empty_like_blocks, row_chunks, stack_chunks
from sigsim.table.metadata import stack, to_pandas
from sigsim.table.partition import Partition
from sigsim.table.sources import Needs
from sigsim.table.table import Table
from sigsim_kernels.arrays import Array, to_host
from sigsim_kernels.metrics import Formula, Scoring
from sigsim_kernels.search import score_block

MOST_CHUNK_SCORES = 1 << 28  # 2 GiB; beyond it the queries are chunked too
BYTES_A_DISTANCE = 24  # the blocks, the matrix and a temporary


def score_array(library: Table, queries: Queries) -> da.Array:
    chunks, meta = row_chunks(library, Needs()), empty_like_blocks(library, 2, np.float64)
    step = max(1, min(queries.batch_rows, MOST_CHUNK_SCORES // max(1, *(n for _, n in chunks))))
    score, columns = partial(_score, queries.scoring, queries.scales), []
    for start, stop in row_ranges(queries.count, step):
        batch = queries.task(range(start, stop))
        columns.append(stack_chunks("score", score, chunks, (stop - start,), meta, batch))
    return da.concatenate(columns, axis=1)


def distance_frame(table: Table, options: ScoringOptions) -> pd.DataFrame:
    """A row for each query and a column for each target."""
    options = options._replace(metric="dice") if options.metric == "braycurtis" else options
    table = accepted_rows(table, options)
    queries = prepare_queries(table, table, options)
    if queries.count**2 * BYTES_A_DISTANCE > most_hits() * BYTES_A_HIT:
        raise ResultTooLargeError(
            f"the distances of {queries.count:,} rows are too many for memory; "
            "use neighbors for the nearest ones, or score for all of them as a Dask array"
        )
    blocks = score_array(table, queries).to_delayed()
    parts = table.source.partitions(Needs(signatures=False))
    gathering = mapped("gather", to_host, blocks.ravel())
    results = compute([*gathering, *mapped("ids", _ids, parts)], gpu=table.device.gpu)
    step = blocks.shape[1]
    distances = np.block([list(results[i : i + step]) for i in range(0, len(gathering), step)]).T
    if options.absolute:
        np.abs(distances, out=distances)
    np.subtract(1, distances, out=distances)
    if queries.scoring.metric.formula == Formula.PEARSON and options.query_weights is None:
        # The two sides may be summed differently, and SciPy insists on exact symmetry.
        distances = np.minimum(distances, distances.T)
        np.fill_diagonal(distances, distances.diagonal().round())
    ids = pd.Index(to_pandas(stack(results[len(gathering) :]))[table.id_column])
    return pd.DataFrame(distances, ids, ids, copy=False)


def _score(scoring: Scoring, scales: Scales | None, part: Partition, queries: Batch) -> Array:
    with refusing_overflow(part), metered(part.rows, queries.block.rows):
        if scales:
            return scales.score(part, queries.block, queries.scaled, scoring)
        return score_block(part.block_for(scoring), queries.block, scoring)


def _ids(part: Partition) -> object:
    return part.metadata.select([0])
