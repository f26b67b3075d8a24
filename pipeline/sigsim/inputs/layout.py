"""Take the signature out of a frame's columns as a matrix, from Arrow or cuDF."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sigsim.inputs.hashed import (
    arrow_lists,
    cudf_lists,
    hashed_matrix,
    paired_lists,
    refuse_null_signature,
)
from sigsim.inputs.pieces import Contents, Loaded, Piece
from sigsim.table.metadata import is_cudf
from sigsim.table.space import FeatureSpace, Form
from sigsim_kernels.arrays import Array, first_true
from sigsim_kernels.blocks import Csr
from sigsim_kernels.errors import BadRowError

MISSING_VALUE = "the value is missing (null or NaN)"
HASHED_ENTRY_BYTES = 12


@dataclass(frozen=True)
class Layout:
    """Which columns of a frame hold what."""

    signature: tuple[str, ...]
    types: tuple[pa.DataType, ...]
    nested: bool  # one column of lists or bytes, rather than a column a cell
    cells: int
    cell_dtype: np.dtype
    packed: bool
    width: int
    id: str | None
    schema: pa.Schema

    @property
    def row_bytes(self) -> int:
        return self.cells * self.cell_dtype.itemsize

    @property
    def form(self) -> Form:
        return Form.of_matrix(self.cell_dtype, packed=self.packed)

    def sized_by(self, count_values: Callable[[str], int], rows: int) -> Layout:
        """With the mean `row_bytes`, where rows differ. `count_values` counts a list column's."""
        return self

    def contents(self, name: str, pieces: Sequence[Piece]) -> Contents:
        space = FeatureSpace(self.width, None if self.nested or self.packed else self.signature)
        dtype = np.dtype(np.uint8) if self.packed else self.cell_dtype
        return Contents(name, space, dtype, self.form, self.schema, self.id, pieces, self.packed)

    def loaded(self, frame: Any, metadata: pa.Table) -> Loaded:
        """`frame` has the signature's columns, in Arrow or cuDF."""
        decode = self.from_cudf if is_cudf(frame) else self.from_arrow
        return Loaded(len(frame), frame, metadata, decode)

    def require_like(self, schema: pa.Schema, rows: int) -> None:
        """A Dask frame's partitions need not have the types of its first."""
        for name, first in zip(self.signature, self.types, strict=True):
            kind = schema.field(name).type
            if rows and kind != pa.null() and not self._alike(kind, first):
                raise BadRowError(0, f"column {name!r} holds {kind} here, but {first} at first")

    def _alike(self, kind: pa.DataType, first: pa.DataType) -> bool:
        return self._meaning(kind) == self._meaning(first)

    def _meaning(self, kind: pa.DataType) -> object:
        if is_list(kind):
            return "list", self._meaning(kind.value_type)
        if self.packed and pa.types.is_integer(kind):
            return kind.bit_width
        return "bytes" if is_bytes(kind) else "number" if is_number(kind) else kind

    def from_arrow(self, table: pa.Table) -> Array | Csr:
        if not table.num_rows:
            return np.empty((0, self.cells), self.cell_dtype)
        if not self.nested:
            self._refuse_null_cells(table, lambda column: np.asarray(column.is_null()))
            columns = [np.asarray(table[name]) for name in self.signature]
            if self.packed:  # signed and unsigned words together would be promoted to floats
                return np.column_stack([column.view(self.cell_dtype) for column in columns])
            refuse_rounding([column.dtype for column in columns], columns.__getitem__)
            return np.column_stack(columns)
        column = table[self.signature[0]]
        refuse_null_signature(column, lambda: np.asarray(column.is_null()))
        if is_bytes(column.type):
            self._refuse_ragged(np.asarray(pc.binary_length(column)))
            rows = column.cast(pa.binary(self.cells)).combine_chunks()
            octets = np.frombuffer(rows.buffers()[1], np.uint8, offset=rows.offset * self.cells)
            return octets[: len(rows) * self.cells].reshape(len(rows), self.cells)
        self._refuse_ragged(np.asarray(pc.list_value_length(column)))
        leaves = pc.list_flatten(column)
        self._refuse_null_leaves(leaves, lambda: np.asarray(leaves.is_null()))
        return np.asarray(leaves).reshape(len(column), self.cells)

    def from_cudf(self, frame: Any) -> Array | Csr:
        """A CuPy matrix. The values never leave the GPU, and a list column's are not copied."""
        if not len(frame):
            return np.empty((0, self.cells), self.cell_dtype)
        if not self.nested:
            self._refuse_null_cells(frame, lambda column: column.isna().values)
            columns = frame[list(self.signature)]
            if self.packed:
                return columns.to_cupy(dtype=self.cell_dtype)
            kinds = columns.head(0).to_arrow(preserve_index=False).schema.types
            dtypes = [np.dtype(kind.to_pandas_dtype()) for kind in kinds]
            refuse_rounding(dtypes, lambda index: frame[self.signature[index]].values)
            return columns.to_cupy(dtype=np.result_type(*set(dtypes)))
        column = frame[self.signature[0]]
        refuse_null_signature(column, lambda: column.isna().values)
        self._refuse_ragged(column.list.len().values)
        leaves = column.list.leaves
        self._refuse_null_leaves(leaves, lambda: leaves.isna().values)
        return leaves.values.reshape(len(column), self.cells)

    def _refuse_null_cells(self, frame: Any, nulls: Callable[[Any], Array]) -> None:
        columns = [(index, frame[name]) for index, name in enumerate(self.signature)]
        faults = [(int(nulls(c).argmax()), index) for index, c in columns if c.null_count]
        if faults:
            row, index = min(faults)
            raise BadRowError(row, MISSING_VALUE, index)

    def _refuse_ragged(self, lengths: Array) -> None:
        if (row := first_true(lengths != self.cells)) is not None:
            unit, size = ("bits", 8 * self.cell_dtype.itemsize) if self.packed else ("values", 1)
            found, expected = int(lengths[row]) * size, self.cells * size
            hint = "; for lists of feature ids, set kind to 'hashed'"
            could_be_ids = not self.packed and self.cell_dtype.kind in "iu"
            reason = f"the signature's width is {found} {unit}, not {expected}"
            raise BadRowError(row, reason + hint * could_be_ids)

    def _refuse_null_leaves(self, leaves: Any, nulls: Callable[[], Array]) -> None:
        if leaves.null_count:
            row, column = divmod(int(nulls().argmax()), self.cells)
            raise BadRowError(row, MISSING_VALUE, column)


