"""Parquet. With cuDF, signatures are decoded on the GPU; ids and metadata always by PyArrow.

Partitions are planned here from the footer. `dask_cudf.read_parquet` sizes them by encoded bytes,
so sparse lists can decode past cuDF's limit, and it cannot open a `fixed_size_list`.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sigsim.errors import InputError, NoRowsError, is_transient
from sigsim.inputs.columns import SAMPLE_ROWS, find_layout
from sigsim.inputs.files import File
from sigsim.inputs.layout import Layout
from sigsim.inputs.molecules import MoleculeLayout
from sigsim.inputs.options import Options, row_ranges
from sigsim.inputs.pieces import Contents, Loaded, Piece
from sigsim.runtime.devices import Device
from sigsim.table.metadata import arrow_table, require_distinct
from sigsim.table.partition import Origin
from sigsim.table.sources import Needs

BATCH_ROWS = 1 << 14
UNNAMED_INDEXES = ("__index_level_", "__null_dask_index__")


class _Span(NamedTuple):
    """Whole row groups, or a part of one that is too large."""

    first_row: int
    rows: int
    groups: list[int]
    skipped: int | None = None  # for a part: the group's rows before it


class _Plan(NamedTuple):
    file: File
    layout: Layout
    ranges: dict[str, range]
    by_cudf: bool
    outline: tuple[int, ...]


def read_parquet(file: File, options: Options) -> Contents:
    with _opened(file, file.name) as parquet:
        footer, stored_ranges = parquet.metadata, _index_ranges(parquet.schema_arrow)
        schema, ranges = _columns(parquet)

        def first_rows(name: str) -> pa.ChunkedArray:
            batch = next(parquet.iter_batches(SAMPLE_ROWS, columns=[name]), None)
            return pa.chunked_array([] if batch is None else [batch[name]], schema.field(name).type)

        try:
            layout = find_layout(schema, first_rows, options, file.name)
        except InputError as error:  # without rows, pandas cannot give a column its type
            raise (error if footer.num_rows else NoRowsError(error)) from None
    layout = layout.sized_by(partial(_count_values, footer), footer.num_rows)
    # cuDF reads variable-length bytes as text, has no float16, and fails on other index ranges.
    by_cudf = (
        not isinstance(layout, MoleculeLayout)
        and not set(layout.types) & {pa.binary(), pa.large_binary()}
        and pa.float16() not in (getattr(kind, "value_type", kind) for kind in layout.types)
        and all(r.step == 1 and len(r) >= footer.num_rows for r in stored_ranges.values())
    )
    plan = _Plan(file, layout, ranges, file.readable_by_path and by_cudf, _outline(footer))
    sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
    pieces = [
        Piece(partial(_load, plan, span), Origin(file.name, span.first_row), span.rows)
        for span in _spans(sizes, options.rows_a_partition(layout.row_bytes))
    ]
    return layout.contents(file.name, pieces)


def parquet_table(file: File) -> pa.Table:
    """All of it, for metadata."""
    with _opened(file, file.name) as parquet:
        schema, ranges = _columns(parquet)
        require_distinct(schema.names, file.name)
        stored = parquet.read()
        stored.validate(full=True)
    columns = dict(zip(stored.column_names, stored.columns, strict=True))
    return arrow_table(columns | {name: np.asarray(r) for name, r in ranges.items()}, schema.names)


def _columns(parquet: pq.ParquetFile) -> tuple[pa.Schema, dict[str, range]]:
    """A named index counts as a column. The ranges are those that are stored as no column."""
    stored = parquet.schema_arrow
    ranges = {
        str(name): each
        for name, each in _index_ranges(stored).items()
        if name not in (None, *stored.names) and len(each) == parquet.metadata.num_rows
    }
    fields = [field for field in stored if not field.name.startswith(UNNAMED_INDEXES)]
    return pa.schema([*((name, pa.int64()) for name in ranges), *fields]), ranges


def _outline(footer: pq.FileMetaData) -> tuple[int, ...]:
    """Enough to notice that the spans were planned for another file."""
    return footer.num_rows, footer.num_row_groups, footer.serialized_size


def _count_values(footer: pq.FileMetaData, name: str) -> int:
    leaves = [n for n, leaf in enumerate(footer.schema) if leaf.path.startswith(f"{name}.")]
    groups = map(footer.row_group, range(footer.num_row_groups))
    return sum(group.column(leaf).num_values for group in groups for leaf in leaves)


def _index_ranges(schema: pa.Schema) -> dict[Any, range]:
    """pandas stores an index of evenly spaced integers in the footer, rather than as a column."""
    return {
        index["name"]: range(index["start"], index["stop"], index["step"])
        for index in (schema.pandas_metadata or {}).get("index_columns", ())
        if isinstance(index, dict)
    }


def _spans(sizes: Sequence[int], most: int) -> list[_Span]:
    spans: list[_Span] = []
    first_row = 0
    for group, size in enumerate(sizes):
        if size > most:
            spans += [_Span(first_row + a, b - a, [group], a) for a, b in row_ranges(size, most)]
        elif spans and (last := spans[-1]).skipped is None and last.rows + size <= most:
            spans[-1] = _Span(last.first_row, last.rows + size, [*last.groups, group])
        else:
            spans.append(_Span(first_row, size, [group]))
        first_row += size
    return spans or [_Span(0, 0, [])]


@contextmanager
def _opened(file: File, place: str) -> Iterator[pq.ParquetFile]:
    with file.open() as handle:
        try:
            # The buffer keeps PyArrow from loading a whole row group for the sake of a few rows.
            options = {"buffer_size": 1 << 20, "page_checksum_verification": True}
            yield pq.ParquetFile(file.path if file.readable_by_path else handle, **options)
        except (pa.ArrowInvalid, UnicodeDecodeError, OSError) as error:
            if is_transient(error):
                raise
            cause = " ".join(str(error).split())
            raise InputError(f"{place}: the Parquet file is cut off or damaged ({cause})") from None


def _load(plan: _Plan, span: _Span, needs: Needs, device: Device) -> Loaded:
    file, layout, ranges, by_cudf, outline = plan
    cells, stop = None, span.first_row + span.rows
    with _opened(file, f"{file.name}, rows {span.first_row} to {stop - 1}") as parquet:
        if _outline(parquet.metadata) != outline:
            raise file.changed()
        stored = _read(parquet, span, [name for name in needs.columns if name not in ranges])
        stored.validate(full=True)  # text may not be UTF-8
        metadata = dict(zip(stored.column_names, stored.columns, strict=True))
        for name, whole in ranges.items():
            metadata[name] = whole.start + whole.step * np.arange(span.first_row, stop)
        if needs.signatures and device.cudf and by_cudf and span.rows:
            cells = _read_on_gpu(file, parquet, span, layout.signature)
        elif needs.signatures:
            cells = _read(parquet, span, layout.signature)
            if isinstance(layout, MoleculeLayout):
                cells.validate(full=True)
    table = arrow_table(metadata, needs.columns)
    return Loaded(span.rows, None, table) if cells is None else layout.loaded(cells, table)


def _read(parquet: pq.ParquetFile, span: _Span, columns: Sequence[str]) -> pa.Table:
    if not columns:
        return pa.table({})
    if span.skipped is None:
        return parquet.read_row_groups(span.groups, list(columns))
    batches, start, stop = [], span.skipped, span.skipped + span.rows
    for batch in parquet.iter_batches(BATCH_ROWS, span.groups, list(columns)):
        if start < len(batch):
            batches.append(batch[max(0, start) : stop])
        start, stop = start - len(batch), stop - len(batch)
        if stop <= 0:
            break
    return pa.Table.from_batches(batches)


def _read_on_gpu(file: File, parquet: pq.ParquetFile, span: _Span, columns: Sequence[str]) -> Any:
    import cudf

    rows = {"skip_rows": span.first_row, "nrows": span.rows}
    try:
        return cudf.read_parquet(
            file.path, columns=list(columns), use_pandas_metadata=False, **rows
        )
    except RuntimeError:
        _read(parquet, span, columns)  # if the file is at fault, this says so
        raise
