"""The exact neighbour graphs of a table."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

from sigsim.errors import InputError, ResultTooLargeError, checked_count
from sigsim.ml.stages import on_its_device, scoring_options
from sigsim.search.options import BYTES_A_HIT, ScoringOptions, most_hits
from sigsim.search.plan import ITSELF, plan_search
from sigsim.signatures import Signatures, table_of
from sigsim.table.table import Table
from sigsim_kernels.arrays import Array, running_starts
from sigsim_kernels.hits import Hits, Selection

BYTES_AN_EDGE = 48  # at the peak of what is done with a graph


def knn(
    library: Signatures, *, k: int = 15, metric: str = "ruzicka", **scoring: Any
) -> tuple[Array, Array]:
    """The row numbers and distances (1 - score) of each row's k nearest, on the table's device.

    Each row comes first in its own line, at distance 0, even among duplicates; it counts towards k.
    `scoring` takes the other scoring options of `search`.
    """
    table = table_of(library, "knn")
    rows, distances = nearest_to_itself(table, k, scoring_options(metric, scoring))
    return on_its_device(table, rows), on_its_device(table, distances)


def threshold_graph(
    library: Signatures, threshold: float, *, metric: str = "ruzicka", **scoring: Any
) -> Any:
    """The scores that reach the threshold, as a square `csr_matrix` on the table's device.

    Line i holds the hits of row i. The diagonal is left out.
    """
    table = table_of(library, "threshold_graph")
    graph = edges_above(table, threshold, scoring_options(metric, scoring), scores=True)
    graph.sort_indices()
    if not table.device.gpu_here:
        return graph
    if graph.nnz >= 2**31:
        raise ResultTooLargeError("the graph has too many edges for CuPy; raise the threshold")
    from cupyx.scipy.sparse import csr_matrix

    return csr_matrix(graph)


def nearest_to_itself(
    table: Table, k: int, options: ScoringOptions
) -> tuple[np.ndarray, np.ndarray]:
    checked_count("k", k)
    k, own = min(k, table.rows), np.arange(table.rows)[:, None]
    if k <= 1:
        return own[:, :k], np.zeros((table.rows, k))
    rows, distances = nearest(table, ITSELF, k - 1, options)
    return np.hstack([own, rows]), np.pad(distances, [(0, 0), (1, 0)])


def nearest(
    table: Table, queries: Any, k: int, options: ScoringOptions
) -> tuple[np.ndarray, np.ndarray]:
    """[query, rank]: row numbers and distances, on the host. The table has at least k rows."""
    search = plan_search(
        table, queries, Selection(int(k), -math.inf, most_hits()), options, rows=True
    )
    count = search.queries.count
    _require_room(count * k, "lower k")
    rows, distances, filled = np.empty(count * k, np.int64), np.empty(count * k), 0
    for hits in search.bare_hits():
        places = slice(filled, filled := filled + len(hits.row))
        rows[places], distances[places] = hits.row, 1 - hits.score
    if distances.size and distances.min() < 0:
        raise InputError(f"the metric {options.metric} scores above 1, so it gives no distance")
    return rows.reshape(count, k), distances.reshape(count, k)


def edges_above(
    table: Table, threshold: float | None, options: ScoringOptions, *, scores: bool = False
) -> scipy.sparse.csr_matrix:
    """On the host, with each line in rank order. Without `scores`, every edge is True."""
    count, index = table.rows, np.int32 if table.rows < 2**31 else np.int64
    lengths, columns, values, edges = np.zeros(count, np.int64), [], [], 0
    for hits in hits_above(table, threshold, options):
        _require_room(edges := edges + len(hits.row), "raise the threshold, or drop duplicates")
        if len(hits.row):
            found = np.bincount(hits.query - hits.query[0])
            lengths[hits.query[0] :][: len(found)] = found
        columns.append(hits.row.astype(index))
        values.append(hits.score if scores else np.ones(len(hits.row), bool))
    arrays = np.concatenate(values), np.concatenate(columns), running_starts(lengths)
    return scipy.sparse.csr_matrix(arrays, (count, count))


def hits_above(
    table: Table, threshold: float | None, options: ScoringOptions, k: int | None = None
) -> Iterator[Hits]:
    selection = graph_selection(options, threshold, k)
    return plan_search(table, ITSELF, selection, options, rows=True).bare_hits()


def graph_selection(
    options: ScoringOptions, threshold: float | None, k: int | None = None
) -> Selection:
    if threshold is None:
        raise InputError("give a threshold: the least score of two rows that are neighbours")
    return options.selection(k, threshold)


def _require_room(edges: int, remedy: str) -> None:
    if edges > (most := most_hits() * BYTES_A_HIT // BYTES_AN_EDGE):
        raise ResultTooLargeError(
            f"the graph has more than {most:,} edges, too many for memory; {remedy}"
        )
