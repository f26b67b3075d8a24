"""One batch's hits: find them where the partitions are, fetch their metadata, and merge."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sigsim.errors import InputError, ResultTooLargeError
from sigsim.runtime.rates import metered
from sigsim.search.queries import Batch
from sigsim.search.scales import Scales
from sigsim.search.separation import Separation
from sigsim.table.group import Group
from sigsim.table.metadata import free_name, stack, take
from sigsim.table.partition import Partition
from sigsim_kernels.blocks import Block
from sigsim_kernels.errors import SumOverflowError, TooManyHitsError
from sigsim_kernels.hits import Hits, Selection, ranks
from sigsim_kernels.metrics import Scoring
from sigsim_kernels.search import find_hits

REMEDY = "raise the threshold, lower k, search fewer queries at a time, or pass compute=False"
STREAMED_REMEDY = "raise the threshold, lower k, or raise the Dask setting sigsim.max-hits"

Columns = dict[str, Any]  # NumPy and Arrow arrays, by name


class Found(NamedTuple):
    hits: Hits  # with `Group.places` for rows
    targets: dict[str, pa.Array]  # a value for each hit


@dataclass(frozen=True, eq=False)
class Request:
    """All that the workers need to know of a search, besides the queries."""

    scoring: Scoring
    selection: Selection
    id_column: str
    columns: tuple[str, ...]
    query_columns: tuple[str, ...]
    with_rows: bool
    without_self: bool  # the queries are the library's own rows
    row_starts: np.ndarray | None  # of the library, for either of those
    scales: Scales | None
    separation: Separation | None
    bare: bool = False  # only rows and the scores that rank them, with no ids
    remedy: str = REMEDY  # for too many hits

    def finder(self, batch: Batch) -> Callable[[Group], Found]:
        return partial(self._find, batch.block, batch.rows, self.scales and batch.scaled)

    def merge(self, results: Sequence[Found]) -> Found:
        with self.refusing_too_many():
            if self.selection.k is None:
                self.selection.require_room(sum(len(result.hits.row) for result in results))
            hits = Hits.concatenate([result.hits for result in results])
            kept = hits.ranking(self.selection.k)
            self.selection.require_room(len(kept))
        if self.bare:
            return Found(hits.take(kept), {})
        targets = stack([pa.table(result.targets) for result in results]).take(kept)
        columns = {name: targets[name].combine_chunks() for name in targets.column_names}
        return Found(hits.take(kept), columns)

    def result(self, queries: pa.Table, rows: range, found: Found) -> Columns:
        """`queries` and `rows` are those of the batch."""
        hits, targets = found
        if self.bare:
            return {"query": rows.start + hits.query, "row": hits.row, "score": hits.score}
        if self.separation:
            own = queries[0].to_numpy()[hits.query] if self.without_self else None
            kept = self.separation.kept(hits.query, targets[self.id_column].to_numpy(), own)
            hits, targets = hits.take(kept), {name: c.take(kept) for name, c in targets.items()}
        result = {
            "query_id": take(queries[0], hits.query),
            "target_id": targets[self.id_column],
            "score": hits.signed_scores(),
            "rank": ranks(hits.query),
        }
        if self.scoring.metric.lagged:
            result["lag"] = hits.lags()
        if self.with_rows:
            result |= {"query_row": rows.start + rows.step * hits.query, "target_row": hits.row}
        added: Columns = {}
        for name in self.query_columns:
            added[free_name(f"query_{name}", "query", {*result, *added})] = take(
                queries[name], hits.query
            )
        for name in self.columns:
            others = {*result, *added, *(other for other in self.columns if other != name)}
            result[free_name(name, "target", others)] = targets[name]
        return result | added

    def table(
        self, batch: Batch, found: Found, build: Callable[[pa.Table], Any] | None = None
    ) -> Any:
        """`result` as an Arrow table, or as what `build` makes of that."""
        table = pa.table(self.result(batch.metadata, batch.rows, found))
        return build(table) if build else table

    @contextmanager
    def refusing_too_many(self) -> Iterator[None]:
        try:
            yield
        except ResultTooLargeError:
            raise
        except TooManyHitsError:
            message = (
                f"the result has more than {self.selection.most_hits:,} hits, too many for memory"
            )
            raise ResultTooLargeError(f"{message}; {self.remedy}") from None
        except MemoryError as error:
            message = f"the search ran out of memory ({error})"
            raise ResultTooLargeError(f"{message}; use smaller partitions, {self.remedy}") from None

    def _find(self, queries: Block, rows: range, scaled: Any, group: Group) -> Found:
        selection = self.selection
        if self.without_self:
            room = selection.most_hits + len(rows)
            selection = selection._replace(k=selection.k and selection.k + 1, most_hits=room)
        with (
            self.refusing_too_many(),
            refusing_overflow(group.parts[0]),
            metered(group.rows, queries.rows),
        ):
            if self.scales:
                hits = self.scales.find_hits(group, queries, scaled, self.scoring, selection)
            else:
                hits = find_hits(group.blocks_for(self.scoring), queries, self.scoring, selection)
            places = group.places(hits.row, self.row_starts)
            if self.without_self:
                kept = np.flatnonzero(places != rows.start + rows.step * hits.query)
                if self.selection.k is not None:
                    kept = kept[ranks(hits.query[kept]) <= self.selection.k]
                hits, places = hits.take(kept), places[kept]
            self.selection.require_room(len(places))
        names = dict.fromkeys([] if self.bare else [self.id_column, *self.columns])
        return Found(hits._replace(row=places), {n: group.fetch(n, hits.row) for n in names})


@contextmanager
def refusing_overflow(part: Partition) -> Iterator[None]:
    try:
        yield
    except SumOverflowError:
        sides = f"{part.origin.source} or of the queries"
        raise InputError(
            f"the weighted values of {sides} are too large to sum in float64"
        ) from None
