"""Group a table's rows: on the graph of those that are similar enough, or by coordinates."""

from numbers import Real
from typing import Any

from sigsim.errors import InputError, require_choice, require_count, require_flag
from sigsim.ml import maps
from sigsim.ml.backends import require_backend
from sigsim.ml.graph_clusters import butina, components, dbscan
from sigsim.ml.graphs import edges_above, graph_selection
from sigsim.ml.labels import by_first_row
from sigsim.ml.point_clusters import coordinates, hdbscan, kmeans
from sigsim.ml.stages import (
    checked_seed,
    method_options,
    on_its_device,
    require_rows,
    scoring_options,
)
from sigsim.search.options import ScoringOptions
from sigsim.signatures import Signatures, table_of
from sigsim.table.table import Table
from sigsim_kernels.arrays import Array

METHODS = {
    "butina": ("threshold", "return_centers"),
    "components": ("threshold", "return_centers"),
    "dbscan": ("threshold", "min_samples"),
    "hdbscan": ("on", "landmarks", "min_cluster_size", "min_samples"),
    "kmeans": ("on", "landmarks", "n_clusters"),
}
COUNTS = {"min_samples": 1, "min_cluster_size": 2, "n_clusters": 1}  # with the least of each
DEFAULT_SIZE = 5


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
    min_samples: the neighbours, with the row itself, that make a row dense; by default 5, or for
        HDBSCAN, `min_cluster_size`.
    min_cluster_size: HDBSCAN's; 5 by default.
    n_clusters: for k-means, which needs it.
    on: the coordinates: an array with a line for each row, a method of `embed`, or by default
        the similarities to `landmarks`.
    landmarks: how many rows to draw at random (100), or the landmarks as `search` takes queries.
    return_centers: also give each cluster's row: Butina's centre, or a component's first.

    `scoring` takes the other scoring options of `search`.
    """
    table, options = table_of(library, "cluster"), scoring_options(metric, scoring)
    require_flag("return_centers", return_centers)
    check_clustering(
        method,
        options,
        threshold=threshold,
        min_samples=min_samples,
        min_cluster_size=min_cluster_size,
        n_clusters=n_clusters,
        on=on,
        landmarks=landmarks,
        return_centers=return_centers or None,
    )
    require_clustering_backend(table, method, on)
    seed = checked_seed(seed)
    if method in ("butina", "components"):
        found = (butina if method == "butina" else components)(table, threshold, options)
        labels, centres = (on_its_device(table, array) for array in found)
        return (labels, centres) if return_centers else labels
    if method == "dbscan":
        labels = dbscan(edges_above(table, threshold, options), min_samples or DEFAULT_SIZE)
        return on_its_device(table, labels)
    size = min_cluster_size or DEFAULT_SIZE
    require_rows(table, n_clusters or max(size, min_samples or 0) + 1, method)
    points = coordinates(table, on, landmarks, options, seed)
    if n_clusters:
        labels = kmeans(table, points, int(n_clusters), seed)
    else:
        labels = hdbscan(table, points, int(size), int(min_samples or size))
    return on_its_device(table, by_first_row(labels))


def check_clustering(method: str, options: ScoringOptions, **given: Any) -> None:
    """All that can be told without the table."""
    own = method_options(method, METHODS, **given)
    for name, least in COUNTS.items():
        require_count(name, own.get(name), least)
    if "threshold" in METHODS[method]:
        graph_selection(options, own.get("threshold"))
    if method == "kmeans" and "n_clusters" not in own:
        raise InputError("the method kmeans needs n_clusters")
    if isinstance(own.get("landmarks"), Real):
        require_count("landmarks", own["landmarks"])
    if isinstance(on := own.get("on", "landmarks"), str):
        require_choice("on", on, ("landmarks", *maps.METHODS))
    if "landmarks" in own and not (isinstance(on, str) and on == "landmarks"):
        raise InputError("give landmarks or on, not both")


def require_clustering_backend(table: Table, method: str, on: Any) -> None:
    if "on" in METHODS[method]:
        require_backend(table, method)
    if isinstance(on, str) and on in maps.METHODS:
        maps.require_map_backend(table, on)
