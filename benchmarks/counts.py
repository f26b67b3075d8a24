"""Ruzicka over counts, dense values and sketches on one GPU, beside cuVS and PyTorch."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import cupy
import numpy as np
import pandas as pd
from cupyx.scipy.sparse import csr_matrix

import baselines
import peers
import sigsim
from card import gpu_gigabytes, host_and_gpu_gigabytes, release
from harness import (
    Timing,
    begin,
    memory_peaks,
    report,
    report_search,
    timed,
    timed_once,
    timed_with_first,
)
from molecules import WIDTH, Molecules
from recombine_counts import Parents, Rows

K = 10
NEIGHBORS = 15
CHECKED_QUERIES = 8
DENSE_QUERIES = 4096
TORCH_QUERIES = 64
CHART = "Counts on a GPU"


def check_counts(hits: pd.DataFrame, parents: Parents, rows: int, queries: Rows) -> None:
    count = len(queries.starts) - 1
    sample = np.random.default_rng(0).choice(count, min(count, CHECKED_QUERIES), replace=False)
    blocks = (parents.children(*block) for block in parents.blocks(rows))
    baselines.check(hits, baselines.list_search(blocks, {n: queries.row(n) for n in sample}, K))


def cuvs_timing(rows: np.ndarray | cupy.ndarray, queries: np.ndarray) -> tuple[Timing, float]:
    """And the time to load the rows."""
    release()  # cuVS does not allocate from CuPy's pool
    search, loading = timed_once(partial(peers.cuvs_distances, rows))
    timing = timed_with_first(partial(search, queries), 1)
    apart = abs(cupy.asarray(rows).astype(np.float32) - cupy.asarray(queries[0])).sum(axis=1)
    np.testing.assert_allclose(timing.result[0], cupy.sort(apart)[:K].get(), rtol=1e-4)
    return timing, loading


def many_queries(folded: bool, molecules: Molecules, rows: int) -> None:
    parents, count = Parents(molecules, folded=folded), 16_384
    begin(f"{count:,} queries over {rows:,} rows of {'' if folded else 'un'}folded counts")
    library, queries = parents.library(rows).persist(), parents.queries(count)
    timing = timed_with_first(partial(library.search, queries, k=K), 5)
    report_search("sigsim", timing, count * rows, at_least=1.5e12 if folded else 3e11)
    check_counts(timing.result, parents, rows, parents.children(0, count))


def beside_peers(molecules: Molecules, rows: int) -> None:
    """On fewer rows, since the peers hold them as float32."""
    begin(f"{DENSE_QUERIES:,} queries over {rows:,} rows of folded counts")
    parents = Parents(molecules, folded=True)
    cells = parents.library(rows).to_dask_array().compute(scheduler="sync").astype(np.uint8).get()
    queries, pairs = parents.queries(DENSE_QUERIES).toarray().astype(np.uint8), DENSE_QUERIES * rows
    sigsim.from_array(cells[:1000], device="gpu").persist()  # compiles
    library, loading = timed_once(sigsim.from_array(cells, device="gpu").persist)
    ours = timed_with_first(partial(library.search, queries, k=K), 5)
    report_search("sigsim", ours, pairs, loading, chart=CHART)
    check_counts(ours.result, parents, rows, parents.children(0, DENSE_QUERIES))
    theirs, loading = cuvs_timing(cells, queries)
    report_search("cuVS, by L1 distance", theirs, pairs, loading, chart=CHART)
    search, loading = timed_once(partial(peers.torch_distances, cells))
    theirs = timed_with_first(partial(search, queries[:TORCH_QUERIES]), 1)
    name = f"PyTorch, cdist of {TORCH_QUERIES} queries"
    report_search(name, theirs, TORCH_QUERIES * rows, loading, chart=CHART)
    np.testing.assert_allclose(theirs.result.flat, ours.result["score"][: theirs.result.size], 1e-6)


def one_query(molecules: Molecules, rows: int) -> None:
    begin(f"One query over {rows:,} rows of folded counts")
    parents = Parents(molecules, folded=True)
    library, making = timed_once(parents.library(rows).persist)
    queries = parents.queries(CHECKED_QUERIES).toarray()
    found, seconds = zip(
        *(timed(partial(library.search, query, k=K), 11) for query in queries), strict=True
    )
    report(f"sigsim: median of {len(queries)} queries", np.median(seconds), "s")
    report("sigsim: the slowest", max(seconds), "s", at_most=15e-3)
    report("Making and encoding the rows", making, "s")
    report("GPU memory, with the CUDA context", gpu_gigabytes(), "GB")
    hits = pd.concat(each.assign(query_id=number) for number, each in enumerate(found))
    check_counts(hits, parents, rows, parents.children(0, len(queries)))


def dense(dtype: type, _: Molecules, rows: int) -> None:
    begin(f"{DENSE_QUERIES:,} queries over {rows:,} rows of dense random {dtype.__name__}")
    values = cupy.random.default_rng(0).random((rows + DENSE_QUERIES, WIDTH), np.float32)
    if dtype != np.float32:
        values *= np.iinfo(dtype).max + 1
        values = values.astype(dtype)
    values, queries = values[:rows], values[rows:].get()
    library = sigsim.from_array(values).persist()
    hits, seconds = timed(partial(library.search, queries, k=K), 3)
    pairs = len(queries) * rows
    peer = pairs / cuvs_timing(values, queries)[0].seconds
    target = {np.uint8: 4e10, np.float32: peer}.get(dtype, 0)
    report("sigsim", pairs / seconds, "pairs/s", at_least=target)
    report("sigsim: one query", timed(partial(library.search, queries[0], k=K), 11)[1], "s")
    report("cuVS, by L1 distance", peer, "pairs/s")
    expected = baselines.array_search(values, queries[:CHECKED_QUERIES], K)
    baselines.check(hits, expected, tolerance=1e-12 * (dtype == np.float32))


def sketches(_: Molecules, rows: int) -> None:
    entries, family, count = 5000, 50, min(rows, 1024)
    begin(f"{count:,} queries over {rows:,} sketches of {entries:,} features with abundances")
    # A row shares about half of its features with each member of its family, and few with others.
    random, spacing = cupy.random.default_rng(0), (2**31 - 1) // entries
    features = random.integers(spacing, size=(rows, entries), dtype=np.int32)
    inherited = random.random((rows, entries), np.float32) < 0.7
    features = cupy.where(inherited, features[cupy.arange(rows) // family], features)
    features += cupy.arange(entries, dtype=np.int32) * spacing
    counts = random.integers(1, 50, rows * entries, np.int32).astype(np.float32)
    table = Rows(features.ravel(), counts, cupy.arange(rows + 1, dtype=np.int32) * entries)
    matrix = csr_matrix((counts, table.features, table.starts), (rows, entries * spacing))
    library, queries = sigsim.from_array(matrix).persist(), matrix[:count].get()
    hits, seconds = timed(partial(library.search, queries, k=K), 3)
    report("sigsim", count * rows / seconds, "pairs/s")
    baselines.check(
        hits, baselines.list_search([table], {n: table.row(n) for n in (0, count - 1)}, K)
    )


def neighbors(molecules: Molecules, rows: int) -> None:
    peaks = []
    for size in (rows // 10, rows):
        begin(f"`neighbors(k={NEIGHBORS})` of {size:,} rows of folded counts")
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:  # so that its peaks are its own
            seconds, host, gpu = fresh.submit(_measure_neighbors, molecules, size).result()
        report("sigsim", seconds, "s", at_most=60)
        report("Added memory: on the host", host, "GB")
        report("Added memory: on the GPU", gpu, "GB")
        peaks.append(host + gpu)
    report(
        "Added memory: over that for a tenth of the rows", peaks[1] / peaks[0], "times", at_most=12
    )


def _measure_neighbors(molecules: Molecules, rows: int) -> tuple[float, float, float]:
    parents = Parents(molecules, folded=True)
    parents.library(10_000).persist().neighbors(k=NEIGHBORS)  # compiles
    library = parents.library(rows).persist()
    release()
    with memory_peaks(host_and_gpu_gigabytes) as rises:
        hits, seconds = timed_once(partial(library.neighbors, k=NEIGHBORS))

    assert len(hits) == NEIGHBORS * rows
    blocks = parents.blocks(rows)
    last, first_row = parents.children(*blocks[-1]), rows - blocks[-1][1]
    sample = np.random.default_rng(0).choice(blocks[-1][1], CHECKED_QUERIES, replace=False)
    queries = {first_row + n: last.row(n) for n in sample}
    expected = baselines.list_search((parents.children(*b) for b in blocks), queries, NEIGHBORS + 1)
    others = expected[expected["query_id"] != expected["target_id"]]
    baselines.check(hits, others.groupby("query_id").head(NEIGHBORS).reset_index(drop=True))
    return seconds, *rises


CASES = {
    "folded": (partial(many_queries, True), 20_000_000),
    "unfolded": (partial(many_queries, False), 20_000_000),
    "one": (one_query, 100_000_000),
    "peers": (beside_peers, 2_000_000),
    "bytes": (partial(dense, np.uint8), 2_000_000),
    "uint16": (partial(dense, np.uint16), 2_000_000),
    "float32": (partial(dense, np.float32), 2_000_000),
    "sketches": (sketches, 50_000),
    "neighbors": (neighbors, 5_000_000),
}
