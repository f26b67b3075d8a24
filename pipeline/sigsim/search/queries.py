"""Queries in the library's feature space, handed out in batches that a worker can take."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from sigsim.runtime.tasks import constant, kept, mapped, task
from sigsim.search.scales import Scales, scales_of
from sigsim.table.group import Group
from sigsim.table.metadata import stack
from sigsim.table.partition import Partition
from sigsim.table.sources import Needs
from sigsim.table.space import SCALED
from sigsim.table.table import Table
from sigsim_kernels.blocks import Block, subset
from sigsim_kernels.encode import concatenate
from sigsim_kernels.metrics import Scoring

BATCH_ROWS = 1 << 16
SMALLEST_BATCH_ROWS = 1 << 12  # worth a task

Align = Callable[[Block], Block]


class Batch(NamedTuple):
    block: Block  # on the host
    metadata: pa.Table  # the id, then the columns that were asked for
    rows: range  # among all the queries
    sketches: bool = False  # so that the metadata has their `scaled`

    @property
    def scaled(self) -> np.ndarray:
        return scales_of(self.metadata, self.sketches)


class Queries:
    scales: Scales | None = None  # where they and the library are not at one `scaled`

    def __init__(self, scoring: Scoring, count: int, schema: pa.Schema, batch_rows: int) -> None:
        self.scoring, self.count, self.schema = scoring, count, schema
        self.batch_rows = min(BATCH_ROWS, batch_rows)

    def batch(self, rows: range) -> Batch:
        """Brought to this process."""
        raise NotImplementedError

    def task(self, rows: range) -> Delayed:
        """As a task."""
        return constant("queries", self.batch(rows))

    def keep_ready(self, rows: range) -> None:
        """Let go of earlier rows, and read these once, however many tasks are made of them."""


class GivenQueries(Queries):
    def __init__(self, scoring: Scoring, block: Block, metadata: pa.Table) -> None:
        super().__init__(scoring, block.rows, metadata.schema, BATCH_ROWS)
        self._block, self._metadata = block, metadata

    def batch(self, rows: range) -> Batch:
        if len(rows) == self.count:
            return Batch(self._block, self._metadata, rows)
        numbers = np.arange(rows.start, rows.stop, rows.step)
        return Batch(subset(self._block, numbers), self._metadata.take(numbers), rows)


class TableQueries(Queries):
    """Read a partition at a time, so they may be as many as the library's rows."""

    def __init__(
        self, scoring: Scoring, table: Table, columns: Sequence[str], align: Align | None = None
    ) -> None:
        self._source, self._starts = table.source, table.row_starts()
        self._sketches = bool(table.space.scaled)
        names = list(dict.fromkeys([table.id_column, *columns, *[SCALED] * self._sketches]))
        # Partitions are planned by their bytes, so one bounds a batch of long rows too.
        batch_rows = max(SMALLEST_BATCH_ROWS, *table.source.lengths())
        schema = pa.schema(map(table.schema.field, names))
        super().__init__(scoring, int(self._starts[-1]), schema, batch_rows)
        self._needs, self._align = Needs(tuple(columns), tuned=False), align
        self._parts: list[Delayed] = []
        self._ready: dict[int, Delayed] = {}

    def batch(self, rows: range) -> Batch:
        if not self._source.resident:  # a filter may have left rows in only a few partitions
            return self._source.compute([self.task(rows)])[0]
        collect = partial(_pieces, self._cutter(rows))
        pieces = self._source.reduce("queries", collect, _chained, self._needs)
        return _joined(self._align, rows, self._sketches, pieces)

    def task(self, rows: range) -> Delayed:
        cut = self._cutter(rows)
        pieces = mapped("queries", cut, map(self._part, self._holding(rows)))
        return task("queries", partial(_joined, self._align, rows, self._sketches), pieces)

    def keep_ready(self, rows: range) -> None:
        if self._source.resident:
            return
        numbers = self._holding(rows)
        self._ready = {n: part for n, part in self._ready.items() if n in numbers}
        unread = [number for number in numbers if number not in self._ready]
        parts = kept([self._part(number) for number in unread], gpu=self._source.gpu)
        self._ready.update(zip(unread, parts, strict=True))

    def _part(self, number: int) -> Delayed:
        self._parts = self._parts or self._source.partitions(self._needs)
        return self._ready.get(number, self._parts[number])

    def _holding(self, rows: range) -> range:
        """The partitions that hold the rows; for no rows, the first."""
        if not rows:
            return range(1)
        first, last = self._starts.searchsorted([rows[0], rows[-1]], side="right") - 1
        return range(first, last + 1)

    def _cutter(self, rows: range) -> Callable[[Partition], "_Piece"]:
        return partial(_piece, self.scoring, self.schema.names, self._starts, rows)


class _Piece(NamedTuple):
    number: int
    block: Block
    metadata: pa.Table


def _piece(
    scoring: Scoring, names: list[str], starts: np.ndarray, rows: range, part: Partition
) -> _Piece:
    start, stop = starts[part.number : part.number + 2]
    part.require_rows(stop - start)
    numbers = np.arange(rows.start, rows.stop, rows.step)
    own = numbers[slice(*numbers.searchsorted([start, stop]))] - start
    block = subset(part.block_for(scoring), own).moved(gpu=False)
    return _Piece(part.number, block, part.metadata.select(names).take(own))


def _pieces(cut: Callable[[Partition], _Piece], group: Group) -> list[_Piece]:
    return [cut(part) for part in group.parts]


def _chained(groups: Sequence[list[_Piece]]) -> list[_Piece]:
    return list(chain.from_iterable(groups))


def _joined(align: Align | None, rows: range, sketches: bool, pieces: Sequence[_Piece]) -> Batch:
    _, blocks, tables = zip(*sorted(pieces, key=lambda piece: piece.number), strict=True)
    block = concatenate(blocks)
    return Batch(align(block) if align else block, stack(tables), rows, sketches)
