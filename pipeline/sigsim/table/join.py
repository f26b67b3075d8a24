"""Put an array beside the ids and metadata of its rows. Chunks are paired; nothing is shuffled."""

from collections.abc import Iterable
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa

from sigsim.errors import InputError
from sigsim.runtime.tasks import blocks_of, task
from sigsim.table.arrays import row_chunks
from sigsim.table.frames import cudf_frame, lazy_frame, pandas_frame
from sigsim.table.metadata import column_names, is_cudf, require_distinct
from sigsim.table.partition import Partition
from sigsim.table.row_order import require_row_order
from sigsim.table.sources import Needs
from sigsim.table.table import Table
from sigsim_kernels.arrays import Array, on_gpu, to_host


def join(
    table: Table,
    values: Any,
    names: str | Iterable[str] | None,
    columns: str | Iterable[str] | None,
) -> dd.DataFrame:
    kept = table.schema.names if columns is None else table.checked_columns(columns)
    kept = list(dict.fromkeys([table.id_column, *kept]))
    chunks = row_chunks(table, Needs(tuple(kept), signatures=False))
    lengths = tuple(rows for _, rows in chunks)
    bounds = [0, *accumulate(lengths)]
    require_row_order(table, values, "the values")
    values = as_matrix(values, "join")
    if len(values) != bounds[-1]:
        raise InputError(f"join got {len(values)} rows of values for a table of {bounds[-1]} rows")
    count = values.shape[1]
    labels = [f"score_{i}" for i in range(count)] if names is None else list(column_names(names))
    if len(labels) != count:
        raise InputError(f"join got {len(labels)} names for {count} columns of values")
    require_distinct([*kept, *labels], "the joined frame (choose others with names=)")

    build = _cudf_frame if table.device.cudf else _pandas_frame
    meta = build(
        table.schema.empty_table().select(kept), np.empty((0, count), values.dtype), labels, 0
    )
    if isinstance(values, da.Array):
        blocks = blocks_of(values.rechunk((lengths, (count,))))
    else:
        blocks = [dask.delayed(values[a:b], traverse=False) for a, b in pairwise(bounds)]
    frames = [
        task("join", partial(_joined, build, kept, labels, start), part, block)
        for (part, _), block, start in zip(chunks, blocks, bounds, strict=False)
    ]
    return lazy_frame(frames, meta, (*bounds[:-1], max(0, bounds[-1] - 1)))


def as_matrix(values: Any, taker: str) -> Any:
    if isinstance(values, dd.DataFrame | dd.Series):
        values = values.to_dask_array()
    if isinstance(values, da.Array):
        if hasattr(values._meta, "tocsr"):
            raise InputError(f"{taker} takes a plain array, not a sparse one")
        if np.isnan(values.shape).any():  # as cuML's predictions are
            values = values.copy().compute_chunk_sizes()
    elif not on_gpu(values) or is_cudf(values):
        values = _host_matrix(values.to_pandas() if is_cudf(values) else values, taker)
    if values.ndim not in (1, 2):
        raise InputError(f"{taker} takes an array of 1 or 2 dimensions, not {values.ndim}")
    return values[:, None] if values.ndim == 1 else values


def _host_matrix(values: Any, taker: str) -> np.ndarray:
    if isinstance(values, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(values)
        gaps = any(dtype.kind in "biu" for dtype in frame.dtypes) and frame.isna().any(axis=None)
        if gaps or frame.dtypes.nunique() > 1:
            raise InputError(f"{taker} takes values of one type, and no nulls among integers")
        return values.to_numpy()
    if np.ma.is_masked(values) or hasattr(values, "tocsr"):
        raise InputError(f"{taker} takes a plain array, not a masked or a sparse one")
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError(f"{taker} takes an array: {error}") from None


def _joined(
    build: Any, kept: list[str], labels: list[str], start: int, part: Partition, values: Array
) -> Any:
    part.require_rows(len(values))
    return build(part.metadata.select(kept), values, labels, start)


def _pandas_frame(metadata: pa.Table, values: Array, labels: list[str], start: int) -> pd.DataFrame:
    # Left to itself, pandas would take text for `str` in some partitions and not in others.
    dtype = object if values.dtype.kind in "OU" else None
    columns = pandas_frame(metadata), pd.DataFrame(to_host(values), columns=labels, dtype=dtype)
    frame = pd.concat(columns, axis=1)
    return frame.set_axis(pd.RangeIndex(start, start + len(frame)))


def _cudf_frame(metadata: pa.Table, values: Array, labels: list[str], start: int) -> Any:
    import cudf

    frame = cudf_frame(metadata)
    for index, label in enumerate(labels):
        column = values[:, index].copy()
        text = column.dtype.kind in "OU"
        frame[label] = cudf.Series(column.tolist(), dtype=str) if text else cudf.Series(column)
    frame.index = cudf.RangeIndex(start, start + len(frame))
    return frame
