"""Clusters of the graph of rows that are similar enough. Labels are on the host."""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from sigsim.ml.graphs import edges_above, hits_above
from sigsim.ml.labels import by_first_row
from sigsim.search.options import ScoringOptions
from sigsim.table.table import Table
from sigsim_kernels.metrics import Formula


def butina(
    table: Table, threshold: float | None, options: ScoringOptions
) -> tuple[np.ndarray, np.ndarray]:
    from sigsim_kernels.cpu.butina import butina as by_butina  # Numba is slow to load

    graph = edges_above(table, threshold, options)
    return by_butina(graph.indptr, graph.indices)


def components(
    table: Table, threshold: float | None, options: ScoringOptions
) -> tuple[np.ndarray, np.ndarray]:
    """Merged batch by batch, so that the edges are never all held."""
    # Here only copies are neighbours, and each row's first copy links them all.
    formula = options.unweighted().metric.formula
    copies = (
        threshold == 1
        and formula in (Formula.RUZICKA, Formula.DICE)
        and options.query_weights is None
    )
    labels = np.arange(count := table.rows)
    for hits in hits_above(table, threshold, options, 1 if copies else None):
        ends = labels[hits.query], labels[hits.row]
        links = scipy.sparse.coo_matrix((ends[0] != ends[1], ends), (count, count))
        links.eliminate_zeros()
        labels = connected_components(links, directed=False)[1][labels]
    labels = by_first_row(labels)
    return labels, np.unique(labels, return_index=True)[1]


def dbscan(graph: scipy.sparse.csr_matrix, min_samples: int) -> np.ndarray:
    """cuML's takes only a dense matrix. Every edge is near enough, so all get one distance."""
    from sklearn.cluster import DBSCAN

    if not (rows := graph.shape[0]):
        return np.empty(0, np.int64)
    distances = (graph + scipy.sparse.identity(rows, bool, "csr")).astype(np.float32)
    return DBSCAN(2, min_samples=min_samples, metric="precomputed").fit_predict(distances)
