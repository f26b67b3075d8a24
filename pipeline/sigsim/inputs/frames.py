"""Signatures in a pandas, cuDF, Dask or Dask-cuDF frame."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dask.base import is_dask_collection
from dask.delayed import Delayed

from sigsim.errors import InputError, listed
from sigsim.inputs.bad_rows import sliced
from sigsim.inputs.columns import SAMPLE_ROWS, find_layout
from sigsim.inputs.layout import Layout
from sigsim.inputs.options import Options, row_ranges
from sigsim.inputs.pieces import DEFAULT_ID, Contents, Loaded, Piece
from sigsim.runtime.devices import Device
from sigsim.runtime.engine import compute
from sigsim.runtime.tasks import mapped
from sigsim.table.metadata import arrow_table, is_cudf, require_distinct, to_arrow
from sigsim.table.partition import Origin
from sigsim.table.sources import Needs
from sigsim_kernels.errors import BadRowError

NAME = "the frame"


def is_frame(value: object) -> bool:
    return isinstance(value, pd.DataFrame) or (
        (is_cudf(value) or is_dask_collection(value))
        and hasattr(value, "columns")
        and getattr(value, "ndim", 2) == 2
    )


def frame_contents(frame: Any, options: Options, name: str = NAME) -> Contents:
    if not is_frame(frame):
        found = type(frame).__name__
        raise InputError(f"from_frame takes a pandas, cuDF or Dask DataFrame, not {found}")
    if is_dask_collection(frame):
        return _dask_contents(frame, options, name)._replace(on_host=not is_cudf(frame._meta))
    frame = with_plain_columns(frame, name)
    if is_cudf(frame):
        layout = _layout(_sample(frame), options, name, from_cudf=True)
    else:
        frame = arrow_table(frame, frame.columns)  # whole, so that all partitions share types
        layout = _layout(frame, options, name, from_cudf=False)
    layout = layout.sized_by(partial(_count_values, frame), len(frame))
    pieces = [
        Piece(partial(_load, layout, frame=sliced(frame, a, b)), Origin(name, a), b - a)
        for a, b in row_ranges(len(frame), options.rows_a_partition(layout.row_bytes))
    ]
    return layout.contents(name, pieces)._replace(on_host=not is_cudf(frame))


def with_plain_columns(frame: Any, source: str) -> Any:
    """The frame with text for column names, and a named index as a column."""
    levels = [level for level in frame.index.names if level is not None]
    if levels and not set(levels) & set(frame.columns):
        frame = frame.reset_index(level=levels)
    names = [str(name) for name in frame.columns]
    require_distinct(names, source)
    if names != list(frame.columns):
        frame = frame.copy(deep=False)
        frame.columns = names
    return frame


def _dask_contents(frame: Any, options: Options, name: str) -> Contents:
    # Signatures and metadata come from the same partition: Dask may split two selections apart.
    parts: list[Delayed] = frame.to_delayed()
    gpu = is_cudf(frame._meta)
    names = with_plain_columns(frame._meta, name).columns
    has_ids = options.id is not None or DEFAULT_ID in names
    surveys = mapped("survey", _survey, parts)
    lengths: Sequence[int | None]
    if has_ids:
        lazily = (compute([survey], gpu=gpu)[0][1] for survey in surveys)
        sample, lengths = _typed_sample(lazily), [None] * len(parts)
    else:  # positions serve as ids, so every partition has to be counted
        lengths, samples = zip(*compute(surveys, gpu=gpu), strict=True)
        sample = _typed_sample(samples)
    layout = _layout(sample, options, name, from_cudf=gpu)
    pieces = [
        Piece(partial(_load, layout), Origin(f"{name}, partition {number}"), rows, (part,))
        for number, (part, rows) in enumerate(zip(parts, lengths, strict=True))
    ]
    return layout.contents(name, pieces)


def _layout(sample: pa.Table, options: Options, name: str, *, from_cudf: bool) -> Layout:
    def first_rows(column: str) -> pa.ChunkedArray:
        return sample[column][:SAMPLE_ROWS]

    return find_layout(sample.schema, first_rows, options, name, from_cudf=from_cudf)


def _count_values(frame: Any, name: str) -> int:
    return len(frame[name].list.leaves if is_cudf(frame) else pc.list_flatten(frame[name]))


def _sample(frame: Any) -> pa.Table:
    head = frame.head(SAMPLE_ROWS)
    if is_cudf(frame):
        return arrow_table(head, head.columns)
    # Python objects have no declared type, so all of a column has to be looked at.
    rows = np.arange(len(head))
    return pa.table(
        {
            name: to_arrow((frame if kind == "object" else head)[name], name).take(rows)
            for name, kind in frame.dtypes.items()
        }
    )


def _survey(frame: Any) -> tuple[int, pa.Table]:
    return len(frame), _sample(with_plain_columns(frame, NAME))


def _typed_sample(samples: Iterable[pa.Table]) -> pa.Table:
    """The first sample with rows. A column of only nulls takes its type from a later one."""
    chosen = pa.table({})
    for sample in samples:
        chosen = chosen if chosen.num_rows else sample
        for index, field in enumerate(chosen.schema):
            if field.type == pa.null() and field.name in sample.column_names:
                nulls = pa.nulls(chosen.num_rows, sample[field.name].type)
                chosen = chosen.set_column(index, field.name, nulls)
        if chosen.num_rows and pa.null() not in chosen.schema.types:
            break
    return chosen


def _load(layout: Layout, needs: Needs, device: Device, frame: Any) -> Loaded:
    if not isinstance(frame, pa.Table):
        frame = with_plain_columns(frame, NAME)
        if missing := {*layout.signature, *needs.columns}.difference(frame.columns):
            raise BadRowError(0, f"the partition lacks {listed(sorted(missing))}")
    metadata = arrow_table(frame, needs.columns)
    if not needs.signatures:
        return Loaded(len(frame), None, metadata)
    if is_cudf(frame):
        columns = frame[list(layout.signature)]
        layout.require_like(columns.head(0).to_arrow().schema, len(frame))
    else:
        columns = arrow_table(frame, layout.signature)
        layout.require_like(columns.schema, len(frame))
    return layout.loaded(columns, metadata)
