"""Find the signature among a frame's columns, and take it out as a matrix, from Arrow or cuDF."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sigsim.errors import InputError, UnknownWidthError, listed, require_columns
from sigsim.inputs.options import Options
from sigsim.inputs.pieces import DEFAULT_ID, Contents, Piece
from sigsim.table.metadata import plain_type, require_distinct
from sigsim.table.space import FeatureSpace
from sigsim_kernels.arrays import Array, first_true
from sigsim_kernels.errors import BadRowError

SAMPLE_ROWS = 16
TEXT_HINT = " (Dask turns lists and bytes into text unless dataframe.convert-string is False)"
MISSING_VALUE = "the value is missing (null or NaN)"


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

    def contents(self, name: str, pieces: Sequence[Piece]) -> Contents:
        space = FeatureSpace(self.width, None if self.nested or self.packed else self.signature)
        dtype = np.dtype(np.uint8) if self.packed else self.cell_dtype
        return Contents(name, space, dtype, self.packed, self.schema, self.id, pieces)

    def require_like(self, schema: pa.Schema, rows: int) -> None:
        """A Dask frame's partitions need not have the types of its first."""
        for name, first in zip(self.signature, self.types, strict=True):
            kind = schema.field(name).type
            if rows and kind != pa.null() and self._meaning(kind) != self._meaning(first):
                raise BadRowError(0, f"column {name!r} holds {kind} here, but {first} at first")

    def _meaning(self, kind: pa.DataType) -> object:
        if _is_list(kind):
            return "list", self._meaning(kind.value_type)
        if self.packed and pa.types.is_integer(kind):
            return kind.bit_width
        return "bytes" if is_bytes(kind) else "number" if _is_number(kind) else kind

    def from_arrow(self, table: pa.Table) -> np.ndarray:
        if not table.num_rows:
            return np.empty((0, self.cells), self.cell_dtype)
        if not self.nested:
            self._refuse_null_cells(table, lambda column: np.asarray(column.is_null()))
            columns = [np.asarray(table[name]) for name in self.signature]
            # Signed and unsigned words together would be promoted to floats.
            return np.column_stack([c.view(self.cell_dtype) if self.packed else c for c in columns])
        column = table[self.signature[0]]
        self._refuse_null_signature(column, lambda: np.asarray(column.is_null()))
        if is_bytes(column.type):
            self._refuse_ragged(np.asarray(pc.binary_length(column)))
            rows = column.cast(pa.binary(self.cells)).combine_chunks()
            octets = np.frombuffer(rows.buffers()[1], np.uint8, offset=rows.offset * self.cells)
            return octets[: len(rows) * self.cells].reshape(len(rows), self.cells)
        self._refuse_ragged(np.asarray(pc.list_value_length(column)))
        leaves = pc.list_flatten(column)
        self._refuse_null_leaves(leaves, lambda: np.asarray(leaves.is_null()))
        return np.asarray(leaves).reshape(len(column), self.cells)

    def from_cudf(self, frame: Any) -> Array:
        """A CuPy matrix. The values never leave the GPU, and a list column's are not copied."""
        if not len(frame):
            return np.empty((0, self.cells), self.cell_dtype)
        if not self.nested:
            self._refuse_null_cells(frame, lambda column: column.isna().values)
            columns = frame[list(self.signature)]
            kinds = set(columns.head(0).to_arrow(preserve_index=False).schema.types)
            common = np.result_type(*(kind.to_pandas_dtype() for kind in kinds))
            return columns.to_cupy(dtype=self.cell_dtype if self.packed else common)
        column = frame[self.signature[0]]
        self._refuse_null_signature(column, lambda: column.isna().values)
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

    def _refuse_null_signature(self, column: Any, nulls: Callable[[], Array]) -> None:
        if column.null_count:
            raise BadRowError(int(nulls().argmax()), "the signature is null")

    def _refuse_ragged(self, lengths: Array) -> None:
        if (row := first_true(lengths != self.cells)) is not None:
            unit, size = ("bits", 8 * self.cell_dtype.itemsize) if self.packed else ("values", 1)
            found, expected = int(lengths[row]) * size, self.cells * size
            raise BadRowError(row, f"the signature's width is {found} {unit}, not {expected}")

    def _refuse_null_leaves(self, leaves: Any, nulls: Callable[[], Array]) -> None:
        if leaves.null_count:
            row, column = divmod(int(nulls().argmax()), self.cells)
            raise BadRowError(row, MISSING_VALUE, column)


