"""The time of a search on one GPU, as its settings move away from the usual ones."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import cupy
import numpy as np
import pandas as pd

import baselines
import recombine
import sigsim
from harness import begin, report, timed
from molecules import WIDTH, Molecules
from recombine_counts import Parents, Rows

QUERY_COUNTS = (1, 8, 64, 1000)
CHECKED = (0, QUERY_COUNTS[-1] - 1)
DEEPEST = 5000
WHOLE_WEIGHTS = np.arange(WIDTH, 0, -1)
SELECTIONS = {
    **{f"k = {k:,}": {"k": k} for k in (10, 1, 100, DEEPEST)},
    **{f"threshold {least}": {"threshold": least} for least in (0.7, 0.4)},
}
DUPLICATES = {"1,000 distinct rows": 1000, "one distinct row": 1}


def measure(
    work: str, library: sigsim.Signatures, queries: Any, best: pd.DataFrame, **options: Any
) -> None:
    """`best`: the `DEEPEST` hits of the queries that are checked."""
    begin(work)
    depth = options.get("k", DEEPEST if "threshold" in options else 10)
    best = best[best["score"] >= options.get("threshold", 0)].groupby("query_id").head(depth)
    for count in QUERY_COUNTS:
        search = partial(library.search, queries[:count], **options)
        hits, seconds = timed(search, 9 if count < 64 else 3 if count == 64 else 1)
        report(f"{count:,} {'query' if count == 1 else 'queries'}", seconds, "s")
        found = hits[hits["query_id"].isin(CHECKED) & (hits["rank"] <= depth)]
        expected = best[best["query_id"] < count].reset_index(drop=True)
        assert len(found) == len(expected)
        baselines.check(found, expected, tolerance=1e-12 * ("weights" in options))


def bits(molecules: Molecules, rows: int) -> None:
    def table(width: int = WIDTH, distinct: int = 0) -> Callable[..., None]:
        parents = molecules.words(width)
        queries = recombine.queries(parents, QUERY_COUNTS[-1])
        blocks = recombine.block_makers(parents, rows, distinct)
        library = recombine.library(parents, rows, width=width, distinct=distinct).persist()
        search = partial(baselines.popcount_search, blocks, {n: queries[n] for n in CHECKED})
        plain = cache(partial(search, DEEPEST))

        def run(work: str, **options: Any) -> None:
            best = search(DEEPEST, options["weights"]) if "weights" in options else plain()
            measure(f"{rows:,} rows of bits, {work}", library, queries, best, **options)

        return run

    usual = table()
    for work, selection in SELECTIONS.items():
        usual(work, **selection)
    usual("whole weights", weights=WHOLE_WEIGHTS)
    usual("fractional weights", weights=np.random.default_rng(0).uniform(1, 9, WIDTH))
    for width in (166, 881, 2048, 4096):
        table(width)(f"width {width}")
    for work, distinct in DUPLICATES.items():
        table(distinct=distinct)(work)


def counts(molecules: Molecules, rows: int) -> None:
    def table(distinct: int = 0) -> Callable[..., None]:
        parents = Parents(molecules, folded=True, distinct=distinct)
        library, queries = parents.library(rows).persist(), parents.queries(QUERY_COUNTS[-1])

        @cache
        def best(change: Callable[[Rows], Rows]) -> pd.DataFrame:
            given = change(parents.children(0, QUERY_COUNTS[-1]))
            blocks = (change(parents.children(*block)) for block in parents.blocks(rows))
            return baselines.list_search(blocks, {n: given.row(n) for n in CHECKED}, DEEPEST)

        def run(work: str, change: Callable[[Rows], Rows] = _unchanged, **options: Any) -> None:
            measure(f"{rows:,} rows of counts, {work}", library, queries, best(change), **options)

        return run

    usual = table()
    for work, selection in SELECTIONS.items():
        usual(work, **selection)
    usual("whole weights", _weighted, weights=WHOLE_WEIGHTS)
    usual("`jaccard`", _present, metric="jaccard")
    for work, distinct in DUPLICATES.items():
        table(distinct)(work)


def _unchanged(rows: Rows) -> Rows:
    return rows


def _weighted(rows: Rows) -> Rows:
    return rows._replace(counts=rows.counts * cupy.asarray(WHOLE_WEIGHTS)[rows.features])


def _present(rows: Rows) -> Rows:
    return rows._replace(counts=cupy.ones_like(rows.counts))


CASES = {"bits": (bits, 20_000_000), "counts": (counts, 20_000_000)}
