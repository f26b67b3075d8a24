"""A whole search, as batches of queries against groups of partitions, and the ways to take it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.delayed import Delayed

from sigsim.errors import ResultTooLargeError
from sigsim.inputs.options import row_ranges
from sigsim.runtime.engine import thread_count, worker_count
from sigsim.runtime.progress import busy, progress
from sigsim.runtime.tasks import task
from sigsim.search.alignment import accepted_rows, prepare_queries
from sigsim.search.checkpoints import Checkpoints
from sigsim.search.hits import STREAMED_REMEDY, Columns, Found, Request
from sigsim.search.options import ScoringOptions
from sigsim.search.pacing import Pace, swept
from sigsim.search.queries import SMALLEST_BATCH_ROWS, Batch, Queries, TableQueries
from sigsim.search.separation import Separation
from sigsim.table.metadata import column_names, stack, to_pandas
from sigsim.table.sources import Needs
from sigsim.table.table import Table
from sigsim_kernels.hits import Hits, Selection

if TYPE_CHECKING:
    import dask.dataframe as dd

BATCH_HITS = 1 << 22
BATCHES_A_WORKER = 2  # at once, so that one is scored while another is merged
FEW_QUERIES = 64
MANY_QUERIES = 256
ROWS_READ_A_QUERY = 64  # in about the time that it takes to start a query afresh in a partition
PILOT_QUERIES = 256
PILOT_MARGIN = 8  # a batch may have this many times the hits that its sample foretold

ITSELF = object()  # as the queries: the library's own rows


def plan_search(
    library: Table,
    queries: Any,
    selection: Selection,
    options: ScoringOptions,
    columns: str | Iterable[str] | None = None,
    query_columns: str | Iterable[str] | None = None,
    *,
    rows: bool = False,
    min_separation: int | None = None,
) -> Search:
    wanted, itself = library.checked_columns(columns), queries is ITSELF
    separation = Separation.within(library, min_separation, selection.k)
    selection = separation.widened(selection, itself) if separation else selection
    if not rows:  # row numbers are those of `score`, which leaves nothing out
        library, queries = accepted_rows(library, options), accepted_rows(queries, options)
    query_wanted = tuple(dict.fromkeys(column_names(query_columns)))
    prepared = prepare_queries(library, library if itself else queries, options, query_wanted)
    starts = library.row_starts() if rows or itself else None
    request = Request(
        prepared.scoring,
        selection,
        library.id_column,
        wanted,
        query_wanted,
        rows,
        itself,
        starts,
        prepared.scales,
        separation,
    )
    return Search(library, prepared, request)


@dataclass(frozen=True)
class Search:
    library: Table
    queries: Queries
    request: Request
    checkpoints: Checkpoints | None = None

    def frame(self) -> pd.DataFrame:
        selection, size = self.request.selection, self._batch_rows()
        if size >= self.queries.count:
            return to_pandas(self._at_once())
        tables, hits = [], 0
        with self.request.refusing_too_many():
            if selection.threshold == -math.inf:  # the size is known, so do not work in vain
                each, separation = self._most_hits_a_query(), self.request.separation
                each = min(each, separation.k or each) if separation else each
                selection.require_room(self.queries.count * each)
            for table in self._held()._in_batches(size, splitting=False):
                selection.require_room(hits := hits + table.num_rows)
                tables.append(table)
        return to_pandas(stack(tables))

    def tables(self) -> Iterator[pa.Table]:
        """The hits in parts that fit in memory; at least one part, perhaps empty."""
        size = self._batch_rows()
        if size >= self.queries.count:
            try:
                return iter([pa.table(self._at_once())])
            except ResultTooLargeError:
                size = max(1, self.queries.count // 2)
        return self._streamed()._held()._in_batches(size, splitting=True)

    def resumable_tables(self, checkpoints: Checkpoints) -> Iterator[pa.Table]:
        """`tables`, going on from the pieces that an earlier run has finished."""
        size, count = self._batch_rows(), self.queries.count
        if not count:
            return self.tables()
        pace, search = Pace(self.library, size), self._streamed()
        search = search._held() if min(size, pace.queries) < count else search._held_if_splintered()
        search = replace(search, checkpoints=checkpoints)
        return search._in_batches(size, splitting=True, pace=pace)

    def bare_hits(self) -> Iterator[Hits]:
        """In parts, by row number. For a search that was planned with `rows`."""
        for table in replace(self, request=replace(self.request, bare=True)).tables():
            yield Hits(*(column.to_numpy() for column in table.columns))

    def lazy_frame(self) -> dd.DataFrame:
        from sigsim.table.frames import cudf_frame, lazy_frame, pandas_frame

        size, count = self._batch_rows(), self.queries.count
        search = self._streamed() if size >= count else self._streamed()._held()
        bounds = row_ranges(count, size)
        if min(size, count) * self._most_hits_a_query() > self.request.selection.most_hits:
            bounds = search._bounds_by_sample(size)
            search = search._held() if size >= count and len(bounds) > 1 else search
        build = cudf_frame if self.library.device.cudf else pandas_frame
        parts = [search._task(range(*each), build) for each in bounds]
        return lazy_frame(parts, build(self._no_hits()))

    @property
    def _batch_hits(self) -> int:
        return min(BATCH_HITS, self.request.selection.most_hits)

    def _batch_rows(self) -> int:
        size, count, selection = self.queries.batch_rows, self.queries.count, self.request.selection
        if count > SMALLEST_BATCH_ROWS:  # where partitions are too few to occupy every worker
            shares = -(-worker_count() // self.library.source.count)
            size = min(size, max(SMALLEST_BATCH_ROWS, -(-count // shares)))
        if selection.threshold == -math.inf and count * (selection.k or 0) > self._batch_hits:
            size = min(size, max(1, self._batch_hits // max(1, self._most_hits_a_query())))
        return size

    def _most_hits_a_query(self) -> int:
        k, source = self.request.selection.k, self.library.source
        if k is not None and k * self.queries.count <= self._batch_hits:
            return k  # no need to count the rows
        rows = sum(source.lengths()) - self.request.without_self
        return rows if k is None else min(k, rows)

    def _bounds_by_sample(self, size: int) -> list[tuple[int, int]]:
        """Batches of about `size` queries at most, and shorter where a sample has many hits."""
        count, most = self.queries.count, self.request.selection.most_hits
        # A run of duplicates that falls between two samples has at most step**2 hits.
        step = min(-(-count // PILOT_QUERIES), math.isqrt(most // PILOT_MARGIN))
        sample, hits = self._sampled_hits(range(0, count, max(step, -(-count // size))))
        hits = np.maximum(np.maximum(hits, np.append(hits[1:], 0)), hits.mean())
        room, edges = max(1, min(BATCH_HITS, most // PILOT_MARGIN)), np.append(sample, count)
        filled = np.append(0, np.cumsum(np.diff(edges) * np.maximum(hits / room, 1 / size)))
        starts = np.interp(np.arange(math.ceil(filled[-1] - 1e-9)), filled, edges).round()
        return list(pairwise(np.unique([0, *starts.astype(np.int64), count]).tolist()))

    def _sampled_hits(self, sample: range) -> tuple[range, np.ndarray]:
        """The sample, thinned if its hits are too many, and the number of hits of each query."""
        while True:
            try:
                return sample, np.bincount(self._found(sample)[1].hits.query, minlength=len(sample))
            except ResultTooLargeError:
                if len(sample) == 1:
                    raise
                sample = sample[::PILOT_MARGIN]

    def _streamed(self) -> Search:
        return replace(self, request=replace(self.request, remedy=STREAMED_REMEDY))

    def _held(self) -> Search:
        """Every batch passes over the library, so it is read once if there is room to keep it."""
        request, itself = self.request, self.request.without_self
        library = self.library.for_many_passes((*request.columns, *request.query_columns * itself))
        if itself:
            queries = TableQueries(request.scoring, library, request.query_columns)
            return replace(self, library=library, queries=queries)
        return replace(self, library=library)

    def _held_if_splintered(self) -> Search:
        """Many queries would otherwise start afresh in each of many small partitions."""
        source, count = self.library.source, self.queries.count
        if source.resident or count <= MANY_QUERIES or source.count <= thread_count():
            return self
        rows = sum(each.rows for each in self.library.inputs)
        return self._held() if rows < source.count * count * ROWS_READ_A_QUERY else self

    def _at_once(self) -> Columns:
        rows = range(self.queries.count)
        batch, found = self._held_if_splintered()._found(rows)
        return self.request.result(batch.metadata, rows, found)

    def _found(self, rows: range) -> tuple[Batch, Found]:
        request = self.request
        long = self.library.source.resident and len(rows) > FEW_QUERIES  # no task will show a bar
        with request.refusing_too_many(), busy("search") if long else nullcontext():
            batch = self.queries.batch(rows)
            find, needs = request.finder(batch), Needs(request.columns)
            return batch, self.library.source.reduce("score", find, request.merge, needs)

    def _task(self, rows: range, build: Callable[[pa.Table], Any] | None = None) -> Delayed:
        request, batch = self.request, self.queries.task(rows)
        find = task("request", partial(Request.finder, request), batch)
        merge = partial(Request.merge, request)
        found = self.library.source.reduction("score", find, merge, Needs(request.columns))
        return task("join", partial(Request.table, request, build=build), batch, found)

    def _in_batches(
        self, size: int, *, splitting: bool, pace: Pace | None = None
    ) -> Iterator[pa.Table]:
        """With `splitting`, a batch whose hits are too many is searched again in halves."""
        with progress("search", self.queries.count, "queries") as advance:
            start = 0
            for rows, table in self.checkpoints.finished() if self.checkpoints else ():
                advance(len(rows))
                yield table
                start = rows.stop
            # A library that is streamed is cut into pieces itself, and read for few batches.
            pace = pace if self.library.source.resident else None
            for rows, table in self._windows(start, size, splitting, pace):
                if self.checkpoints and len(rows) < self.queries.count:
                    self.checkpoints.keep(rows, table)
                advance(len(rows))
                yield table

    def _windows(
        self, start: int, most: int, splitting: bool, pace: Pace | None
    ) -> Iterator[tuple[range, pa.Table]]:
        count, at_once = self.queries.count, BATCHES_A_WORKER * worker_count()
        begun = self.checkpoints.batches_begun(start) if self.checkpoints else None
        while start < count:
            size = min(most, pace.queries) if pace else most
            window = range(start, min(start + at_once * size, count))
            batches = begun or [window[first:stop] for first, stop in row_ranges(len(window), size)]
            window, begun = range(start, batches[-1].stop), None
            search = self._with_share_of_memory(len(batches)) if splitting else self
            try:
                with self.request.refusing_too_many(), pace.timing() if pace else nullcontext():
                    self.queries.keep_ready(window)
                    tables = search._tables_of(batches)
            except ResultTooLargeError:
                if not splitting or len(window) == 1:
                    raise
                most, at_once = max(1, len(batches[0]) // 2), at_once if size > 1 else 1
                continue
            yield from zip(batches, tables, strict=True)
            start = window.stop

    def _tables_of(self, batches: Sequence[range]) -> Sequence[pa.Table]:
        source = self.library.source
        if self.checkpoints and not source.resident:
            return swept(source, self.queries, self.request, batches, self.checkpoints)
        return source.compute([self._task(rows) for rows in batches])

    def _with_share_of_memory(self, shares: int) -> Search:
        selection = self.request.selection
        selection = selection._replace(most_hits=selection.most_hits // shares)
        return replace(self, request=replace(self.request, selection=selection))

    def _no_hits(self) -> pa.Table:
        targets = {field.name: pa.array([], field.type) for field in self.library.schema}
        found = Found(Hits.concatenate([]), targets)
        return pa.table(self.request.result(self.queries.schema.empty_table(), range(0), found))
