"""Ruzicka search over counts, dense values and sketches on one GPU, through the public interface.

Each answer is checked. cuVS, if it is installed, is timed beside it.
"""

import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import cupy
import numpy as np
import pandas as pd
import pyarrow as pa
from cupyx.scipy.sparse import csr_matrix

import baselines
import sigsim
from card import gpu_gigabytes, host_and_gpu_gigabytes, release, run_cases
from harness import memory_peaks, report, timed
from recombine_counts import WIDTH, Parents, Rows, read_parents

K = 10
NEIGHBORS = 15
CHECKED_QUERIES = 16
DENSE_QUERIES = 4096
CUVS_ROWS = 2_000_000  # as float32, 20 million would not fit


def check_counts(hits: pd.DataFrame, parents: Parents, rows: int, queries: Rows) -> None:
    count = len(queries.starts) - 1
    sample = np.random.default_rng(0).choice(count, min(count, CHECKED_QUERIES), replace=False)
    blocks = (parents.children(*block) for block in parents.blocks(rows))
    baselines.check(hits, baselines.list_search(blocks, {n: queries.row(n) for n in sample}, K))


def cuvs_rate(rows: cupy.ndarray, queries: np.ndarray) -> float:
    """By L1 distance, the nearest that it has to Ruzicka. 0 without cuVS."""
    try:
        from cuvs.neighbors import brute_force
    except ImportError:
        print("  cuVS is not installed")
        return 0
    rows, queries = rows[:CUVS_ROWS].astype(np.float32, copy=False), cupy.asarray(queries, "f4")
    release()  # cuVS does not allocate from CuPy's pool
    index = brute_force.build(rows, metric="l1")
    distances, seconds = timed(lambda: brute_force.search(index, queries, K)[0].copy_to_host(), 3)
    nearest = cupy.sort(abs(rows - queries[0]).sum(axis=1))[:K].get()
    np.testing.assert_allclose(distances[0], nearest, rtol=1e-4)
    rate = len(rows) * len(queries) / seconds
    report(f"cuVS, L1: {len(queries):,} queries over {len(rows):,} rows", rate, "pairs/s")
    return rate


def many_queries(folded: bool, table: pa.Table, rows: int) -> None:
    parents, count = Parents(table, folded=folded), 16_384
    print(f"{count:,} queries over {rows:,} rows of {'' if folded else 'un'}folded counts")
    library, queries = parents.library(rows).persist(), parents.queries(count)
    hits, seconds = timed(partial(library.search, queries, k=K), 5)
    report("sigsim", 1000 * seconds, "ms")
    report("sigsim", count * rows / seconds, "pairs/s", at_least=5e11 if folded else 3e11)
    check_counts(hits, parents, rows, parents.children(0, count))
    if folded:
        dense = parents.library(min(rows, CUVS_ROWS)).to_dask_array().compute(scheduler="sync")
        cuvs_rate(dense, queries[:DENSE_QUERIES].toarray())


def one_query(table: pa.Table, rows: int) -> None:
    print(f"One query over {rows:,} rows of folded counts")
    parents, start = Parents(table, folded=True), time.perf_counter()
    library = parents.library(rows).persist()
    report("making and encoding the rows, once", time.perf_counter() - start, "s")
    queries = parents.queries(CHECKED_QUERIES).toarray()
    found, seconds = zip(
        *(timed(partial(library.search, query, k=K), 11) for query in queries), strict=True
    )
    report(f"the median of {len(queries)} queries", 1000 * np.median(seconds), "ms", at_most=15)
    report("the slowest of them", 1000 * max(seconds), "ms", at_most=15)
    report("GPU memory, with the CUDA context", gpu_gigabytes(), "GB")
    hits = pd.concat(each.assign(query_id=number) for number, each in enumerate(found))
    check_counts(hits, parents, rows, parents.children(0, len(queries)))


def dense(dtype: type, _: pa.Table, rows: int) -> None:
    print(f"{DENSE_QUERIES:,} queries over {rows:,} rows of dense random {dtype.__name__}")
    values = cupy.random.default_rng(0).random((rows + DENSE_QUERIES, WIDTH), np.float32)
    if dtype != np.float32:
        values *= np.iinfo(dtype).max + 1
        values = values.astype(dtype)
    values, queries = values[:rows], values[rows:].get()
    library = sigsim.from_array(values).persist()
    hits, seconds = timed(partial(library.search, queries, k=K), 3)
    peer = cuvs_rate(values, queries)
    target = {np.uint8: 4e10, np.float32: peer}.get(dtype, 0)
    report("sigsim", len(queries) * rows / seconds, "pairs/s", at_least=target)
    _, seconds = timed(partial(library.search, queries[0], k=K), 11)
    report("sigsim, one query", 1000 * seconds, "ms")
    expected = baselines.array_search(values, queries[:CHECKED_QUERIES], K)
    baselines.check(hits, expected, tolerance=1e-12 * (dtype == np.float32))


def sketches(_: pa.Table, rows: int) -> None:
    entries, family, count = 5000, 50, 1024
    print(f"{count:,} queries over {rows:,} sketches of {entries:,} features with abundances")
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
    baselines.check(hits, baselines.list_search([table], {n: table.row(n) for n in (0, 700)}, K))


def neighbors(table: pa.Table, rows: int) -> None:
    peaks = []
    for size in (rows // 10, rows):
        print(f"neighbors(k={NEIGHBORS}) of {size:,} rows of folded counts")
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:  # so that its peaks are its own
            seconds, host, gpu = fresh.submit(_measure_neighbors, table, size).result()
        report("to a pandas frame", seconds, "s", at_most=60)
        report("peak host memory beyond that before the call", host, "GB")
        report("peak GPU memory beyond that before the call", gpu, "GB")
        peaks.append(host + gpu)
    report("memory for ten times the rows", peaks[1] / peaks[0], "times", at_most=12)


def _measure_neighbors(table: pa.Table, rows: int) -> tuple[float, float, float]:
    parents = Parents(table, folded=True)
    parents.library(10_000).persist().neighbors(k=NEIGHBORS)  # compiles
    library = parents.library(rows).persist()
    release()
    with memory_peaks(host_and_gpu_gigabytes) as rises:
        start = time.perf_counter()
        hits = library.neighbors(k=NEIGHBORS)
        seconds = time.perf_counter() - start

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
    "bytes": (partial(dense, np.uint8), 2_000_000),
    "uint16": (partial(dense, np.uint16), 2_000_000),
    "float32": (partial(dense, np.float32), 2_000_000),
    "sketches": (sketches, 50_000),
    "neighbors": (neighbors, 5_000_000),
}

if __name__ == "__main__":
    sys.exit(run_cases(CASES, __doc__, "the output of fingerprint.py", read_parents))
