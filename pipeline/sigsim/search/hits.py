"""Find hits where the partitions are, fetch metadata for the hit rows alone, and merge."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sigsim.errors import InputError, ResultTooLargeError
from sigsim.search.queries import Queries
from sigsim.table.metadata import stack
from sigsim.table.partition import Partition
from sigsim.table.sources import Needs
from sigsim.table.table import Table
from sigsim_kernels.blocks import Block
from sigsim_kernels.errors import SumOverflowError, TooManyHitsError
from sigsim_kernels.hits import Hits, Selection, ranks
from sigsim_kernels.metrics import Scoring
from sigsim_kernels.search import find_hits

STREAMED_QUERIES = 1 << 16
ROW_BITS = 32


class _Found(NamedTuple):
    hits: Hits  # `row` is the partition's number and the row in it, which sorts as position does
    targets: pa.Table  # a row for each hit


def search(
    library: Table, queries: Queries, selection: Selection, columns: Sequence[str]
) -> pa.Table:
    fetched = list(dict.fromkeys([library.id_column, *columns]))
    find = partial(_find, queries.block, queries.scoring, selection, fetched)
    try:
        found = library.source.reduce(
            "search", find, partial(_merge, selection), Needs((*columns,))
        )
    except TooManyHitsError:
        raise ResultTooLargeError(
            f"the result has more than {selection.most_hits:,} hits, too many for memory; raise "
            "the threshold, lower k, or search fewer queries at a time"
        ) from None
    result = {
        "query_id": queries.ids.take(found.hits.query),
        "target_id": found.targets[0],
        "score": found.hits.score,
        "rank": ranks(found.hits.query),
    }
    for name in columns:
        label = name
        while label in result or (label != name and label in columns):
            label = f"target_{label}"
        result[label] = found.targets[name]
    return pa.table(result)


def search_in_batches(
    library: Table, queries: Queries, selection: Selection, columns: Sequence[str]
) -> Iterator[pa.Table]:
    """The same hits in parts that fit in memory; at least one part, perhaps empty."""
    start, size, count = 0, STREAMED_QUERIES, queries.block.rows
    while True:
        stop = min(start + size, count)
        try:
            yield search(library, queries.sliced(start, stop), selection, columns)
        except ResultTooLargeError:
            if stop - start == 1:
                raise
            size = (stop - start) // 2
            continue
        if (start := stop) == count:
            return


@contextmanager
def refusing_overflow(parts: Sequence[Partition]) -> Iterator[None]:
    try:
        yield
    except SumOverflowError:
        sides = f"{parts[0].origin.source} or of the queries"
        raise InputError(
            f"the weighted values of {sides} are too large to sum in float64"
        ) from None


def _find(
    queries: Block,
    scoring: Scoring,
    selection: Selection,
    columns: list[str],
    parts: Sequence[Partition],
) -> _Found:
    with refusing_overflow(parts):
        hits = find_hits([part.block_for(scoring) for part in parts], queries, scoring, selection)
    selection.require_room(len(hits.row))
    starts = np.cumsum([0, *(part.rows for part in parts)])
    owners = np.searchsorted(starts, hits.row, side="right") - 1
    rows = hits.row - starts[owners]

    by_owner = np.argsort(owners.astype(np.min_scalar_type(len(parts))), kind="stable")
    counts = np.bincount(owners, minlength=len(parts))
    ends, grouped = np.cumsum(counts), pa.array(rows[by_owner])
    tables = [
        parts[owner]
        .metadata.select(columns)
        .take(grouped[ends[owner] - counts[owner] : ends[owner]])
        for owner in np.flatnonzero(counts).tolist() or [0]
    ]
    back = np.empty_like(by_owner)
    back[by_owner] = np.arange(len(rows))
    numbers = np.array([part.number for part in parts])
    return _Found(hits._replace(row=numbers[owners] << ROW_BITS | rows), stack(tables).take(back))


def _merge(selection: Selection, results: Sequence[_Found]) -> _Found:
    if selection.k is None:
        selection.require_room(sum(len(result.hits.row) for result in results))
    hits = Hits.concatenate([result.hits for result in results])
    kept = hits.ranking(selection.k)
    selection.require_room(len(kept))
    return _Found(hits.take(kept), stack([result.targets for result in results]).take(kept))
