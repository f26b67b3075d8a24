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
from sigsim.inputs.options import Options, row_ranges
from sigsim.library.digests import rows_sum
from sigsim.library.manifest import BATCH, Part
from sigsim.library.parts import write_part
from sigsim.library.storage import Storage
from sigsim.table.metadata import conformed
from sigsim.table.partition import Partition
from sigsim_kernels.blocks import Block, subset
from sigsim_kernels.features import rearranged


class Drafts(NamedTuple):
    parts: list[Part]
    rows_sum: int


@dataclass(frozen=True)
class Drafter:
    staging: Path
    schema: pa.Schema
    storage: Storage
    names: dict[str, str]
    places: np.ndarray | None
    batch: int | None = None  # None for rows that have one already
    own_storage: Storage | None = None  # as the source alone would be stored, for its digest

    def __call__(self, id_shift: int | None, part: Partition) -> Drafts:
        """`id_shift` is for ids that are positions."""
        if not self.staging.is_dir():
            raise SigsimError(f"the workers must share the folder {self.staging.parent}")
        whole, source = part.block.moved(gpu=False), part.origin.source
        parts, total = [], 0
        step = Options().rows_a_partition(self.storage.row_bytes(whole))
        for start, stop in row_ranges(part.rows, step) if part.rows else ():
            block, metadata = subset(whole, np.arange(start, stop)), part.metadata[start:stop]
            aligned = rearranged(block, self.places, self.storage.width)
            arrays = self.storage.arrays(aligned, source)
            total += self._sum(block, arrays, metadata, id_shift is None, source)
            columns = [*self._columns(metadata, id_shift, source), *arrays]
            table = pa.table(columns, schema=pa.schema([*self.schema, *self.storage.fields]))
            parts.append(write_part(table, self.storage, self.staging))
        return Drafts(parts, total)

    def _columns(self, metadata: pa.Table, id_shift: int | None, source: str) -> list[pa.Array]:
        given = {stored: metadata[name] for name, stored in self.names.items()}
        if id_shift:
            given[self.schema.names[0]] = pc.add(metadata[0], id_shift)
        if self.batch is not None:
            given[BATCH] = pa.repeat(self.batch, metadata.num_rows)
        columns = []
        for name, kind in zip(self.schema.names, self.schema.types, strict=True):
            column = (
                conformed(given[name], kind) if name in given else pa.nulls(len(metadata), kind)
            )
            if column is None:
                raise InputError(f"{source}: column {name!r} has values that {kind} cannot hold")
            columns.append(column)
        return columns

    def _sum(
        self, block: Block, arrays: list[pa.Array], metadata: pa.Table, has_ids: bool, source: str
    ) -> int:
        if self.own_storage is None:
            return 0
        if self.own_storage[:3] != self.storage[:3] or self.places is not None:
            arrays = self.own_storage.arrays(block, source)
        id_name, *others = self.names
        columns = {f"metadata {name}": metadata[name] for name in others}
        columns |= {f"signature {number}": array for number, array in enumerate(arrays)}
        return rows_sum(pa.table(columns | ({"id": metadata[id_name]} if has_ids else {})))


def merge(parts: Sequence[Part], storage: Storage, schema: pa.Schema, staging: Path) -> Part:
    paths, tables = [staging / part.file for part in parts], [schema.empty_table()]
    for path in paths:
        with pq.ParquetFile(path, page_checksum_verification=True) as draft:
            tables.append(draft.read().cast(schema))
    # The drafts stay until the end, since a task may be run twice.
    return write_part(pa.concat_tables(tables), storage, staging)
