"""Find hits where the partitions are, fetch metadata for the hit rows alone, and merge."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from sigsim.errors import InputError, ResultTooLargeError
from sigsim.search.queries import Queries
from sigsim.table.group import Group
from sigsim.table.metadata import stack, take
from sigsim.table.partition import Partition
from sigsim.table.sources import Needs
from sigsim.table.table import Table
from sigsim_kernels.blocks import Block
from sigsim_kernels.errors import SumOverflowError, TooManyHitsError
from sigsim_kernels.hits import Hits, Selection, ranks
from sigsim_kernels.metrics import Scoring
from sigsim_kernels.search import find_hits

STREAMED_QUERIES = 1 << 16
REMEDY = "raise the threshold, lower k, or search fewer queries at a time"


class _Found(NamedTuple):
    hits: Hits  # with `Group.places` for rows
    targets: dict[str, pa.Array]  # a value for each hit


def search(
    library: Table, queries: Queries, selection: Selection, columns: Sequence[str]
) -> dict[str, Any]:
    """The result's columns, as NumPy and Arrow arrays."""
    fetched = list(dict.fromkeys([library.id_column, *columns]))
    find = partial(_find, queries.block, queries.scoring, selection, fetched)
    try:
        found = library.source.reduce(
            "search", find, partial(_merge, selection), Needs((*columns,))
        )
    except TooManyHitsError:
        message = f"the result has more than {selection.most_hits:,} hits, too many for memory"
        raise ResultTooLargeError(f"{message}; {REMEDY}") from None
    except MemoryError as error:
        message = f"the search ran out of memory ({error})"
        raise ResultTooLargeError(f"{message}; use smaller partitions, {REMEDY}") from None
    result = {
        "query_id": take(queries.ids, found.hits.query),
        "target_id": found.targets[library.id_column],
        "score": found.hits.score,
        "rank": ranks(found.hits.query),
    }
    for name in columns:
        label = name
        while label in result or (label != name and label in columns):
            label = f"target_{label}"
        result[label] = found.targets[name]
    return result


def search_in_batches(
    library: Table, queries: Queries, selection: Selection, columns: Sequence[str]
) -> Iterator[pa.Table]:
    """The same hits in parts that fit in memory; at least one part, perhaps empty."""
    start, size, count = 0, STREAMED_QUERIES, queries.block.rows
    while True:
        stop = min(start + size, count)
        try:
            yield pa.table(search(library, queries.sliced(start, stop), selection, columns))
        except ResultTooLargeError:
            if stop - start <= 1:
                raise
            size = (stop - start) // 2
            continue
        if (start := stop) == count:
            return


@contextmanager
def refusing_overflow(part: Partition) -> Iterator[None]:
    try:
        yield
    except SumOverflowError:
        sides = f"{part.origin.source} or of the queries"
        raise InputError(
            f"the weighted values of {sides} are too large to sum in float64"
        ) from None


def _find(
    queries: Block, scoring: Scoring, selection: Selection, columns: list[str], group: Group
) -> _Found:
    with refusing_overflow(group.parts[0]):
        hits = find_hits(group.blocks_for(scoring), queries, scoring, selection)
    selection.require_room(len(hits.row))
    targets = {name: group.fetch(name, hits.row) for name in columns}
    return _Found(hits._replace(row=group.places(hits.row)), targets)


def _merge(selection: Selection, results: Sequence[_Found]) -> _Found:
    if selection.k is None:
        selection.require_room(sum(len(result.hits.row) for result in results))
    hits = Hits.concatenate([result.hits for result in results])
    kept = hits.ranking(selection.k)
    selection.require_room(len(kept))
    targets = stack([pa.table(result.targets) for result in results]).take(kept)
    columns = {name: targets[name].combine_chunks() for name in targets.column_names}
    return _Found(hits.take(kept), columns)
