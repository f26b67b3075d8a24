"""Partitions that one task works on."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from sigsim.table.metadata import take
from sigsim.table.partition import Partition
from sigsim_kernels.block_set import BlockSet
from sigsim_kernels.metrics import Scoring

ROW_BITS = 32


class Group:
    """Rows are numbered through the partitions, which are in order.

    What does not depend on the queries is worked out once, so a resident table keeps its group.
    """

    def __init__(self, parts: Sequence[Partition]) -> None:
        self.parts = parts
        self._starts = np.cumsum([0, *(part.rows for part in parts)])
        self.rows = int(self._starts[-1])
        self._numbers = np.array([part.number for part in parts])
        self._columns: dict[str, pa.ChunkedArray] = {}

    @cached_property
    def blocks(self) -> BlockSet:
        return BlockSet([part.block for part in self.parts])

    def blocks_for(self, scoring: Scoring) -> BlockSet:
        """The blocks, once it is known that the metric accepts their values."""
        if any(kind.span.lowest < 0 for kind in self.blocks.kinds):
            for part in self.parts:
                part.block_for(scoring)
        return self.blocks

    def places(self, rows: np.ndarray, table_starts: np.ndarray | None) -> np.ndarray:
        """The rows' numbers in the table, given where its partitions start.

        Without that, numbers that sort across groups as those would.
        """
        if table_starts is None:
            firsts = self._numbers << ROW_BITS
        else:
            firsts = table_starts[self._numbers]
            for part, counted in zip(self.parts, np.diff(table_starts)[self._numbers], strict=True):
                part.require_rows(counted)
        shifts = firsts - self._starts[:-1]
        if (shifts == shifts[0]).all():
            return rows + shifts[0]
        return rows + shifts[self._starts.searchsorted(rows, side="right") - 1]

    def fetch(self, name: str, rows: np.ndarray) -> pa.Array:
        if name not in self._columns:
            chunks = [chunk for part in self.parts for chunk in part.metadata[name].chunks]
            self._columns[name] = pa.chunked_array(chunks, self.parts[0].metadata[name].type)
        return take(self._columns[name], rows)
