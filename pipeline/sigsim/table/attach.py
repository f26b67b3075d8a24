"""`with_metadata`: a left join that keeps the table's order, and shuffles no signature.

The keys are matched here, once. Each partition then gets just its own rows of the metadata.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import Delayed

from sigsim.errors import InputError, listed
from sigsim.runtime.tasks import mapped, task
from sigsim.table.metadata import ARROW_ERRORS, common_type, find_column, free_name
from sigsim.table.partition import Partition
from sigsim.table.sources import Needs, Source, Step
from sigsim.table.space import loose
from sigsim.table.table import Table


class Metadata(NamedTuple):
    name: str
    table: pa.Table
    key: str | None
    row_labels: pa.Array | None = None  # a frame's index, if it is text without a name


class _Keys(NamedTuple):
    """Of one partition."""

    values: pa.ChunkedArray
    source_rows: np.ndarray | None


class _Attached(Step):
    def __init__(
        self, parent: Source, key: str, keys: Sequence[_Keys], added: pa.Table, rows: pa.Array
    ) -> None:
        lengths = [len(each.values) for each in keys]
        super().__init__(parent, lengths)
        self._key, self._keys = key, keys
        starts = accumulate(lengths, initial=0)
        self._added = [added.take(rows[a : a + n]) for a, n in zip(starts, lengths, strict=False)]

    def partitions(self, needs: Needs) -> list[Delayed]:
        ours = [name for name in self._added[0].column_names if name in needs.columns]
        theirs = tuple(name for name in needs.columns if name not in ours)
        if not ours:
            return self._parent.partitions(needs)
        parts = self._parent.partitions(needs._replace(columns=(*theirs, self._key)))
        return [
            task(
                "with-metadata", partial(_attach, self._key, keys.values, added.select(ours)), part
            )
            for part, keys, added in zip(parts, self._keys, self._added, strict=True)
        ]


def attach(table: Table, metadata: Metadata, *, by_key: bool) -> Table:
    """The key is matched to the table's column of the same name, or else to its ids."""
    key, names = table.id_column, table.schema.names
    if by_key and metadata.key and loose(metadata.key) in map(loose, names):
        key = find_column(metadata.key, names, table.name)
    parts = table.source.partitions(Needs((key,), signatures=False))
    keys = table.source.compute(mapped("keys", partial(_keys, key), parts))
    chunks = [chunk for each in keys for chunk in each.values.chunks]
    values = pa.chunked_array(chunks, table.schema.field(key).type)
    if by_key:
        rows, repeated = _matched_rows(values, table, metadata), metadata.key
    else:
        rows = pa.array(_positions(keys, table, metadata))
        repeated = _repeated_ids(values, rows, table, metadata)
    added = _renamed(metadata.table.drop_columns([repeated] if repeated else []), table, metadata)
    if not added.num_columns:
        return table
    return table.after_step(
        partial(attach, metadata=metadata, by_key=by_key),
        source=_Attached(table.source, key, keys, added, rows),
        schema=pa.schema([*table.schema, *added.schema]),
        attached=table.attached.union(added.column_names),
    )


def _keys(key: str, part: Partition) -> _Keys:
    return _Keys(part.metadata[key], part.source_rows)


def _attach(key: str, keys: pa.ChunkedArray, added: pa.Table, part: Partition) -> Partition:
    found = part.metadata[key]
    if not found.equals(keys) and not _as_text(found).equals(_as_text(keys)):  # NaN is not NaN
        advice = "its source changes between reads, so persist() it before with_metadata"
        raise InputError(f"{part.origin.source} has other rows than it had; {advice}")
    columns = [*part.metadata.columns, *added.columns]
    names = [*part.metadata.column_names, *added.column_names]
    return replace(part, metadata=pa.table(columns, names=names))


def _matched_rows(values: pa.ChunkedArray, table: Table, metadata: Metadata) -> pa.Array:
    ours, theirs = _comparable(values, metadata.table[metadata.key], metadata)
    counts = pc.value_counts(theirs.drop_null())
    if len(twice := counts.field("values").filter(pc.greater(counts.field("counts"), 1))):
        keys = listed(twice[:6].to_pylist(), 5)
        raise InputError(f"{metadata.name} has more than one row for the {metadata.key} {keys}")
    rows = pc.index_in(ours, theirs.combine_chunks(), skip_nulls=True).combine_chunks()
    unmatched = listed(ours.filter(rows.is_null())[:3].to_pylist())
    if rows.null_count == len(rows) > 0:
        raise InputError(
            f"no row of {table.name} matches column {metadata.key!r} of {metadata.name}: "
            f"the keys {unmatched} are not among {listed(theirs[:3].to_pylist())} and so on"
        )
    if rows.null_count:
        warnings.warn(
            f"{rows.null_count:,} of the {len(rows):,} rows of {table.name} have no match in "
            f"{metadata.name}, and get nulls; the first are {unmatched}",
            stacklevel=4,
        )
    return rows


