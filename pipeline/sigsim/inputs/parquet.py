"""Parquet. With cuDF, signatures are decoded on the GPU; ids and metadata always by PyArrow.

Partitions are planned here from the footer. `dask_cudf.read_parquet` sizes them by encoded bytes,
so sparse lists can decode past cuDF's limit, and it cannot open a `fixed_size_list`.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from sigsim.errors import InputError
from sigsim.inputs.columns import SAMPLE_ROWS, Layout, find_layout
from sigsim.inputs.files import File
from sigsim.inputs.options import Options, row_ranges
from sigsim.inputs.pieces import Contents, Loaded, Piece
from sigsim.runtime.devices import Device
from sigsim.table.metadata import arrow_table
from sigsim.table.partition import Origin
from sigsim.table.sources import Needs

BATCH_ROWS = 1 << 14


class _Span(NamedTuple):
    """Whole row groups, or a part of one that is too large."""

    first_row: int
    rows: int
    groups: list[int]
    skipped: int | None = None  # for a part: the group's rows before it


def read_parquet(file: File, options: Options) -> Contents:
    with _opened(file, file.name) as parquet:
        fields = [f for f in parquet.schema_arrow if not f.name.startswith("__index_level_")]
        schema = pa.schema(f for f in fields if f.name != "__null_dask_index__")

        def first_rows(name: str) -> pa.ChunkedArray:
            batch = next(parquet.iter_batches(SAMPLE_ROWS, columns=[name]), None)
            return pa.chunked_array([] if batch is None else [batch[name]], schema.field(name).type)

        layout = find_layout(schema, first_rows, options, file.name)
        footer = parquet.metadata
    sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
    # cuDF reads variable-length bytes as text, and has no float16.
    kinds = {schema.field(name).type for name in layout.signature}
    by_cudf = (
        file.local
        and layout.cell_dtype != "float16"
        and not kinds & {pa.binary(), pa.large_binary()}
    )
    pieces = [
        Piece(
            partial(_load, file, layout, span, by_cudf),
            Origin(file.name, span.first_row),
            span.rows,
        )
        for span in _spans(sizes, options.rows_a_partition(layout.row_bytes))
    ]
    return layout.contents(file.name, pieces)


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
            yield pq.ParquetFile(file.path if file.local else handle, **options)
        except (pa.ArrowInvalid, OSError) as error:
            if isinstance(error, OSError) and (error.errno or type(error) is not OSError):
                raise  # the disk or the network failed, and may work next time
            cause = " ".join(str(error).split())
            raise InputError(f"{place}: the Parquet file is cut off or damaged ({cause})") from None


def _load(
    file: File, layout: Layout, span: _Span, by_cudf: bool, needs: Needs, device: Device
) -> Loaded:
    signatures = None
    place = f"{file.name}, rows {span.first_row} to {span.first_row + span.rows - 1}"
    with _opened(file, place) as parquet:
        metadata = _read(parquet, span, needs.columns)
        if needs.signatures and device.cudf and by_cudf and span.rows:
            signatures = layout.from_cudf(_read_on_gpu(file, parquet, span, layout.signature))
        elif needs.signatures:
            signatures = layout.from_arrow(_read(parquet, span, layout.signature))
    return Loaded(span.rows, signatures, arrow_table(metadata, needs.columns))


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
