"""Lists of feature ids and of their counts, from Arrow, cuDF, arrays and Python's collections."""

from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sigsim.errors import InputError
from sigsim.table.metadata import is_cudf, to_arrow
from sigsim.table.partition import Origin
from sigsim_kernels.arrays import Array, first_true, module_of, run_of, running_starts
from sigsim_kernels.blocks import HASHED_WIDTH, Csr
from sigsim_kernels.errors import BadRowError
from sigsim_kernels.hashed import hashed_rows

Lists = tuple[Array, Array]  # the values, and where each row's begin


def arrow_lists(column: Any) -> Lists:
    if not len(column):
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    refuse_null_signature(column, lambda: np.asarray(column.is_null()))
    starts = running_starts(np.asarray(pc.list_value_length(column)))
    leaves = pc.list_flatten(column)
    _refuse_null_leaves(leaves, lambda: np.asarray(leaves.is_null()), starts)
    return np.asarray(leaves) if len(leaves) else np.empty(0, np.uint8), starts


def cudf_lists(column: Any) -> Lists:
    if not len(column):
        return arrow_lists([])
    refuse_null_signature(column, lambda: column.isna().values)
    starts, leaves = running_starts(column.list.len().values), column.list.leaves
    _refuse_null_leaves(leaves, lambda: leaves.isna().values, starts)
    return leaves.values if len(leaves) else module_of(starts).empty(0, np.uint8), starts


def paired_lists(ids: Lists, counts: Lists | None = None) -> Csr:
    """The entries as given, for `hashed_matrix`. Without counts, each is 1."""
    columns, starts = ids
    xp = module_of(starts)
    values, own_starts = counts or (xp.ones(len(columns), np.uint8), starts)
    lengths, own_lengths = xp.diff(starts), xp.diff(own_starts)
    if (row := first_true(lengths != own_lengths)) is not None:
        raise BadRowError(row, f"it has {lengths[row]} feature ids, but {own_lengths[row]} counts")
    return Csr(values, columns, starts, HASHED_WIDTH)


def hashed_matrix(given: Array | Csr, width: int) -> Csr:
    """From entries in any order, or from a matrix whose cells are feature ids."""
    if not isinstance(given, Csr):
        given = paired_lists(
            (given.ravel(), module_of(given).arange(len(given) + 1) * given.shape[1])
        )
    counts, ids, starts, _ = given
    for values, kinds, wanted in (
        (ids, "iu", "feature ids must be whole"),
        (counts, "biuf", "counts must be"),
    ):
        if len(values) and values.dtype.kind not in kinds:
            raise BadRowError(given.row_of(0), f"{wanted} numbers, not {values.dtype}")
    return hashed_rows(ids, counts, starts, width)


def is_keyed(values: Any) -> bool:
    """Whether it is a dict or a set of feature ids, or a list of them, and so surely hashed."""
    if isinstance(values, list | tuple | pd.Series) and len(values):
        values = next((row for row in values if row is not None), None)
    return isinstance(values, Mapping | Set) and not any(isinstance(key, str) for key in values)


def listed_rows(values: Any, name: str) -> Csr:
    """From one row or a list of rows, each a dict of counts by id, or a list or a set of ids."""
    if is_cudf(values):
        values = values.to_pandas()
    if isinstance(values, str | bytes | pd.DataFrame) or not isinstance(values, Iterable):
        raise InputError(
            f"{name} must be lists or dicts of feature ids, not {type(values).__name__}"
        )
    if isinstance(values, pd.Series) and any(map(np.isscalar, values.iloc[:1])):
        raise InputError(
            f"{name} is a series of single values: pass its to_dict() for counts by feature id, "
            "or its to_numpy() for feature ids"
        )
    rows = [values] if isinstance(values, Mapping) else list(values)
    if not any(isinstance(row, Iterable) for row in rows) and (rows or isinstance(values, Set)):
        rows = [rows]
    ids, counts = [], []
    for number, row in enumerate(rows):
        if isinstance(row, str | bytes) or not isinstance(row, Iterable):
            raise InputError(
                f"{name}, row {number}: {row!r} is not a list or a dict of feature ids"
            )
        # Python's own integers, as NumPy's signed and unsigned ones would make floats together.
        ids.append([int(id) % 2**64 if _is_id(id) else _refuse_id(id, name, number) for id in row])
        counts.append(list(row.values()) if isinstance(row, Mapping) else [1] * len(ids[-1]))
    try:
        columns = pa.array(ids, pa.large_list(pa.uint64())), to_arrow(counts, "counts")
        return paired_lists(*map(arrow_lists, columns))
    except BadRowError as fault:
        raise Origin(name).error(fault, None) from None


def _is_id(value: Any) -> bool:
    return isinstance(value, int | np.integer) and -(2**63) <= int(value) < 2**64


def _refuse_id(value: Any, name: str, row: int) -> int:
    raise InputError(f"{name}, row {row}: the feature id {value!r} is not a 64-bit whole number")


def refuse_null_signature(column: Any, nulls: Callable[[], Array]) -> None:
    if column.null_count:
        raise BadRowError(int(nulls().argmax()), "the signature is null")


def _refuse_null_leaves(leaves: Any, nulls: Callable[[], Array], starts: Array) -> None:
    if leaves.null_count:
        row = run_of(starts, int(nulls().argmax()))
        raise BadRowError(row, "a feature id or its count is missing")
