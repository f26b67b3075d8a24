"""Ids and metadata. They are held as Arrow on the host, which leaves the GPU to the signatures."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence, Set
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.base import is_dask_collection

from sigsim.errors import InputError, require_columns
from sigsim.table.space import loose
from sigsim_kernels.arrays import on_gpu, to_host

FEW_ROWS = 64  # up to here, slicing rows out one by one is the fastest way
CELLS_A_SORTED_ROW = 8  # copying this many takes about as long as sorting one row
ARROW_ERRORS = (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError)

# pandas teaches Arrow its periods and intervals on first use. Until then, a stored 2020-01 is 600.
pa.array(pd.PeriodIndex([], freq="D"))


def is_cudf(value: object) -> bool:
    return type(value).__module__.partition(".")[0] == "cudf"


def is_unlabelled(index: pd.Index) -> bool:
    """Whether this is pandas' default. Any other range may be labels in another order."""
    return isinstance(index, pd.RangeIndex) and (index.start, index.step) == (0, 1)


def column_names(names: str | Iterable[object] | None) -> tuple[str, ...]:
    """One name or several, as text."""
    if names is None:
        return ()
    if isinstance(names, str) or not isinstance(names, Iterable):
        return (str(names),)
    return tuple(str(name) for name in names)


def require_distinct(names: Iterable[str], source: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{source} has {count} columns named {name!r}")


def find_column(wanted: str, names: Sequence[str], source: str) -> str:
    """The name as it is spelled there, if only its case or spaces differ."""
    if wanted in names:
        return wanted
    if len(alike := [name for name in names if loose(name) == loose(wanted)]) != 1:
        require_columns([wanted], names, source)
    return alike[0]


def by_loose_name(fields: Iterable[pa.Field], preferred: Iterable[str]) -> dict[str, pa.Field]:
    """Of two alike, as a user's Batch and a library's batch are, the preferred spelling."""
    wanted = set(preferred)
    return {loose(each.name): each for each in sorted(fields, key=lambda f: f.name in wanted)}


def free_name(name: str, prefix: str, taken: Container[str]) -> str:
    while name in taken:
        name = f"{prefix}_{name}"
    return name


def to_arrow(values: Any, name: str) -> pa.Array:
    """One column from a list, an array or a series of any library."""
    if isinstance(values, Set | Mapping | str | bytes):  # Arrow would take its keys or letters
        found = type(values).__name__
        raise InputError(f"column {name!r} must be a list with a value for each row, not {found}")
    if is_cudf(values):
        values = values.to_arrow()
    elif on_gpu(values):
        values = values.get()
    try:
        if not isinstance(values, pa.Array | pa.ChunkedArray):
            values = _inferred(values)
        if isinstance(values, pa.DictionaryArray):
            values = values.dictionary_decode()
        if values.type != plain_type(values.type):
            values = values.cast(plain_type(values.type))
    except (*ARROW_ERRORS, TypeError, OverflowError) as error:
        advice = "give it one type, or drop it"
        if "dict key" in str(error):
            advice = "for dicts of counts by feature id, use from_array"
        raise InputError(f"column {name!r} cannot be read ({error}); {advice}") from None
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def as_series(values: Any, rows: int, name: str) -> pd.Series:
    """A value for each of a table's rows, from a list, an array or a series of any library."""
    values = values.compute() if is_dask_collection(values) else values
    values = values.to_pandas() if is_cudf(values) else to_host(values)
    if not hasattr(values, "shape"):
        values = np.array(values, object)  # pandas would make floats of integers beside a None
    shape = values.shape
    if shape not in ((rows,), (rows, 1)):
        raise InputError(f"{name} have the shape {shape}, but the table has {rows:,} rows")
    series = pd.DataFrame(values).iloc[:, 0] if len(shape) == 2 else pd.Series(values)
    return pd.Series(pd.array(series.to_numpy())) if series.dtype == object else series


def arrow_table(columns: Mapping[str, Any], names: Iterable[str]) -> pa.Table:
    return pa.table({name: to_arrow(columns[name], name) for name in names})


def plain_type(kind: pa.DataType) -> pa.DataType:
    """One type for all text, and none that differs between partitions as categories do."""
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if pa.types.is_binary_view(kind):
        return pa.large_binary()
    return pa.large_string() if pa.types.is_string(kind) or pa.types.is_string_view(kind) else kind


def common_type(ours: pa.DataType, theirs: pa.DataType) -> pa.DataType:
    """Where there is none, one of `ARROW_ERRORS`."""
    pair = [pa.schema([("column", each)]) for each in (ours, theirs)]
    return pa.unify_schemas(pair, promote_options="permissive")[0].type


def conformed(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    """The column in the table's type for it, or None if that would change a value."""
    if column.type == kind:
        return column
    try:
        common = common_type(kind, column.type)
        return None if pa.types.is_floating(kind) and common != kind else column.cast(kind)
    except ARROW_ERRORS:
        return None


def stack(tables: Sequence[pa.Table]) -> pa.Table:
    return tables[0] if len(tables) == 1 else pa.concat_tables(tables)


def take(column: pa.ChunkedArray, rows: np.ndarray) -> pa.Array:
    """Arrow's own `take` first concatenates all the chunks, which pays only for many rows."""
    if len(rows) <= FEW_ROWS:
        cells = [chunk for row in rows.tolist() for chunk in column.slice(row, 1).chunks]
        return pa.concat_arrays(cells or [pa.array([], column.type)])
    if column.num_chunks == 1:
        return column.chunk(0).take(rows)
    if len(rows) * CELLS_A_SORTED_ROW >= len(column):
        return column.take(rows).combine_chunks()
    starts = np.cumsum([0, *map(len, column.chunks)])
    owners = starts[1:].searchsorted(rows, side="right")
    # NumPy sorts keys of up to 16 bits in linear time.
    order = np.argsort(owners.astype(np.min_scalar_type(len(starts))), kind="stable")
    shares = np.split(rows[order], np.bincount(owners).cumsum()[:-1])
    taken = [
        c.take(share - at) for c, share, at in zip(column.chunks, shares, starts, strict=False)
    ]
    back = np.empty_like(order)
    back[order] = np.arange(len(rows))
    return pa.concat_arrays(taken).take(back)


def to_pandas(columns: pa.Table | Mapping[str, Any]) -> pd.DataFrame:
    """From a table, or from Arrow and NumPy arrays by name."""
    if isinstance(columns, pa.Table):
        columns = dict(zip(columns.column_names, columns.columns, strict=True))
    frame = pd.DataFrame(dict(enumerate(map(_pandas_column, columns.values()))), copy=False)
    frame.columns = _labels(tuple(columns)).copy()
    return frame


@lru_cache(maxsize=64)
def _labels(names: tuple[str, ...]) -> pd.Index:
    """Cached, because making an index of text takes longer than the rest of a small frame."""
    return pd.Index(names)


def _inferred(values: Any) -> pa.Array:
    if isinstance(getattr(values, "dtype", None), pd.SparseDtype):
        values = np.asarray(values)
    elif isinstance(values, np.ndarray) and values.dtype.kind in "SU":
        values = values.astype(object)  # Arrow would stop at a NUL
    try:
        return pa.array(values, from_pandas=True)
    except OverflowError:  # Python integers of 2**63 and more, such as hashes and packed words
        nested = any(isinstance(value, list | tuple) for value in values)
        return pa.array(values, pa.list_(pa.uint64()) if nested else pa.uint64(), from_pandas=True)


def _pandas_column(column: Any) -> Any:
    if isinstance(column, np.ndarray):
        return column
    kind = column.type
    integer = pa.types.is_integer(kind)
    if column.null_count and (integer or pa.types.is_boolean(kind)):
        # Left to itself pandas makes these floats, which damages large ids.
        nullable = pd.array(np.empty(0, kind.to_pandas_dtype())).dtype
        return column.to_pandas(types_mapper={kind: nullable}.get)
    if integer or pa.types.is_floating(kind):
        return column.to_numpy(zero_copy_only=False).copy()  # Arrow's memory is read-only
    return column.to_pandas()
