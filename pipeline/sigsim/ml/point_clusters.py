"""Clusters of rows by their coordinates. Labels are on the host."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd

from sigsim.errors import InputError
from sigsim.ml import maps
from sigsim.ml.backends import estimator_class, fitted
from sigsim.ml.landmarks import chosen_landmarks, similarities
from sigsim.ml.stages import block_results, gathered, sampled_rows
from sigsim.runtime.engine import active_client
from sigsim.runtime.progress import busy
from sigsim.search.options import ScoringOptions
from sigsim.table.arrays import empty_like_blocks
from sigsim.table.join import as_matrix
from sigsim.table.row_order import require_row_order
from sigsim.table.table import Table
from sigsim_kernels.arrays import Array, module_of, running_starts, to_device, to_host, within_runs
from sigsim_kernels.blocks import slabs

LARGEST_COORDINATE = 1e15  # so that sums of squares fit float32
KMEANS_TOLERANCE = 1e-10  # stopping early, it would end wherever the order of its sums had led
SEEDING_ROWS = 20_000  # at least, from which k-means' first centres are drawn


def coordinates(
    table: Table, on: Any, landmarks: Any, options: ScoringOptions, seed: int
) -> da.Array:
    """As float64, in blocks of whole rows on the device."""
    if on is None or (isinstance(on, str) and on == "landmarks"):
        table = table.for_many_passes(())
        return similarities(table, chosen_landmarks(table, landmarks, options, seed), options)
    if isinstance(on, str):
        on = maps.embedding(table, on, options, 2, seed)
    require_row_order(table, on, "on")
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


def hdbscan(table: Table, points: da.Array, size: int, min_samples: int) -> np.ndarray:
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


def kmeans(table: Table, points: da.Array, count: int, seed: int) -> np.ndarray:
    """The first centres are drawn here, so that they do not depend on the workers or the device."""
    from sklearn.cluster import kmeans_plusplus

    points = points.persist(**({} if active_client() else {"scheduler": "sync"}))
    rows = sampled_rows(table.rows, max(SEEDING_ROWS, 4 * count), seed)
    shares = within_runs(rows, running_starts(np.array(points.chunks[0])))
    takers = [partial(_host_rows, share) for share in shares]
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
