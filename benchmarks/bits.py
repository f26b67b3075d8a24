"""Top-10 search over 1024-bit fingerprints on one GPU, through the public interface.

Each figure is the median of whole `search` calls, and each answer is checked.
"""

import sys
import time
from functools import partial

import numpy as np

import baselines
import recombine
import sigsim
from card import gpu_gigabytes, release, run_cases
from harness import report, timed

K = 10
WEIGHTS = np.arange(recombine.WIDTH, 0, -1)
CHECKED_QUERIES = 64


def one_query(parents: np.ndarray, rows: int) -> None:
    print(f"One query with weights 1024, ..., 1 over {rows:,} rows")
    query = recombine.queries(parents, 1)
    library = recombine.library(parents, rows).persist()
    hits, seconds = timed(partial(library.search, query, k=K, weights=WEIGHTS), 101)
    report("in process", 1000 * seconds, "ms", at_most=7)
    report("GPU memory, with the CUDA context", gpu_gigabytes(), "GB", at_most=16)
    plain_hits, seconds = timed(partial(library.search, query, k=K), 101)
    report("in process, without weights", 1000 * seconds, "ms")
    del library
    release()

    with sigsim.connect(workers=1, dashboard_address="127.0.0.1:0") as client:
        library = recombine.library(parents, rows).persist()
        cluster_hits, seconds = timed(partial(library.search, query, k=K, weights=WEIGHTS), 51)
        report(f"through a {type(client.cluster).__name__}", 1000 * seconds, "ms", at_most=25)

    blocks = recombine.block_makers(parents, rows)
    expected, seconds = baselines.naive_search(blocks, query, WEIGHTS, K)
    report("the naive kernel, without a top k", 1000 * seconds, "ms")
    baselines.check(hits, expected)
    baselines.check(cluster_hits, expected)
    baselines.check(plain_hits, baselines.popcount_search(blocks, {0: query[0]}, K))


def many_queries(parents: np.ndarray, rows: int) -> None:
    queries = recombine.queries(parents, 16_384)
    print(f"{len(queries):,} queries over {rows:,} rows")
    library = recombine.library(parents, rows).persist()
    hits, seconds = timed(partial(library.search, queries, k=K), 9)
    report("in process", 1000 * seconds, "ms")
    report("in process", len(queries) * rows / seconds, "pairs/s", at_least=1e12)
    sample = np.random.default_rng(0).choice(len(queries), CHECKED_QUERIES, replace=False)
    blocks = recombine.block_makers(parents, rows)
    baselines.check(hits, baselines.popcount_search(blocks, {n: queries[n] for n in sample}, K))


def streaming(parents: np.ndarray, rows: int) -> None:
    print(f"One query over {rows:,} rows ({rows * recombine.WIDTH / 8e9:.0f} GB), not resident")
    query = recombine.queries(parents, 1)
    start = time.perf_counter()
    hits = recombine.library(parents, rows).search(query, k=K)
    report("making, encoding and searching the rows, once", time.perf_counter() - start, "s")
    report("GPU memory, with the CUDA context", gpu_gigabytes(), "GB", at_most=4)
    blocks = recombine.block_makers(parents, rows)
    baselines.check(hits, baselines.popcount_search(blocks, {0: query[0]}, K))


CASES = {
    "one": (one_query, 100_000_000),
    "many": (many_queries, 20_000_000),
    "streaming": (streaming, 800_000_000),
}

if __name__ == "__main__":
    wanted = "real 1024-bit fingerprints, such as an FPS file"
    sys.exit(run_cases(CASES, __doc__, wanted, recombine.read_parents))