def is_bytes(kind: pa.DataType) -> bool:
    types = pa.types
    return types.is_binary(kind) or types.is_large_binary(kind) or types.is_fixed_size_binary(kind)


def find_layout(
    schema: pa.Schema,
    sample: Callable[[str], pa.ChunkedArray],
    options: Options,
    source: str,
    *,
    from_cudf: bool = False,
) -> Layout:
    """`sample` gives a column's first rows."""
    require_distinct(schema.names, source)
    signature = options.signature or _only_candidate(schema, options.id, source)
    require_distinct(signature, "the signature")
    require_columns([*signature, *([options.id] if options.id else [])], schema.names, source)
    if options.id in signature:
        raise InputError(f"column {options.id!r} cannot be both the id and part of the signature")
    if DEFAULT_ID in signature and options.id is None:
        raise InputError(f"the signature of {source} includes a column 'id'; name the id column")
    id_column = options.id or (DEFAULT_ID if DEFAULT_ID in schema.names else None)

    kinds = [schema.field(name).type for name in signature]
    nested = len(kinds) == 1 and (is_bytes(kinds[0]) or _is_list(kinds[0]))
    if nested:
        packed, dtype = _nested_kind(kinds[0], signature[0], options, source, from_cudf)
        cells = _nested_cells(sample(signature[0]), packed, dtype, options, source)
    else:
        packed, cells = options.kind == "packed", len(signature)
        dtypes = {_number(kind, name, source) for kind, name in zip(kinds, signature, strict=True)}
        if packed and len(dtypes) > 1:
            raise InputError(f"{source}: columns of packed bits must share one integer type")
        dtype = np.result_type(*dtypes)
    width = options.width_of(cells, dtype, source, packed=packed)
    taken = set(signature)
    rest = pa.schema([(f.name, plain_type(f.type)) for f in schema if f.name not in taken])
    return Layout(signature, tuple(kinds), nested, cells, dtype, packed, width, id_column, rest)


def _is_list(kind: pa.DataType) -> bool:
    types = pa.types
    return types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def _only_candidate(schema: pa.Schema, id_column: str | None, source: str) -> tuple[str]:
    nested = [f.name for f in schema if is_bytes(f.type) or _is_list(f.type)]
    candidates = [name for name in nested if name != (id_column or DEFAULT_ID)]
    if len(candidates) != 1:
        choices = listed(candidates or schema.names)
        raise InputError(f"name the signature column, or columns, of {source}: it has {choices}")
    return (candidates[0],)


def _number(kind: pa.DataType, name: str, source: str) -> np.dtype:
    if pa.types.is_null(kind):
        raise InputError(f"{source}, row 0: the signature column {name!r} has no values")
    if not _is_number(kind):
        found = "text" if plain_type(kind) == pa.large_string() else kind
        wanted = "numbers, lists of numbers or bytes"
        hint = TEXT_HINT if found == "text" else ""
        raise InputError(f"{source}: column {name!r} holds {found}, not {wanted}{hint}")
    return np.dtype(kind.to_pandas_dtype())


def _nested_kind(
    kind: pa.DataType, name: str, options: Options, source: str, from_cudf: bool
) -> tuple[bool, np.dtype]:
    if is_bytes(kind):
        return options.kind != "dense", np.dtype(np.uint8)
    dtype = _number(kind.value_type, name, source)
    # cuDF has no type for bytes, and reads them as lists of uint8.
    if options.kind is None and (dtype == np.uint64 or (from_cudf and dtype == np.uint8)):
        raise InputError(
            f"{source}: column {name!r} holds lists of {dtype}, which could be packed bits or "
            "a value a feature; set kind to 'packed' or 'dense'"
        )
    return options.kind == "packed", dtype


def _nested_cells(
    sample: pa.ChunkedArray, packed: bool, dtype: np.dtype, options: Options, source: str
) -> int:
    if len(sample):
        measure = pc.binary_length if is_bytes(sample.type) else pc.list_value_length
        if (cells := measure(sample)[0].as_py()) is None:
            raise InputError(f"{source}, row 0: the signature is null")
        return cells
    if pa.types.is_fixed_size_binary(sample.type):
        return sample.type.byte_width
    if pa.types.is_fixed_size_list(sample.type):
        return sample.type.list_size
    if options.width is None:
        raise UnknownWidthError(f"{source} has no rows, so its width must be given")
    return -(-options.width // (8 * dtype.itemsize)) if packed else options.width
