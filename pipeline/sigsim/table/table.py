"""Everything that is known of a table before its rows are read."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sigsim.errors import InputError, ResultTooLargeError, require_columns
from sigsim.runtime.devices import Device
from sigsim.runtime.memory import worker_bytes
from sigsim.table.group import Group
from sigsim.table.metadata import column_names
from sigsim.table.sources import Filtered, Needs, Normalized, Source
from sigsim.table.space import FeatureSpace
from sigsim_kernels.arrays import running_starts

UNASKED_SHARE = 3  # a table that the user has not persisted takes at most 1/3 of the memory


class Summary(NamedTuple):
    rows: int
    block_bytes: int
    encodings: frozenset[str]


@dataclass(frozen=True)
class Table:
    name: str
    source: Source
    device: Device
    space: FeatureSpace
    dtype: np.dtype  # of the signatures' values, as given
    declared_packed: bool  # by the user, so arrays of queries may be packed too
    schema: pa.Schema  # the id, then the metadata
    normalized: bool = False

    @property
    def id_column(self) -> str:
        return self.schema.names[0]

    def checked_columns(self, names: str | Iterable[object] | None) -> tuple[str, ...]:
        wanted = tuple(dict.fromkeys(column_names(names)))
        require_columns(wanted, self.schema.names, self.name)
        return wanted

    def where(self, expression: str) -> Table:
        from sigsim.table.where import Predicate  # Lark is slow to import

        if not isinstance(expression, str):
            raise InputError(
                f"where takes text such as 'mw < 500', not {type(expression).__name__}"
            )
        predicate = Predicate(expression)
        self.checked_columns(predicate.columns)
        predicate.mask(self.schema.empty_table())  # type errors show now, not in a worker
        return replace(self, source=Filtered(self.source, predicate))

    def normalize(self) -> Table:
        if self.normalized:
            return self
        source = Normalized(self.source)
        return replace(self, source=source, dtype=np.dtype(np.float64), normalized=True)

    def row_starts(self) -> np.ndarray:
        """The number of each partition's first row, and the number of rows."""
        return running_starts(np.array(self.source.lengths()))

    def for_many_passes(self, columns: Iterable[str]) -> Table:
        """Resident with these columns if that leaves ample room, or else as it is."""
        source = self.source
        if not source.resident:
            room = sum(worker_bytes(gpu=source.gpu).values()) / UNASKED_SHARE
            if source.estimated_bytes() > room:
                return self
        try:
            return replace(self, source=source.persist(Needs(tuple(columns))))
        except MemoryError:  # something else has the memory
            return self

    def persist(self) -> Table:
        try:
            return replace(self, source=self.source.persist(Needs(tuple(self.schema.names))))
        except MemoryError as error:
            remedy = "search it without persist(), which streams it, or add workers"
            message = f"{self.name} does not fit in memory ({error}); {remedy}"
        raise ResultTooLargeError(message)  # outside the handler, which holds the partitions

    def summary(self) -> Summary:
        return self.source.reduce("summarise", _summarise, _add_summaries, Needs())


def _summarise(group: Group) -> Summary:
    parts = group.parts
    encodings = frozenset(part.block.describe() for part in parts if part.rows)
    return Summary(sum(p.rows for p in parts), sum(p.block_bytes for p in parts), encodings)


def _add_summaries(summaries: Sequence[Summary]) -> Summary:
    rows, sizes, encodings = zip(*summaries, strict=True)
    return Summary(sum(rows), sum(sizes), frozenset().union(*encodings))
