"""One partition: a block of signatures with the ids and metadata of its rows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from sigsim.errors import InputError
from sigsim_kernels.blocks import Block
from sigsim_kernels.encode import refuse_negative
from sigsim_kernels.errors import BadRowError
from sigsim_kernels.layouts import fastest_layout
from sigsim_kernels.metrics import Scoring
from sigsim_kernels.normalize import normalized

NEGATIVE = "only the metrics cosine, pearson and xcorr accept"


@dataclass(frozen=True)
class Origin:
    """Where a partition's rows came from, for messages."""

    source: str
    first_row: int = 0

    def describe(self, row: int) -> str:
        return f"{self.source}, row {self.first_row + row}"

    def place(self, row: int, column: int | None, features: tuple[str, ...] | None) -> str:
        if column is None:
            return self.describe(row)
        return f"{self.describe(row)}, column {features[column] if features else column!r}"

    def error(self, fault: BadRowError, features: tuple[str, ...] | None) -> InputError:
        return InputError(f"{self.place(fault.row, fault.column, features)}: {fault.reason}")


@dataclass(frozen=True, eq=False)
class Partition:
    number: int  # partitions and their rows are in the order of the source
    metadata: pa.Table  # the id first
    loaded_block: Block | None  # None where only metadata was asked for
    origin: Origin
    features: tuple[str, ...] | None
    source_rows: np.ndarray | None = None  # after a filter: which of the origin's rows are left

    @property
    def rows(self) -> int:
        return self.metadata.num_rows

    @property
    def block(self) -> Block:
        assert self.loaded_block is not None
        return self.loaded_block

    @property
    def block_bytes(self) -> int:
        return sum(array.nbytes for array in self.block.arrays) if self.loaded_block else 0

    def __sizeof__(self) -> int:
        return self.block_bytes + self.metadata.nbytes

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """dask-cuda spills from the GPU only what has this attribute."""
        if self.loaded_block is None:
            raise AttributeError("__cuda_array_interface__")
        return self.block.arrays[0].__cuda_array_interface__

    def block_for(self, scoring: Scoring) -> Block:
        """The block, once it is known that the metric accepts its values."""
        if scoring.metric.min_based:
            with self.naming_rows():
                refuse_negative(self.block, NEGATIVE)
        return self.block

    def require_rows(self, counted: int) -> None:
        if self.rows != counted:
            advice = "its source changes between reads, so persist() it first"
            raise InputError(f"{self.origin.source} has {self.rows} rows, not {counted}; {advice}")

    def normalized(self) -> Partition:
        with self.naming_rows():
            return replace(self, loaded_block=normalized(self.block))

    def tuned(self) -> Partition:
        return replace(self, loaded_block=fastest_layout(self.block))

    def detached(self) -> Partition:
        """Sharing no memory with the source, which its owner may go on to change."""
        columns = [pa.concat_arrays(c.chunks) if c.chunks else c for c in self.metadata.columns]
        metadata = pa.table(columns, schema=self.metadata.schema)
        return replace(self, metadata=metadata, loaded_block=self.block.detached())

    def take(self, rows: np.ndarray) -> Partition:
        if len(rows) == self.rows:
            return self
        return replace(
            self,
            metadata=self.metadata.take(rows),
            loaded_block=self.block.take(rows) if self.loaded_block else None,
            source_rows=rows if self.source_rows is None else self.source_rows[rows],
        )

    def source_row(self, row: int) -> int:
        return row if self.source_rows is None else int(self.source_rows[row])

    @contextmanager
    def naming_rows(self) -> Iterator[None]:
        try:
            yield
        except BadRowError as fault:
            fault.row = self.source_row(fault.row)
            raise self.origin.error(fault, self.features) from None
