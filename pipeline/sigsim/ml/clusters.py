"""Group a table's rows: on the graph of those that are similar enough, or by coordinates."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import scipy.sparse
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import DBSCAN, kmeans_plusplus

from sigsim.errors import InputError, require_choice, require_count
from sigsim.ml import maps
from sigsim.ml.backends import estimator_class, fitted, require_backend
from sigsim.ml.graphs import edges_above, hits_above
from sigsim.ml.landmarks import chosen_landmarks, similarities
from sigsim.ml.stages import (
    block_results,
    checked_seed,
    gathered,
    method_options,
    on_its_device,
    require_rows,
    sampled_rows,
    scoring_options,
)
from sigsim.runtime.engine import active_client
from sigsim.runtime.progress import busy
from sigsim.search.options import ScoringOptions
from sigsim.signatures import Signatures, table_of
from sigsim.table.arrays import empty_like_blocks
from sigsim.table.join import as_matrix
from sigsim.table.table import Table
from sigsim_kernels.arrays import Array, module_of, running_starts, to_device, to_host
from sigsim_kernels.blocks import slabs
from sigsim_kernels.metrics import Formula

METHODS = {
    "butina": ("threshold", "return_centers"),
    "components": ("threshold", "return_centers"),
    "dbscan": ("threshold", "min_samples"),
    "hdbscan": ("on", "landmarks", "min_cluster_size", "min_samples"),
    "kmeans": ("on", "landmarks", "n_clusters"),
}
COUNTS = {"min_samples": 1, "min_cluster_size": 2, "n_clusters": 1}  # with the least of each
DEFAULT_SIZE = 5
LARGEST_COORDINATE = 1e15  # so that sums of squares fit float32
KMEANS_TOLERANCE = 1e-10  # stopping early, it would end wherever the order of its sums had led
SEEDING_ROWS = 20_000  # at least, from which k-means' first centres are drawn


def cluster(
    library: Signatures,
    method: str = "butina",
    *,
    threshold: float | None = None,
    min_samples: int | None = None,
    min_cluster_size: int | None = None,
    n_clusters: int | None = None,
    on: Any = None,
    landmarks: Any = None,
    return_centers: bool = False,
    seed: int = 0,
    metric: str = "ruzicka",
    **scoring: Any,
) -> Array | tuple[Array, Array]:
    """Each row's cluster, from 0, or -1 for noise; on the table's device.

    method: "butina", "dbscan" or "components", on the graph of the scores that reach `threshold`;
        or "hdbscan" or "kmeans", on coordinates.
    min_samples: the neighbours, with the row itself, that make a row dense; 5 by default.
    min_cluster_size: HDBSCAN's; 5 by default.
    n_clusters: for k-means, which needs it.
    on: the coordinates: an array with a line for each row, a method of `embed`, or by default
        the similarities to `landmarks`.
    landmarks: how many rows to draw at random (100), or the landmarks as `search` takes queries.
    return_centers: also give each cluster's row: Butina's centre, or a component's first.

    `scoring` takes the other scoring options of `search`.
    """
    table, options = table_of(library, "cluster"), scoring_options(metric, scoring)
    own = method_options(
        method,
        METHODS,
        threshold=threshold,
        min_samples=min_samples,
        min_cluster_size=min_cluster_size,
        n_clusters=n_clusters,
        on=on,
        landmarks=landmarks,
        return_centers=return_centers or None,
    )
    for name, least in COUNTS.items():
        require_count(name, own.get(name), least)
    seed = checked_seed(seed)
    if method in ("butina", "components"):
        found = (_butina if method == "butina" else _components)(table, threshold, options)
        labels, centres = (on_its_device(table, array) for array in found)
        return (labels, centres) if return_centers else labels
    if method == "dbscan":
        labels = _dbscan(edges_above(table, threshold, options), min_samples or DEFAULT_SIZE)
        return on_its_device(table, labels)
    require_backend(table, method)
    if method == "kmeans" and n_clusters is None:
        raise InputError("the method kmeans needs n_clusters")
    size = min_cluster_size or DEFAULT_SIZE
    require_rows(table, n_clusters or max(size, min_samples or 0) + 1, method)
    points = _coordinates(table, on, landmarks, options, seed)
    if n_clusters:
        labels = _kmeans(table, points, int(n_clusters), seed)
    else:
        labels = _hdbscan(table, points, int(size), int(min_samples or size))
    return on_its_device(table, _by_first_row(labels))


def _butina(
    table: Table, threshold: float | None, options: ScoringOptions
) -> tuple[np.ndarray, np.ndarray]:
    from sigsim_kernels.cpu.butina import butina  # Numba is slow to load

    graph = edges_above(table, threshold, options)
    return butina(graph.indptr, graph.indices)


def _components(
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
    labels = _by_first_row(labels)
    return labels, np.unique(labels, return_index=True)[1]


def _dbscan(graph: scipy.sparse.csr_matrix, min_samples: int) -> np.ndarray:
    """cuML's takes only a dense matrix. Every edge is near enough, so all get one distance."""
    if not (rows := graph.shape[0]):
        return np.empty(0, np.int64)
    distances = (graph + scipy.sparse.identity(rows, bool, "csr")).astype(np.float32)
    return DBSCAN(2, min_samples=min_samples, metric="precomputed").fit_predict(distances)


