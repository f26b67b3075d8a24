"""Cut a search that can be resumed into pieces of about equal time.

A resident library is searched for ever more queries at once. One that is streamed is swept, ever
more partitions at once, since its reading is what must not be lost.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import dask
import pyarrow as pa

from sigsim.runtime.engine import thread_count
from sigsim.runtime.progress import progress
from sigsim.runtime.tasks import constant, kept, task
from sigsim.search.checkpoints import Checkpoints, Sweep
from sigsim.search.hits import Request
from sigsim.search.queries import Queries
from sigsim.table.sources import Needs, Source, merged, on_each
from sigsim.table.table import Table

PIECE_SECONDS = 10
MOST_GROWTH = 8  # from one piece to the next
FEWEST_QUERIES = 256
FIRST_PARTITIONS = 2  # for each thread
# Pairs a second, for the first piece: a share of what bits reach, as other values are slower.
CPU_RATE, GPU_RATE = 4e7, 2e11


class Pace:
    """How many queries a batch has."""

    def __init__(self, library: Table, most: int) -> None:
        pairs = (GPU_RATE if library.device.gpu else CPU_RATE) * _piece_seconds()
        rows = sum(each.rows for each in library.inputs)
        self._most, self.queries = most, max(FEWEST_QUERIES, int(pairs / max(1, rows)))

    @contextmanager
    def timing(self) -> Iterator[None]:
        start = time.monotonic()
        yield
        self.queries = _next_size(min(self.queries, self._most), start, FEWEST_QUERIES)


def swept(
    source: Source,
    queries: Queries,
    request: Request,
    batches: Sequence[range],
    checkpoints: Checkpoints,
) -> Sequence[pa.Table]:
    """The hits of each batch."""
    done, found = checkpoints.sweep(batches)
    ready = kept([queries.task(rows) for rows in batches], gpu=source.gpu)
    finders = [task("request", partial(Request.finder, request), batch) for batch in ready]
    # Each batch reads for itself: partitions that were shared could pile up in memory.
    partitions = [source.partitions(Needs(request.columns)) for _ in batches]
    merge, size = partial(Request.merge, request), (least := FIRST_PARTITIONS * thread_count())
    with progress("search", source.count - done, "partitions") as advance:
        while True:
            start, some = time.monotonic(), slice(done, done := min(done + size, source.count))
            finding = []
            for number, (find, parts) in enumerate(zip(finders, partitions, strict=True)):
                earlier = [constant("merge", found[number])] if found else []
                finding.append(merged(merge, earlier + on_each("score", find, parts[some])))
            if done == source.count:
                join = partial(Request.table, request)
                pairs = zip(ready, finding, strict=True)
                return source.compute([task("join", join, *pair) for pair in pairs])
            found = source.compute(finding)
            checkpoints.keep_sweep(batches, Sweep(done, found))
            advance(size)
            size = _next_size(size, start, least)


def _piece_seconds() -> float:
    return float(dask.config.get("sigsim.checkpoint-seconds", PIECE_SECONDS))


def _next_size(size: int, start: float, least: int) -> int:
    growth = _piece_seconds() / max(1e-3, time.monotonic() - start)
    return max(least, int(size * min(MOST_GROWTH, growth)))