class HashedLayout(Layout):
    """`signature` is a column of lists of feature ids and, perhaps, one of their counts."""

    @property
    def row_bytes(self) -> int:
        return self.cells * HASHED_ENTRY_BYTES

    @property
    def form(self) -> Form:
        return Form.SPARSE

    def sized_by(self, count_values: Callable[[str], int], rows: int) -> Layout:
        return replace(self, cells=1 + count_values(self.signature[0]) // rows) if rows else self

    def _alike(self, kind: pa.DataType, first: pa.DataType) -> bool:
        return is_list(kind)  # lists that are all empty have no type, so their values are checked

    def from_arrow(self, table: pa.Table) -> Csr:
        lists = (arrow_lists(table[name]) for name in self.signature)
        return hashed_matrix(paired_lists(*lists), self.width)

    def from_cudf(self, frame: Any) -> Csr:
        lists = (cudf_lists(frame[name]) for name in self.signature)
        return hashed_matrix(paired_lists(*lists), self.width)


def refuse_rounding(dtypes: Sequence[np.dtype], column: Callable[[int], Array]) -> None:
    """Columns of these types are about to share one, which may be float64."""
    if np.result_type(*set(dtypes)).kind != "f":
        return
    for index, dtype in enumerate(dtypes):
        if dtype.kind in "iu" and dtype.itemsize == 8:
            values = column(index)
            beyond = values > 2**53 if dtype.kind == "u" else (values > 2**53) | (values < -(2**53))
            if (row := first_true(beyond)) is not None:
                reason = "would be rounded, as the columns' only common type is float64"
                raise BadRowError(row, f"the value {values[row].item()} {reason}", index)


def is_bytes(kind: pa.DataType) -> bool:
    types = pa.types
    return types.is_binary(kind) or types.is_large_binary(kind) or types.is_fixed_size_binary(kind)


def is_list(kind: pa.DataType) -> bool:
    types = pa.types
    return types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