def _coordinates(
    table: Table, on: Any, landmarks: Any, options: ScoringOptions, seed: int
) -> da.Array:
    """As float64, in blocks of whole rows on the device."""
    if on is None or (isinstance(on, str) and on == "landmarks"):
        table = table.for_many_passes(())
        return similarities(table, chosen_landmarks(table, landmarks, options, seed), options)
    if landmarks is not None:
        raise InputError("give landmarks or on, not both")
    if isinstance(on, str):
        require_choice("on", on, ("landmarks", *maps.METHODS))
        on = maps.embedding(table, on, options, 2, seed)
    if isinstance(on, pd.DataFrame) and all(dtype.kind in "biuf" for dtype in on.dtypes):
        on = on.to_numpy(np.float64, na_value=np.nan)
    points = as_matrix(on, "on")
    if len(points) != table.rows or points.dtype.kind not in "biuf" or not points.shape[1]:
        found = f"{points.dtype} in the shape {points.shape}"
        raise InputError(f"on must have numbers for each of the {table.rows:,} rows, not {found}")
    chunks = tuple(filter(None, table.source.lengths())), -1
    if not isinstance(points, da.Array):
        points = da.from_array(points, chunks, name=False, asarray=False)
    convert = partial(_finite_block, table.device.gpu)
    return points.rechunk(chunks).map_blocks(convert, meta=empty_like_blocks(table, 2, np.float64))


def _finite_block(gpu: bool, block: Array) -> Array:
    block = to_device(block, gpu=gpu).astype(np.float64, order="C")
    if not (abs(block) < LARGEST_COORDINATE).all():
        raise InputError(f"on must hold finite numbers, below {LARGEST_COORDINATE:g} in size")
    return block


def _hdbscan(table: Table, points: da.Array, size: int, min_samples: int) -> np.ndarray:
    kind = estimator_class(table, "cluster", "HDBSCAN")
    # cuML does not count the row itself among its samples.
    own = (
        {"min_samples": max(1, min_samples - 1)}
        if table.device.gpu
        else {"min_samples": min_samples, "copy": True}
    )
    cells = gathered(table, points.astype(np.float32))
    with busy("HDBSCAN"):
        return to_host(kind(min_cluster_size=size, **own).fit_predict(cells))


def _kmeans(table: Table, points: da.Array, count: int, seed: int) -> np.ndarray:
    """The first centres are drawn here, so that they do not depend on the workers or the device."""
    points = points.persist(**({} if active_client() else {"scheduler": "sync"}))
    rows, starts = (
        sampled_rows(table.rows, max(SEEDING_ROWS, 4 * count), seed),
        running_starts(np.array(points.chunks[0])),
    )
    shares = zip(np.split(rows, rows.searchsorted(starts[1:-1])), starts, strict=False)
    takers = [partial(_host_rows, share - start) for share, start in shares]
    sample = np.concatenate(block_results("sample", table, points, takers))
    first = kmeans_plusplus(sample, count, random_state=seed)[0]
    settings = {"init": first, "n_init": 1, "tol": KMEANS_TOLERANCE, "random_state": seed}
    model = fitted(table, "cluster", "KMeans", points, n_clusters=count, **settings)
    nearest = partial(_nearest_centres, to_host(model.cluster_centers_))
    return np.concatenate(block_results("predict", table, points, [nearest] * len(takers)))


def _host_rows(rows: np.ndarray, block: Array) -> np.ndarray:
    return to_host(block[module_of(block).asarray(rows)])


def _nearest_centres(centres: np.ndarray, block: Array) -> np.ndarray:
    xp = module_of(block)
    centres = xp.asarray(centres, np.float64)
    halves = (centres**2).sum(axis=1) / 2
    found = [
        (halves - block[rows] @ centres.T).argmin(axis=1)
        for rows in slabs(len(block), len(centres))
    ]
    return to_host(xp.concatenate(found))


def _by_first_row(labels: np.ndarray) -> np.ndarray:
    """Clusters numbered in the order of their first rows."""
    numbered, grouped = np.full(len(labels), -1), labels >= 0
    numbered[grouped] = pd.factorize(labels[grouped])[0]
    return numbered
