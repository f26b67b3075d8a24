"""A table as Dask arrays. All have a row chunk for each partition that is not empty."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from sigsim.errors import InputError, require_flag
from sigsim.runtime.spilling import measure_sparse_blocks, measure_sparse_blocks_on_workers
from sigsim.runtime.tasks import tasks
from sigsim.table.partition import Partition
from sigsim.table.sources import Needs
from sigsim.table.table import Table
from sigsim_kernels.arrays import Array, array_module, converted, module_of, to_device
from sigsim_kernels.blocks import Csr


def row_chunks(table: Table, needs: Needs) -> list[tuple[Delayed, int]]:
    """Partitions with their lengths. Only an empty table has an empty one."""
    chunks = list(zip(table.source.partitions(needs), table.source.lengths(), strict=True))
    return [chunk for chunk in chunks if chunk[1]] or chunks[:1]


def stack_chunks(
    name: str,
    function: Callable[..., Any],
    chunks: Sequence[tuple[Delayed, int]],
    row_shape: tuple[int, ...],
    meta: Any,
    *dependencies: Delayed,
) -> da.Array:
    blocks = tasks(name, ((function, part, *dependencies) for part, _ in chunks))
    arrays = [
        da.from_delayed(block, (rows, *row_shape), meta=meta)
        for block, (_, rows) in zip(blocks, chunks, strict=True)
    ]
    return da.concatenate(arrays)


def empty_like_blocks(table: Table, dimensions: int, dtype: np.typing.DTypeLike) -> Array:
    """Dask's `meta`."""
    return array_module(table.device.gpu_here).empty((0,) * dimensions, dtype)


def signature_array(table: Table, *, sparse: bool, dtype: np.typing.DTypeLike | None) -> da.Array:
    require_flag("sparse", sparse)
    if table.space.width >= 2**63:
        remedy = "number its features from 0, and give their count as the width"
        raise InputError(f"{table.name} has {table.space}, too many columns for an array; {remedy}")
    try:
        dtype = None if dtype is None else np.dtype(dtype)
    except TypeError:
        raise InputError(f"dtype must be a NumPy type such as 'float32', not {dtype!r}") from None
    if dtype is None:
        # CuPy's sparse matrices hold floats only; the CPU gives the same type.
        dtype = np.promote_types(table.dtype, np.float32) if sparse else table.dtype
    elif sparse and dtype not in (np.float32, np.float64):
        raise InputError(f"a sparse array's dtype must be float32 or float64, not {dtype}")
    meta = empty_like_blocks(table, 2, dtype)
    if sparse:
        if table.device.gpu:
            measure_sparse_blocks_on_workers()
        xp = module_of(meta)
        meta = _csr_matrix(Csr(meta.ravel(), xp.empty(0, np.int32), xp.zeros(1, np.int32), 0))
    decode = partial(_sparse_block if sparse else _dense_block, np.dtype(dtype))
    chunks = row_chunks(table, Needs(tuned=False))
    return stack_chunks("decode", decode, chunks, (table.space.width,), meta)


def column_array(table: Table, name: str) -> da.Array:
    (name,) = table.checked_columns([name])
    kind = table.schema.field(name).type
    dtype = pa.array([], kind).to_numpy(zero_copy_only=False).dtype
    numeric = dtype.kind in "biuf"
    meta = empty_like_blocks(table, 1, dtype) if numeric else np.empty(0, dtype)
    chunks = row_chunks(table, Needs((name,), signatures=False))
    extract = partial(_column_block, name, dtype, numeric and table.device.gpu)
    return stack_chunks("column", extract, chunks, (), meta)


def _dense_block(dtype: np.dtype, part: Partition) -> Array:
    return _converted(part.block.to_dense(), dtype, part)


def _sparse_block(dtype: np.dtype, part: Partition) -> Any:
    matrix = part.block.to_csr()
    values = _converted(matrix.values, dtype, part)
    return _csr_matrix(matrix._replace(values=values))


def _csr_matrix(matrix: Csr) -> Any:
    # csr_matrix, because Dask cannot concatenate csr_array.
    if module_of(matrix.values) is np:
        from scipy.sparse import csr_matrix
    else:
        from cupyx.scipy.sparse import csr_matrix  # type: ignore[no-redef]

        measure_sparse_blocks()
    index = np.int32 if max(len(matrix.values), matrix.width) < 2**31 else np.int64
    arrays = matrix.values, matrix.columns.astype(index), matrix.starts.astype(index)
    return csr_matrix(arrays, (matrix.rows, matrix.width))


def _converted(values: Array, dtype: np.dtype, part: Partition) -> Array:
    """A copy in the given type. Only fractions may be rounded, and only to another float."""
    span = part.block.span
    with np.errstate(invalid="ignore", over="ignore"):
        result = converted(values, dtype)
        if values.dtype == dtype or (values.dtype.kind == "f" and np.can_cast(values.dtype, dtype)):
            kept = True
        elif values.dtype.kind == dtype.kind == "f":
            xp = module_of(values)
            kept = (xp.isfinite(result) & ((result == values) | (values != xp.floor(values)))).all()
        else:
            kept = ((result.astype(values.dtype) == values) & (result == values)).all()
            # The largest integers round up and out of range, and a GPU's cast saturates them back.
            if {values.dtype.kind, dtype.kind} in ({"i", "f"}, {"u", "f"}):
                integers = dtype if dtype.kind in "iu" else values.dtype
                kept = kept and span.highest < np.iinfo(integers).max + 1
    if not kept:
        remedy = "convert them yourself to round them" if dtype == np.float64 else "pass a dtype"
        raise InputError(f"{part.origin.source} has values that {dtype} cannot hold; {remedy}")
    return result


def _column_block(name: str, dtype: np.dtype, gpu: bool, part: Partition) -> Array:
    column = part.metadata[name]
    if column.null_count and dtype.kind in "biu":
        remedy = f'keep the other rows with where("`{name}` is not null")'
        raise InputError(f"column {name!r} has nulls, which {dtype} cannot hold; {remedy}")
    return to_device(column.to_numpy().astype(dtype), gpu=gpu)
