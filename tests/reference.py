"""The metrics as plain NumPy formulas, and test data. Nothing here calls sigsim."""

import numpy as np
import pandas as pd

METRICS = ["ruzicka", "jaccard", "dice", "tversky", "containment", "cosine", "pearson"]


def metric_options(metric):
    return {"metric": metric, **({"alpha": 0.7, "beta": 0.3} if metric == "tversky" else {})}


def scores(rows, queries, metric="ruzicka", alpha=0, beta=0, weights=None, query_weights=None):
    """[row, query]. Whole numbers are summed as integers, the rest in extended precision."""
    rows, queries = np.atleast_2d(rows), np.atleast_2d(queries)
    if metric in ("jaccard", "containment"):
        rows, queries = rows != 0, queries != 0
    weights = np.ones(rows.shape[1], int) if weights is None else np.asarray(weights)
    query_weights = weights if query_weights is None else np.asarray(query_weights)
    parts = (rows, weights, queries, query_weights)
    whole = metric != "pearson" and all((np.mod(part * 1.0, 1) == 0).all() for part in parts)
    rows, weights, queries, query_weights = (
        part.astype(np.int64 if whole else np.longdouble) for part in parts
    )
    rows, queries = rows * weights, queries * query_weights
    if metric == "pearson":
        rows, queries = (side - side[:, :1] for side in (rows, queries))
        rows, queries = (side - side.mean(axis=1, keepdims=True) for side in (rows, queries))
    if metric in ("cosine", "pearson"):
        sums = rows @ queries.T, (queries**2).sum(axis=1), (rows**2).sum(axis=1)[:, None]
    else:
        shared = np.stack([np.minimum(rows, query).sum(axis=1) for query in queries], axis=1)
        sums = shared, queries.sum(axis=1), rows.sum(axis=1)[:, None]
    return formula(metric, *(s.astype(float) if whole else s for s in sums), alpha, beta)


def formula(metric, i, q, t, alpha=0, beta=0):
    if metric == "dice":
        i, denominator = 2 * i, q + t
    elif metric == "tversky":
        denominator = i + alpha * (q - i) + beta * (t - i)
    elif metric == "containment":
        denominator = q
    elif metric in ("cosine", "pearson"):
        denominator = np.sqrt(q * t)
    else:
        denominator = q + t - i
    ratio = np.divide(i, denominator, out=np.zeros_like(i), where=denominator > 0)
    return np.clip(ratio, -1, 1).astype(float)


def bit_scores(rows, queries, metric="ruzicka", alpha=0, beta=0):
    """The same for unweighted bits, fast enough for large tables."""
    shared = (rows.astype(np.float32) @ queries.astype(np.float32).T).astype(float)
    totals = queries.sum(axis=1, dtype=float), rows.sum(axis=1, dtype=float)[:, None]
    return formula(metric, shared, *totals, alpha, beta)


def correlations(rows, queries, max_lag, absolute=False):
    """[row, query]: the best score within the lags, and its lag."""
    rows, queries = (np.atleast_2d(side).astype(np.longdouble) for side in (rows, queries))
    rows, queries = (side - side[:, :1] for side in (rows, queries))
    rows, queries = (side - side.mean(axis=1, keepdims=True) for side in (rows, queries))
    width, totals = rows.shape[1], ((queries**2).sum(axis=1), (rows**2).sum(axis=1)[:, None])
    lags = np.array(sorted(range(-max_lag, max_lag + 1), key=lambda lag: (abs(lag), lag)))
    padded = np.pad(rows, [(0, 0), (max_lag, max_lag)])
    shifted = (padded[:, max_lag + lag :][:, :width] for lag in lags)
    by_lag = np.stack([formula("cosine", part @ queries.T, *totals) for part in shifted])
    sizes = np.abs(by_lag) if absolute else by_lag
    best = (sizes >= sizes.max(axis=0) - 1e-13).argmax(axis=0)
    return np.take_along_axis(by_lag, best[None], 0)[0], lags[best]


def signed_hits(all_scores, absolute, lags=None, **selection):
    found = hits(np.abs(all_scores) if absolute else all_scores, **selection)
    pairs = found["target_id"], found["query_id"]
    found["score"] = all_scores[pairs]
    return found if lags is None else found.assign(lag=lags[pairs])