def _comparable(
    ours: pa.ChunkedArray, theirs: pa.ChunkedArray, metadata: Metadata
) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """Keys of two types, but for timestamps, are compared as text: 7 matches "7", not "007"."""
    try:
        if any(map(pa.types.is_nested, kinds := (ours.type, theirs.type))):
            raise pa.ArrowTypeError
        if all(map(pa.types.is_timestamp, kinds)) and ours.type.tz == theirs.type.tz:
            kind = common_type(*kinds)  # as text, their units would differ
            return ours.cast(kind), theirs.cast(kind)
        same = ours.type == theirs.type != pa.null()
        return (ours, theirs) if same else (_as_text(ours), _as_text(theirs))
    except ARROW_ERRORS:
        fault = f"holds {theirs.type}, which cannot be matched to {ours.type}"
        raise InputError(f"column {metadata.key!r} of {metadata.name} {fault}") from None


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(column.type):  # pandas makes floats of integers that have gaps
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64())
    return column.cast(pa.large_string())


def _positions(keys: Sequence[_Keys], table: Table, metadata: Metadata) -> np.ndarray:
    """The table's rows as they are, or as they were before any filter or skip."""
    rows, given = sum(len(each.values) for each in keys), metadata.table.num_rows
    if rows == given:
        return np.arange(rows)
    lengths = [length for each in table.inputs for length in each.lengths if length is not None]
    if len(lengths) != len(keys) or sum(lengths) != given:
        counts = f"{metadata.name} has {given:,} rows, but {table.name} has {rows:,}"
        raise InputError(f"{counts}; to match them by a column, name it with on (--metadata-on)")
    starts = accumulate(lengths, initial=0)
    return np.concatenate(
        [
            start + (np.arange(len(values)) if kept is None else kept)
            for start, (values, kept) in zip(starts, keys, strict=False)
        ]
    )


def _repeated_ids(
    ids: pa.ChunkedArray, rows: pa.Array, table: Table, metadata: Metadata
) -> str | None:
    """The column that repeats the table's ids. If one has them in another order, that is a trap."""
    if not table.has_ids or not len(ids):
        return None
    names = metadata.table.column_names
    if metadata.row_labels is not None and _is_reordered(
        ids, metadata.row_labels.take(rows), fully=False
    ):
        advice = "give the index a name, and set on to that"
        raise InputError(f"the index of {metadata.name} has the ids in another order; {advice}")
    for name, column in zip(names, metadata.table.columns, strict=True):
        marked = name in (metadata.key, table.id_column)
        likely = marked or name == names[0] or column.type == pa.large_string()
        if not likely or pa.types.is_nested(column.type):
            continue
        ours, theirs = _comparable(ids, column.take(rows), metadata._replace(key=name))
        if marked and ours.equals(theirs):
            return name
        if _is_reordered(ours, theirs.combine_chunks(), fully=not marked):
            raise InputError(
                f"column {name!r} of {metadata.name} has the ids of {table.name} in another "
                f"order, so rows cannot be paired by position; set on={name!r} (--metadata-on)"
            )
    return None


def _is_reordered(ids: pa.ChunkedArray, labels: pa.Array, *, fully: bool) -> bool:
    if ids.type != labels.type or ids.equals(pa.chunked_array([labels])):
        return False
    return (pc.all if fully else pc.any)(pc.is_in(ids, labels)).as_py()


def _renamed(added: pa.Table, table: Table, metadata: Metadata) -> pa.Table:
    names = added.column_names
    for place, name in enumerate(added.column_names):
        if name in table.schema.names:
            names[place] = free_name(name, "metadata", [*table.schema.names, *names])
            moved = f"so that of {metadata.name} is named {names[place]!r}"
            warnings.warn(f"{table.name} has a column {name!r} already, {moved}", stacklevel=4)
    return added.rename_columns(names)
