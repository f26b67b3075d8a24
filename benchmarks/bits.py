"""Search over 1024-bit fingerprints on one GPU, beside nvMolKit, PyTorch and a naive kernel."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import baselines
import peers
import recombine
import sigsim
from card import gpu_gigabytes, release
from harness import begin, report, report_search, timed, timed_once, timed_with_first
from molecules import WIDTH, Molecules

K = 10
WEIGHTS = np.arange(WIDTH, 0, -1)
SINGLE_QUERIES = 9
CHECKED_QUERIES = 64
PEERS_QUERIES = 1024
CHART = "Bits on a GPU"


def one_weighted_query(molecules: Molecules, rows: int) -> None:
    begin(f"One query with weights 1024, 1023, ..., 1 over {rows:,} rows")
    parents = molecules.words()
    queries = recombine.queries(parents, SINGLE_QUERIES)
    library = recombine.library(parents, rows).persist()
    timings = [
        timed_with_first(partial(library.search, query, k=K, weights=WEIGHTS), 21)
        for query in queries
    ]
    times = [timing.seconds for timing in timings]
    report(f"sigsim: median of {len(queries)} queries", np.median(times), "s", at_most=5e-3)
    report("sigsim: the slowest", max(times), "s", at_most=7e-3)
    report("sigsim: first call", timings[0].first_seconds, "s")
    report("GPU memory, with the CUDA context", gpu_gigabytes(), "GB", at_most=16)
    del library
    release()

    with sigsim.connect(workers=1, dashboard_address="127.0.0.1:0") as client:
        library = recombine.library(parents, rows).persist()
        hits, seconds = timed(partial(library.search, queries[0], k=K, weights=WEIGHTS), 51)
        report(f"sigsim, through a {type(client.cluster).__name__}", seconds, "s", at_most=25e-3)
    assert hits.equals(timings[0].result)

    blocks = recombine.block_makers(parents, rows)
    for number in (0, np.argmin(times), np.argmax(times)):
        expected, seconds = baselines.naive_search(blocks, queries[number], WEIGHTS, K)
        baselines.check(timings[number].result, expected)
    report("The naive kernel, without a top k", seconds, "s")


def loaded(words: np.ndarray) -> sigsim.Signatures:
    return sigsim.from_array(words, kind="packed", device="gpu").persist()


def check_peer(scores: np.ndarray, hits: pd.DataFrame) -> None:
    np.testing.assert_allclose(scores.ravel(), hits["score"][: scores.size], rtol=1e-6)


def one_query(molecules: Molecules, rows: int) -> None:
    parents = molecules.words()
    words, query = recombine.on_host(parents, rows), recombine.queries(parents, 1)
    expected = baselines.popcount_search(recombine.block_makers(parents, rows), {0: query[0]}, K)
    for count in (rows, rows // 100):
        begin(f"One query over {count:,} rows")
        hits, seconds = timed(partial(loaded(words[:count]).search, query, k=K), 51)
        report("sigsim", seconds, "s")
        if count == rows:
            baselines.check(hits, expected)
        release()
        scores, seconds = timed(partial(peers.nvmolkit(words[:count]), query), 11)
        report("nvMolKit", seconds, "s")
        check_peer(scores, hits)


def many_queries(molecules: Molecules, rows: int) -> None:
    parents = molecules.words()
    words, queries = recombine.on_host(parents, rows), recombine.queries(parents, 16_384)
    begin(f"{len(queries):,} queries over {rows:,} rows")
    library, loading = timed_once(partial(loaded, words))
    timing = timed_with_first(partial(library.search, queries, k=K), 9)
    report_search("sigsim", timing, len(queries) * rows, loading, at_least=2.5e12)
    sample = np.random.default_rng(0).choice(len(queries), CHECKED_QUERIES, replace=False)
    blocks = recombine.block_makers(parents, rows)
    expected = baselines.popcount_search(blocks, {n: queries[n] for n in sample}, K)
    baselines.check(timing.result, expected)

    begin(f"{PEERS_QUERIES:,} queries over the same rows")
    queries, pairs = queries[:PEERS_QUERIES], PEERS_QUERIES * rows
    ours = timed_with_first(partial(library.search, queries, k=K), 9)
    report("sigsim", pairs / ours.seconds, "pairs/s", chart=CHART)
    report("sigsim: a call", ours.seconds, "s")

    def compare(name: str, load: Callable[[np.ndarray], peers.Search]) -> None:
        release()
        search, loading = timed_once(partial(load, words))
        theirs = timed_with_first(partial(search, queries), 1)
        report_search(name, theirs, pairs, loading, chart=CHART)
        check_peer(theirs.result, ours.result)

    compare("nvMolKit", peers.nvmolkit)
    compare("PyTorch, float16 product", peers.torch_product)


def streaming(molecules: Molecules, rows: int) -> None:
    begin(f"One query over {rows:,} rows ({rows * WIDTH / 8e9:.0f} GB) that are not resident")
    parents = molecules.words()
    query = recombine.queries(parents, 1)
    hits, seconds = timed_once(partial(recombine.library(parents, rows).search, query, k=K))
    report("Making, encoding and searching them", seconds, "s")
    report("GPU memory, with the CUDA context", gpu_gigabytes(), "GB", at_most=4)
    blocks = recombine.block_makers(parents, rows)
    baselines.check(hits, baselines.popcount_search(blocks, {0: query[0]}, K))


CASES = {
    "weighted": (one_weighted_query, 100_000_000),
    "streaming": (streaming, 800_000_000),  # before the peers take memory
    "many": (many_queries, 20_000_000),
    "one": (one_query, 100_000_000),
}
