"""The workers' share of a write: partitions become drafts of parts, and small drafts are merged."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sigsim.errors import InputError, SigsimError
from sigsim.inputs.files import File
from sigsim.inputs.options import Options, row_ranges
from sigsim.library.digests import rows_sum
from sigsim.library.manifest import BATCH, Part
from sigsim.library.parts import write_part
from sigsim.library.storage import Storage
from sigsim.table.metadata import conformed
from sigsim.table.partition import Partition
from sigsim.table.space import Form
from sigsim_kernels.blocks import subset
from sigsim_kernels.features import rearranged


class Positions(NamedTuple):
    """Of a source's first row, where they serve as ids."""

    in_table: int
    in_library: int


class Drafts(NamedTuple):
    parts: list[Part]
    rows_sum: int


@dataclass(frozen=True)
class Drafter:
    staging: File
    schema: pa.Schema
    storage: Storage
    names: dict[str, str]
    places: np.ndarray | None
    batch: int | None = None  # None for rows that have one already

    def __call__(self, positions: Positions | None, part: Partition) -> Drafts:
        if self.staging.local and not (staging := Path(self.staging.path)).is_dir():
            raise SigsimError(f"the workers must share the folder {staging.parent}")
        whole, source = part.block.moved(gpu=False), part.origin.source
        parts, total = [], 0
        step = Options().rows_a_partition(self.storage.row_bytes(whole))
        for start, stop in row_ranges(part.rows, step) if part.rows else ():
            block = rearranged(
                subset(whole, np.arange(start, stop)), self.places, self.storage.width
            )
            arrays = self.storage.arrays(block, source)
            table = self._stored_metadata(part.metadata[start:stop], source)
            if self.batch is not None:
                own = _shifted(table, -positions.in_table if positions else 0).drop_columns(BATCH)
                total += rows_sum(block, arrays[0] if self.storage.form is Form.BITS else None, own)
            table = _shifted(table, positions.in_library - positions.in_table if positions else 0)
            for field, array in zip(self.storage.fields, arrays, strict=True):
                table = table.append_column(field, array)
            parts.append(write_part(table, self.storage, self.staging))
        return Drafts(parts, total)

    def _stored_metadata(self, metadata: pa.Table, source: str) -> pa.Table:
        given = {stored: metadata[name] for name, stored in self.names.items()}
        if self.batch is not None:
            given[BATCH] = pa.repeat(self.batch, len(metadata))
        columns = []
        for name, kind in zip(self.schema.names, self.schema.types, strict=True):
            column = (
                conformed(given[name], kind) if name in given else pa.nulls(len(metadata), kind)
            )
            if column is None:
                raise InputError(f"{source}: column {name!r} has values that {kind} cannot hold")
            columns.append(column)
        return pa.table(columns, schema=self.schema)


def _shifted(metadata: pa.Table, shift: int) -> pa.Table:
    """Ids that are positions."""
    if not shift:
        return metadata
    return metadata.set_column(0, metadata.schema[0], pc.add(metadata[0], shift))


def merge(parts: Sequence[Part], storage: Storage, schema: pa.Schema, staging: File) -> Part:
    tables = [schema.empty_table()]
    for part in parts:
        with staging.inside(part.file).open() as stream:
            tables.append(
                pq.ParquetFile(stream, page_checksum_verification=True).read().cast(schema)
            )
    # The drafts stay until the end, since a task may be run twice.
    return write_part(pa.concat_tables(tables), storage, staging)
