"""Signatures in a pandas, cuDF, Dask or Dask-cuDF frame."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.base import is_dask_collection
from dask.delayed import Delayed

from sigsim.errors import InputError
from sigsim.inputs.columns import SAMPLE_ROWS, Layout, find_layout
from sigsim.inputs.options import Options, row_ranges
from sigsim.inputs.pieces import DEFAULT_ID, Contents, Loaded, Piece
from sigsim.runtime.devices import Device
from sigsim.runtime.engine import compute
from sigsim.table.metadata import arrow_table, is_cudf, require_distinct
from sigsim.table.partition import Origin
from sigsim.table.sources import Needs, task

NAME = "the frame"


def is_frame(value: object) -> bool:
    return isinstance(value, pd.DataFrame) or (
        (is_cudf(value) or is_dask_collection(value)) and hasattr(value, "columns")
    )


def frame_contents(frame: Any, options: Options, name: str = NAME) -> Contents:
    if not is_frame(frame):
        found = type(frame).__name__
        raise InputError(f"from_frame takes a pandas, cuDF or Dask DataFrame, not {found}")
    if is_dask_collection(frame):
        return _dask_contents(frame, options, name)
    frame = with_plain_columns(frame, name)
    if is_cudf(frame):
        layout = _layout(_sample(frame), options, name, from_cudf=True)
    else:
        frame = arrow_table(frame, frame.columns)  # whole, so that all partitions share types
        layout = _layout(frame, options, name, from_cudf=False)
    pieces = [
        Piece(partial(_load, layout, frame=_rows(frame, a, b)), Origin(name, a), b - a)
        for a, b in row_ranges(len(frame), options.rows_a_partition(layout.row_bytes))
    ]
    return layout.contents(name, pieces)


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
    surveys = [task("survey", _survey, part) for part in parts]
    lengths: Sequence[int | None]
    if has_ids:
        lazily = (compute([survey], gpu=gpu)[0][1] for survey in surveys)
        sample, lengths = _first_with_rows(lazily), [None] * len(parts)
    else:  # positions serve as ids, so every partition has to be counted
        lengths, samples = zip(*compute(surveys, gpu=gpu), strict=True)
        sample = _first_with_rows(samples)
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


def _sample(frame: Any) -> pa.Table:
    head = frame.head(SAMPLE_ROWS)
    if is_cudf(frame):
        return arrow_table(head, head.columns)
    # Python objects have no declared type, so all of a column has to be looked at.
    typed = {
        name: (frame if kind == "object" else head)[name] for name, kind in frame.dtypes.items()
    }
    columns = {name: arrow_table(typed, [name])[name] for name in typed}
    return pa.table({name: values.take(np.arange(len(head))) for name, values in columns.items()})


def _survey(frame: Any) -> tuple[int, pa.Table]:
    return len(frame), _sample(with_plain_columns(frame, NAME))


def _first_with_rows(samples: Any) -> pa.Table:
    for sample in samples:
        if sample.num_rows:
            break
    return sample


def _rows(frame: Any, start: int, stop: int) -> Any:
    return (
        frame.slice(start, stop - start) if isinstance(frame, pa.Table) else frame.iloc[start:stop]
    )


def _load(layout: Layout, needs: Needs, device: Device, frame: Any) -> Loaded:
    if not isinstance(frame, pa.Table):
        frame = with_plain_columns(frame, NAME)
    signatures = None
    if needs.signatures and is_cudf(frame):
        signatures = layout.from_cudf(frame)
    elif needs.signatures:
        signatures = layout.from_arrow(arrow_table(frame, layout.signature))
    return Loaded(len(frame), signatures, arrow_table(frame, needs.columns))
