"""Top-10 search over 1024-bit fingerprints on one GPU, through the public interface.

Each figure is the median of whole `search` calls, and each answer is checked. The exit status
is 1 if a target is missed; the targets are for an H100.
"""

import argparse
import gc
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import cupy
import numpy as np
import pandas as pd
from cupyx.scipy.sparse import csr_matrix

import baselines
import recombine
import sigsim

K = 10
WEIGHTS = np.arange(recombine.WIDTH, 0, -1)
CHECKED_QUERIES = 64
missed: list[str] = []


def report(what: str, value: float, unit: str, *, at_most: float = 0, at_least: float = 0) -> None:
    target = f"at most {at_most:g}" if at_most else f"at least {at_least:g}" if at_least else ""
    if (at_most and value > at_most) or value < at_least:
        missed.append(what)
        target += ": MISSED"
    print(f"  {what:<52}{value:>10.3g} {unit:<9}{target}", flush=True)


def timed(search: Callable[[], pd.DataFrame], repeats: int) -> tuple[pd.DataFrame, float]:
    hits, seconds = search(), []  # the first call compiles
    for _ in range(repeats):
        start = time.perf_counter()
        again = search()
        seconds.append(time.perf_counter() - start)
        assert again.equals(hits)
    return hits, statistics.median(seconds)


def gpu_gigabytes() -> float:
    """All that is in use on the card. CuPy's pool gives nothing back, so this is near the peak."""
    free, total = cupy.cuda.Device().mem_info
    return (total - free) / 1e9


def release() -> None:
    gc.collect()
    cupy.get_default_memory_pool().free_all_blocks()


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


def general_path(parents: np.ndarray, rows: int) -> None:
    print(f"The general path: 64 queries over {rows:,} rows with counts in place of the bits")
    bits = baselines.unpacked(recombine.children(parents, 1, rows + 64))
    counts = bits * cupy.random.default_rng(0).integers(1, 4, bits.shape, np.uint16)
    counts, queries = counts[:rows], counts[rows:].get()
    expected = baselines.array_search(counts, queries[:8], K)
    for name, matrix in {"dense": counts, "CSR": csr_matrix(counts.astype(np.float32))}.items():
        library = sigsim.from_array(matrix).persist()
        hits, seconds = timed(partial(library.search, queries, k=K), 5)
        report(name, len(queries) * rows / seconds, "pairs/s")
        baselines.check(hits, expected)


CASES = {
    "one": (one_query, 100_000_000),
    "many": (many_queries, 20_000_000),
    "general": (general_path, 1_000_000),
    "streaming": (streaming, 800_000_000),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fingerprints", help="real 1024-bit fingerprints, such as an FPS file")
    parser.add_argument("--case", choices=CASES, action="append", help="by default, all")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the numbers of rows")
    arguments = parser.parse_args()
    parents = recombine.read_parents(arguments.fingerprints)
    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"{card}; rows grown from {len(parents):,} fingerprints")
    for name in arguments.case or CASES:
        run, rows = CASES[name]
        release()
        run(parents, int(rows * arguments.scale))
    print(f"All answers are right; {len(missed)} targets missed.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
