"""What a model is to predict: a column of the table, or an array with a value for each row."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.base import is_dask_collection
from dask.delayed import Delayed

from sigsim.errors import InputError
from sigsim.runtime.tasks import task
from sigsim.table.metadata import free_name, is_cudf
from sigsim.table.partition import Partition
from sigsim.table.row_order import require_row_order
from sigsim.table.sources import Needs, Source, Step
from sigsim.table.table import Table
from sigsim_kernels.arrays import (
    Array,
    array_module,
    converted,
    first_true,
    module_of,
    on_gpu,
    to_device,
    to_host,
)
from sigsim_kernels.linear import in_stored_order

# A resident partition keeps its targets on the device, for as long as it lives.
_COLUMNS: WeakKeyDictionary[Partition, dict[str, Array]] = WeakKeyDictionary()


def checked_column(table: Table, name: str) -> str:
    (name,) = table.checked_columns([name])
    kind = table.schema.field(name).type
    numeric = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    if not any(test(kind) for test in (*numeric, pa.types.is_null)):
        found = str(kind).removeprefix("large_")
        raise InputError(f"the target must be numbers, but column {name!r} holds {found}")
    return name


def checked_array(table: Table, given: Any) -> Array:
    """On the device that has it, with a row for each of the table's. Nulls become NaN."""
    given = given.compute() if is_dask_collection(given) else given
    given = given.to_pandas() if is_cudf(given) else given
    require_row_order(table, given, "the target")
    try:
        if isinstance(given, pd.Series | pd.DataFrame):
            _require_numbers(*pd.DataFrame(given).infer_objects().dtypes)
            given = given.to_numpy(np.float64, na_value=np.nan)
        elif np.ma.isMaskedArray(given):
            given = np.ma.filled(given.astype(np.float64), np.nan)
        values = array_module(on_gpu(given)).asarray(given)
        if values.dtype == object:
            nulls = pd.isna(values)
            _require_numbers((known := np.array(values[~nulls].tolist())).dtype)
            values = np.full(values.shape, np.nan)
            values[~nulls] = known
        _require_numbers(values.dtype)
    except ValueError as error:
        raise InputError(f"the target must be a column's name or numbers: {error}") from None
    rows = table.rows
    if values.ndim not in (1, 2) or len(values) != rows or not values.size >= rows:
        raise InputError(
            f"the target has the shape {values.shape}, but {table.name} has {rows:,} rows"
        )
    return values


def _require_numbers(*dtypes: Any) -> None:
    for dtype in dtypes:
        if dtype.kind not in "biuf":
            raise ValueError(f"it holds {dtype}")


def with_columns(table: Table, values: Array) -> tuple[Table, list[str]]:
    """The table with each column of the values among its metadata, and their names."""
    matrix = (
        to_host(values)
        .reshape(len(values), -1 if len(values) else 1)
        .astype(np.float64, copy=False)
    )
    names = [free_name(f"target_{n}", "own", table.schema.names) for n in range(matrix.shape[1])]
    schema = pa.schema([*table.schema, *((name, pa.float64()) for name in names)])
    source = _WithColumns(table.source, table.row_starts(), names, matrix)
    return replace(table, source=source, schema=schema, reopen=None), names


def column_values(table: Table, name: str) -> np.ndarray:
    """The whole column, on the host."""
    return _as_floats(table.metadata([checked_column(table, name)])[0])


def checked_values(table: Table, y: Any) -> np.ndarray:
    """[row, target], on the host, from an array or from the names of columns."""
    if names := column_list(y):
        return np.column_stack([column_values(table, name) for name in names])
    values = to_host(checked_array(table, y)).astype(np.float64, copy=False)
    return values[:, None] if values.ndim == 1 else values


def one_target(table: Table, y: Any) -> np.ndarray:
    values = checked_values(table, y)
    if values.shape[1] != 1:
        raise InputError(f"this model takes one target a row, not {values.shape[1]}")
    if (row := first_true(np.isinf(values))) is not None:
        raise InputError(f"the target of row {row} is infinite")
    return values[:, 0]


def column_list(y: Any) -> list[str]:
    """Empty unless the target names columns."""
    names = [y] if isinstance(y, str) else y if isinstance(y, list | tuple) else []
    return list(names) if all(isinstance(name, str) for name in names) else []


def column_targets(name: str, part: Partition) -> Array:
    known = _COLUMNS.setdefault(part, {})
    if name not in known:
        known[name] = _arranged(part, _as_floats(part.metadata[name]))
    return known[name]


def array_targets(values: Array, starts: np.ndarray, part: Partition) -> Array:
    return _arranged(part, values[starts[part.number] : starts[part.number + 1]])


def _as_floats(column: pa.ChunkedArray) -> np.ndarray:
    return column.cast(pa.float64(), safe=False).to_numpy()


def _arranged(part: Partition, values: Array) -> Array:
    values = converted(to_device(values, gpu=on_gpu(part.block.arrays[0])), np.float64)
    if (row := first_true(module_of(values).isinf(values))) is not None:
        raise InputError(f"{part.origin.describe(part.source_row(row))}: the target is infinite")
    return in_stored_order(part.block, values)


class _WithColumns(Step):
    def __init__(
        self, parent: Source, starts: np.ndarray, names: list[str], matrix: np.ndarray
    ) -> None:
        super().__init__(parent, parent.lengths())
        self._names, self._pieces = names, [matrix[start:stop] for start, stop in pairwise(starts)]

    def partitions(self, needs: Needs) -> list[Delayed]:
        others = tuple(name for name in needs.columns if name not in self._names)
        parts = self._parent.partitions(needs._replace(columns=others))
        return [
            task("target", partial(_appended, self._names, piece), part)
            for piece, part in zip(self._pieces, parts, strict=True)
        ]


def _appended(names: list[str], values: np.ndarray, part: Partition) -> Partition:
    part.require_rows(len(values))
    metadata = part.metadata
    for name, column in zip(names, values.T, strict=True):
        metadata = metadata.append_column(name, pa.array(column))
    return replace(part, metadata=metadata)
