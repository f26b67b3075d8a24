"""Place a table's rows in a plane, or in a few more dimensions."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse

from sigsim.errors import InputError, checked_count, checked_number, require_count, require_package
from sigsim.ml.backends import ERRORS_ONLY, estimator_class, require_backend
from sigsim.ml.graphs import nearest_to_itself
from sigsim.ml.landmarks import chosen_landmarks, similarities
from sigsim.ml.stages import (
    checked_seed,
    gathered,
    method_options,
    on_its_device,
    require_rows,
    scoring_options,
)
from sigsim.runtime.progress import busy
from sigsim.search.options import ScoringOptions
from sigsim.search.scores import distance_frame
from sigsim.signatures import Signatures, table_of
from sigsim.table.table import Table
from sigsim_kernels.arrays import Array, module_of, on_gpu

METHODS = {"umap": ("k", "min_dist"), "tsne": ("perplexity",), "pcoa": ()}
START_LANDMARKS = 64
# cuML takes at most 1,023 neighbours, three for each unit of perplexity.
RANGES = {"min_dist": (0, 1), "perplexity": (1, 340)}
LEAST_EIGENVALUE = 1e-12  # of the largest; below it, an axis is only rounding


def embed(
    library: Signatures,
    method: str = "umap",
    *,
    n_components: int = 2,
    k: int | None = None,
    min_dist: float | None = None,
    perplexity: float | None = None,
    seed: int = 0,
    metric: str = "ruzicka",
    **scoring: Any,
) -> Array:
    """Coordinates for each row, on the table's device, from the distances 1 - score.

    method: "umap" or "tsne", on the exact neighbour graph; or "pcoa", for small tables.
    k, min_dist: UMAP's neighbours (15, the row among them) and least distance (0.1).
    perplexity: t-SNE's; 30 by default. Small tables lower it, and k, to what they allow.

    `scoring` takes the other scoring options of `search`.
    """
    table, options = table_of(library, "embed"), scoring_options(metric, scoring)
    own = map_options(method, n_components, k=k, min_dist=min_dist, perplexity=perplexity)
    return embedding(table, method, options, n_components, checked_seed(seed), **own)


def map_options(method: str, n_components: int, **given: Any) -> dict[str, Any]:
    """Those that are set, checked as far as can be without the table."""
    own = method_options(method, METHODS, **given)
    if checked_count("n_components", n_components) != 2 and method == "tsne":
        raise InputError(f"t-SNE gives 2 dimensions, not {n_components}")
    require_count("k", own.get("k"), least=2)
    for name in own.keys() & RANGES:
        own[name] = checked_number(name, own[name], *RANGES[name])
    return own


def require_map_backend(table: Table, method: str) -> None:
    if method != "pcoa":
        require_backend(table, method)
    if method == "umap" and not table.device.gpu:
        require_package("umap", "umap", "UMAP on the CPU", "running")


def embedding(
    table: Table, method: str, options: ScoringOptions, axes: int, seed: int, **own: Any
) -> Array:
    if method == "pcoa":
        require_rows(table, axes + 1, f"PCoA in {axes} dimensions")
        return _pcoa(table, options, int(axes))
    require_rows(table, axes + 2, f"{method} in {axes} dimensions")
    require_map_backend(table, method)
    coordinates = (_umap if method == "umap" else _tsne)(table, options, int(axes), seed, **own)
    if not module_of(coordinates).isfinite(coordinates).all():
        raise InputError(f"{method} diverged on {table.name}; try another seed or method")
    return module_of(coordinates).ascontiguousarray(coordinates, np.float32)


def _umap(
    table: Table, options: ScoringOptions, axes: int, seed: int, k: int = 15, min_dist: float = 0.1
) -> Array:
    settings: dict[str, Any] = {
        "n_components": axes,
        "min_dist": min_dist,
        "random_state": seed,
    }
    if table.device.gpu:
        from cuml.manifold import UMAP

        # Any other `build_algo` would copy its input to the host.
        settings |= {"build_algo": "brute_force_knn", "verbose": ERRORS_ONLY}
    else:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "IProgress")  # widgets for a bar that is not used
            from umap import UMAP

        settings["n_jobs"] = 1  # as a seed demands
    (rows, distances), start = _graph_and_start(table, options, min(k, table.rows - 1), axes, seed)
    graph = rows, distances.astype(np.float32)
    model = UMAP(n_neighbors=rows.shape[1], precomputed_knn=graph, init=start, **settings)
    with busy("UMAP"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*knn_search_index.*")  # only `transform` needs one
        warnings.filterwarnings("ignore", "compatibility_layout")  # either layout will do
        return model.fit_transform(start)


def _tsne(
    table: Table, options: ScoringOptions, axes: int, seed: int, perplexity: float = 30
) -> Array:
    count = table.rows
    perplexity = min(perplexity, (count - 1) / 3)
    (rows, distances), start = _graph_and_start(table, options, int(3 * perplexity + 2), axes, seed)
    kind, k = estimator_class(table, "manifold", "TSNE"), rows.shape[1]
    if table.device.gpu:
        model = kind(
            perplexity=perplexity,
            n_neighbors=k,
            precomputed_knn=(rows, distances.clip(1e-6, None)),  # it divides by the largest
            init="pca",
            # The adaptive rate would choose its own number of neighbours. This is scikit-learn's.
            learning_rate_method="none",
            learning_rate=max(count / 12, 200),
            random_state=seed,
            verbose=ERRORS_ONLY,
        )
    else:
        first = (start - start.mean(axis=0)) / start[:, 0].std() * 1e-4
        model = kind(perplexity=perplexity, metric="precomputed", init=first, random_state=seed)
        arrays = distances.ravel(), rows.ravel(), np.arange(count + 1) * k
        start = scipy.sparse.csr_matrix(arrays, (count, count))
    with busy("t-SNE"):
        return model.fit_transform(start)


def _graph_and_start(
    table: Table, options: ScoringOptions, k: int, axes: int, seed: int
) -> tuple[list[Array], Array]:
    """The start is the principal axes of the similarities to landmarks, from 0 to 10.

    Unlike a spectral one, it keeps the far structure of a graph that falls into many parts.
    """
    table = table.for_many_passes(())
    graph = [on_its_device(table, array) for array in nearest_to_itself(table, k, options)]
    landmarks = chosen_landmarks(table, max(START_LANDMARKS, axes), options, seed)
    features = gathered(table, similarities(table, landmarks, options).astype(np.float32))
    features -= features.mean(axis=0)
    _, vectors = _leading_axes((features.T @ features).astype(np.float64), axes)
    start = features @ vectors.astype(np.float32)
    xp = module_of(start)
    # Jitter parts duplicates, and gives an axis without variance some extent.
    jitter = np.random.default_rng(seed).standard_normal(start.shape, np.float32)
    start += xp.asarray(jitter) * (1e-4 * float(start.std()) + 1e-6)
    start -= start.min(axis=0)
    return graph, 10 * start / start.max(axis=0)


def _pcoa(table: Table, options: ScoringOptions, axes: int) -> Array:
    # Without its skips, `distance_frame` refuses a negative row, rather than shift the later ones.
    distances = on_its_device(table, distance_frame(replace(table, skips=None), options).to_numpy())
    xp = module_of(distances)
    inner = (distances + distances.T) ** 2 / -8  # of the mean of the two directions
    xp.fill_diagonal(inner, 0)
    inner -= inner.mean(axis=0)
    inner -= inner.mean(axis=1, keepdims=True)
    with busy("PCoA"):
        values, vectors = _leading_axes(inner, axes)
    return vectors * xp.sqrt(xp.where(values > LEAST_EIGENVALUE * values[0], values, 0))


def _leading_axes(matrix: Array, count: int) -> tuple[Array, Array]:
    """The largest eigenvalues, descending, and vectors whose largest entry is positive."""
    xp, size = module_of(matrix), len(matrix)
    values = vectors = matrix[:0]
    if not on_gpu(matrix):
        values, vectors = scipy.linalg.eigh(matrix, subset_by_index=(size - count, size - 1))
    if len(values) < count:  # LAPACK's subset can also come up short, where eigenvalues tie
        values, vectors = xp.linalg.eigh(matrix)
    values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
    return values, vectors * xp.sign(vectors[xp.abs(vectors).argmax(axis=0), xp.arange(count)])