def separated(found, least, k=None):
    """Going down each query's hits, those that are far enough from the ones kept."""
    kept = []
    for _, own in found.groupby("query_id"):
        places = {}
        for index, place in own["target_id"].items():
            if all(abs(place - other) >= least for other in places.values()):
                places[index] = place
        kept += list(places)[:k]
    found = found.loc[kept].reset_index(drop=True)
    return found.assign(rank=found.groupby("query_id").cumcount() + 1)


def hits(all_scores, k=None, threshold=None):
    k = 10 if k is None and threshold is None else k
    parts = []
    for query, column in enumerate(all_scores.T):
        order = np.argsort(-column, kind="stable")
        order = order[column[order] >= (-np.inf if threshold is None else threshold)][:k]
        parts.append((np.full(len(order), query), order, column[order], np.arange(len(order)) + 1))
    columns = map(np.concatenate, zip(*parts, strict=True))
    return pd.DataFrame(dict(zip(["query_id", "target_id", "score", "rank"], columns, strict=True)))


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


def on_host(value):
    """A Dask, CuPy or cuDF object as its NumPy, SciPy or pandas counterpart."""
    value = value.compute() if hasattr(value, "compute") else value
    library = type(value).__module__.partition(".")[0]
    if library == "cudf":
        return value.to_pandas()
    return value.get() if library in ("cupy", "cupyx") else value


def matrix(table):
    return on_host(table.to_dask_array()).tolist()


def columns(table):
    """The id and the metadata, as lists with None for a null."""
    frame = on_host(table.join(np.zeros(len(table)), names="zero")).drop(columns="zero")
    return {name: [None if v is pd.NA or v != v else v for v in frame[name]] for name in frame}


def families_of_bits(rng, rows, width):
    """Variations on a few patterns, so that there are near hits, ties and duplicates."""
    patterns = rng.random((20, width)) < rng.uniform(0.02, 0.3, (20, 1))
    flips = rng.random((rows, width), np.float32) < rng.choice([0, 0.003, 0.02], (rows, 1))
    return patterns[rng.integers(20, size=rows)] ^ flips


def families_of_counts(rng, rows, width, entries=25, highest=4):
    """The same for sparse counts."""
    patterns = rng.integers(1, highest + 1, (20, width)) * (
        rng.random((20, width)) < entries / width
    )
    counts = patterns[rng.integers(20, size=rows)].astype(np.min_scalar_type(highest + 4))
    changes = rng.choice([0, 1, 8], rows)
    changed = np.repeat(np.arange(rows), changes)
    counts[changed, rng.integers(width, size=len(changed))] = rng.integers(0, 3, len(changed))
    return counts


def without_self(all_scores, k=None, threshold=None):
    """The hits of `neighbors`, from a square matrix of scores."""
    all_scores = all_scores.copy()
    np.fill_diagonal(all_scores, np.nan)
    return hits(all_scores, k, threshold)


def as_dicts(counts, ids):
    """Rows of counts as dicts by feature id, given the id of each column."""
    return [{int(ids[column]): row[column].item() for column in row.nonzero()[0]} for row in counts]


def write_fps(path, bits, ids=None, header=True):
    lines = ["#FPS1", f"#num_bits={bits.shape[1]}"] if header else []
    for row, packed in enumerate(np.packbits(bits, axis=1, bitorder="little")):
        lines.append(f"{packed.tobytes().hex()}\t{f'm{row}' if ids is None else ids[row]}")
    path.write_text("\n".join(lines) + "\n")
    return path


def assert_matches_peer(found, path):
    """The peer's file lists each query's ten best, then the further ties with the tenth."""
    expected = pd.read_csv(path, dtype={"query_id": str, "target_id": str})
    assert expected["query_id"].nunique() == 20
    for query, theirs in expected.groupby("query_id"):
        ours = found[found["query_id"] == query]
        np.testing.assert_allclose(ours["score"], theirs["score"][:10], rtol=0, atol=1e-12)
        peer_scores = theirs.set_index("target_id")["score"][ours["target_id"]]
        np.testing.assert_allclose(ours["score"], peer_scores, rtol=0, atol=1e-12)
        if "tversky" not in path.name:  # there, rounding decides between near ties
            assert list(ours["target_id"]) == list(theirs["target_id"][:10])
