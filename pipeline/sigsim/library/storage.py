"""How signatures become columns of a library's Parquet files, and back."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sigsim.errors import InputError
from sigsim.inputs.layout import HashedLayout, Layout
from sigsim.table.metadata import free_name
from sigsim.table.space import Form
from sigsim_kernels.blocks import BitBlock, Block, pack


class Storage(NamedTuple):
    form: Form
    dtype: np.dtype
    width: int
    columns: tuple[str, ...]  # for sparse rows, the features and their values

    @staticmethod
    def planned(form: Form, dtype: np.dtype, width: int, taken: Container[str]) -> Storage:
        if form is Form.BITS or dtype.kind == "b":
            dtype = np.dtype(np.uint8)
        elif dtype == np.float16:  # which cuDF lacks
            dtype = np.dtype(np.float32)
        names = ("signature", "counts") if form is Form.SPARSE else ("signature",)
        return Storage(form, dtype, width, tuple(free_name(n, "sigsim", taken) for n in names))

    @property
    def fields(self) -> list[pa.Field]:
        values = pa.list_(pa.from_numpy_dtype(self.dtype))
        types = {
            Form.BITS: [pa.binary(self._row_octets)] if self.form is Form.BITS else [],
            Form.DENSE: [values],
            Form.SPARSE: [pa.list_(pa.uint32() if self.width <= 2**32 else pa.uint64()), values],
        }
        return [pa.field(*each) for each in zip(self.columns, types[self.form], strict=True)]

    @property
    def _row_octets(self) -> int:
        return -(-self.width // 8)

    def row_bytes(self, block: Block) -> float:
        """Once they are decoded; the mean, where rows differ."""
        if self.form is not Form.SPARSE:
            return self._row_octets if self.form is Form.BITS else self.width * self.dtype.itemsize
        entries = block.totals.sum() if isinstance(block, BitBlock) else block.arrays[0].size
        feature = self.fields[0].type.value_type.byte_width
        return int(entries) * (feature + self.dtype.itemsize) / max(1, block.rows)

    def layout(self) -> Layout:
        types, packed = tuple(field.type for field in self.fields), self.form is Form.BITS
        cells = {Form.BITS: self._row_octets, Form.DENSE: self.width, Form.SPARSE: 1}[self.form]
        kind = HashedLayout if self.form is Form.SPARSE else Layout
        return kind(self.columns, types, True, cells, self.dtype, packed, self.width, None, None)

    def arrays(self, block: Block, source: str) -> list[pa.Array]:
        """From a block on the host."""
        if self.form is Form.BITS:
            return [self._bits(block, source)]
        if self.form is Form.DENSE:
            starts, leaves = np.arange(block.rows + 1) * self.width, [block.to_dense().ravel()]
        else:
            values, columns, starts, _ = block.to_csr()
            leaves = [columns, values]
        offsets, lists = pa.array(starts, pa.int32()), []
        for field, each in zip(self.fields, leaves, strict=True):
            stored = each.astype(field.type.value_type.to_pandas_dtype(), copy=False)
            if stored is not each and (stored.astype(each.dtype) != each).any():
                raise InputError(f"{source} has values that the library's {self.dtype} cannot hold")
            lists.append(pa.ListArray.from_arrays(offsets, stored))
        return lists

    def _bits(self, block: Block, source: str) -> pa.Array:
        if not isinstance(block, BitBlock) and not np.isin(block.arrays[0], (0, 1)).all():
            raise InputError(f"{source} has values other than 0 and 1, but the library holds bits")
        words = (
            block.words_in_row_order() if isinstance(block, BitBlock) else pack(block.to_dense())
        )
        octets = np.ascontiguousarray(words.view(np.uint8)[:, : self._row_octets])
        buffers = [None, pa.py_buffer(octets.ravel())]
        return pa.Array.from_buffers(pa.binary(self._row_octets), block.rows, buffers)
