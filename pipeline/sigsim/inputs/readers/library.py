"""A `.sigs` library, as its manifest was when it was opened."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sigsim.errors import InputError, is_transient
from sigsim.inputs.files import File
from sigsim.inputs.options import MOST_PARTITION_ROWS, PARTITION_BYTES, Options, row_ranges
from sigsim.inputs.pieces import Contents, Loaded, Piece
from sigsim.library import parts as stored
from sigsim.library.manifest import Manifest, Part, read_manifest
from sigsim.library.storage import Storage
from sigsim.runtime.devices import Device
from sigsim.table.metadata import ARROW_ERRORS
from sigsim.table.partition import Origin
from sigsim.table.sources import Needs
from sigsim.table.space import Form


def read_library(folder: File, options: Options) -> Contents:
    return library_contents(folder, read_manifest(folder), options)


def library_contents(folder: File, manifest: Manifest, options: Options) -> Contents:
    space, storage, schema = manifest.space, manifest.storage, manifest.schema
    for option in ("width", "ksize"):
        if (asked := getattr(options, option)) not in (None, getattr(space, option)):
            raise InputError(f"{folder.name} has {space}, but the {option} is set to {asked}")
    pieces, first = [], 0
    for parts, start, stop in _spans(manifest.parts, options.partition_rows):
        load = partial(_load, folder, storage, schema, parts, range(start, stop))
        pieces.append(Piece(load, Origin(folder.name, first), stop - start))
        first += stop - start
    count = len(manifest.batches)
    return Contents(
        folder.name,
        space,
        storage.dtype,
        storage.form,
        schema,
        schema.names[0],
        pieces,
        packed=storage.form is Form.BITS,
        notes=(f"{count:,} batch{'es' * (count != 1)}",),
        declared_packed=manifest.declared_packed,
        normalized=manifest.normalized,
        positions=manifest.positions,
        sources=frozenset(source.rows_digest for source in manifest.sources),
    )


def _spans(parts: Sequence[Part], most_rows: int | None) -> Iterator[tuple[list[Part], int, int]]:
    for run in runs_of(parts, most_rows or MOST_PARTITION_ROWS):
        rows = sum(part.rows for part in run)
        yield from ((run, *each) for each in row_ranges(rows, most_rows or max(1, rows)))


def runs_of(parts: Sequence[Part], most_rows: int = MOST_PARTITION_ROWS) -> list[list[Part]]:
    """Neighbours that together are no larger than a partition."""
    runs: list[list[Part]] = []
    rows, size = 0, 0
    for part in parts:
        rows, size = rows + part.rows, size + part.signature_bytes
        if not runs or rows > most_rows or size > PARTITION_BYTES:
            runs.append([])
            rows, size = part.rows, part.signature_bytes
        runs[-1].append(part)
    return runs


def _load(
    folder: File,
    storage: Storage,
    schema: pa.Schema,
    parts: Sequence[Part],
    rows: range,
    needs: Needs,
    device: Device,
) -> Loaded:
    columns = [*needs.columns, *storage.columns * needs.signatures]
    if not needs.signatures or len(rows) < sum(part.rows for part in parts) or not rows:
        table = pa.concat_tables([_some_pages(folder, part, columns, rows) for part in parts])
        signatures = table
    elif device.cudf:
        from cupyx import empty_pinned

        files = [stored.checked_bytes(folder, part, empty_pinned) for part in parts]
        metadata = stored.start_decoding(files, needs.columns)
        signatures, table = stored.decode_on_gpu(files, storage.columns), metadata()
    else:
        files = [stored.checked_bytes(folder, part, np.empty) for part in parts]
        signatures = table = stored.start_decoding(files, columns)()
    # Parquet lacks a few of Arrow's types, such as times in seconds.
    table = table.select(needs.columns).cast(pa.schema(map(schema.field, needs.columns)))
    if not needs.signatures:
        return Loaded(table.num_rows, None, table)
    return storage.layout().loaded(signatures, table)


def _some_pages(folder: File, part: Part, columns: list[str], rows: range) -> pa.Table:
    """For less than the whole file, Parquet's own checksums serve.

    Several parts are never split, so for those `rows` covers each.
    """

    def read(stream: IO[bytes]) -> pa.Table:
        try:
            parquet = pq.ParquetFile(stream, page_checksum_verification=True)
            groups = range(parquet.num_row_groups)
            stops = np.cumsum([0, *(parquet.metadata.row_group(n).num_rows for n in groups)])
            wanted = [n for n in groups if stops[n] < rows.stop and stops[n + 1] > rows.start]
            table = parquet.read_row_groups(wanted, columns).select(columns)
            table.validate(full=True)
            if stops[-1] != part.rows:
                raise pa.ArrowInvalid(f"it has {stops[-1]:,} rows, not {part.rows:,}")
        except (*ARROW_ERRORS, OSError, KeyError, UnicodeDecodeError) as error:
            if is_transient(error):
                raise
            raise stored.damaged(folder, part, " ".join(str(error).split())) from None
        return table.slice(rows.start - stops[wanted[0]] if wanted else 0, len(rows))

    return stored.read_part(folder, part, read)
