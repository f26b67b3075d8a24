"""Blocks of one layout, as the table of tiles that a kernel walks (scan.cuh)."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from sigsim_kernels.block_set import Alike, BlockSet
from sigsim_kernels.blocks import (
    CHUNK_BYTES,
    BitBlock,
    Block,
    CountBlock,
    CsrBlock,
    DenseBlock,
    WindowBlock,
)
from sigsim_kernels.cuda.launch import Struct, address, struct, upload
from sigsim_kernels.cuda.programs import TILE_ROWS, Stored

STRIP_ROWS = 16  # the least that a sample takes from a tile
SAMPLED_TILES = 2048  # enough to meet every total in a sample, and to fill the GPU


class Visits(NamedTuple):
    tiles: int
    span: int
    whole: bool  # rather than a sample
    struct: Struct


class Scan:
    def __init__(self, kind: Alike) -> None:
        self.kind = kind
        self.rows = sum(block.rows for block in kind.blocks)
        self.longest_block = max(block.rows for block in kind.blocks)
        self._tiles = 0
        self.largest_total = max(
            bits.largest_total if (bits := _bits(b)) else 0 for b in kind.blocks
        )
        self.aligned = not any(block.arrays[0].data.ptr % CHUNK_BYTES for block in kind.blocks)
        lines = []
        for block, first_row in zip(kind.blocks, kind.first_rows, strict=True):
            lines.append([*_pointers(block), block.rows, first_row, self._tiles])
            self._tiles += -(-block.rows // TILE_ROWS)
        self._table = upload(np.array(lines, np.int64))

    def address_of(self, block: int) -> int:
        """Of its line in the table."""
        return address(self._table, np.int64) + block * self._table.strides[0]

    def visits(self, fraction: float, strip_rows: int, tiles: int) -> Visits:
        """An even sample of about this fraction of the rows, from about so many tiles; 1 is all."""
        stride, span = 1, TILE_ROWS
        if fraction < 1:
            wanted = max(1.0, fraction * self.rows)
            strips = round(wanted / min(tiles, self._tiles) / strip_rows)
            span = min(max(1, strips) * strip_rows, TILE_ROWS)
            stride = max(1, round(min(self._tiles * span, self.rows) / wanted))
        table = self.address_of(0), len(self.kind.blocks), self._tiles
        return Visits(-(-self._tiles // stride), span, fraction >= 1, struct(*table, stride, span))


def stored_rows(model: Block) -> tuple[Stored, Struct]:
    """What stored_row.cuh needs to know of blocks like this one: to be compiled, and to run."""
    cells = model.arrays[0]
    if isinstance(model, CsrBlock):
        return Stored("CSR", cells.dtype, model.matrix.columns.dtype), struct(0, 0)
    length = cells.shape[1] if isinstance(model, BitBlock) else model.width
    stride = model.step if isinstance(model, WindowBlock) else length
    layout = "PACKED" if isinstance(model, BitBlock) else "DENSE"
    return Stored(layout, cells.dtype), struct(length, stride)


def _bits(block: Block) -> BitBlock | None:
    if isinstance(block, CountBlock):
        return block.levels
    return block if isinstance(block, BitBlock) else None


def _pointers(block: Block) -> list[int]:
    """Those of `Block` in scan.cuh. Kernels are compiled for the values' and columns' types."""
    values = columns = starts = words = totals = order = None
    if isinstance(block, DenseBlock):
        values = block.values
    elif isinstance(block, WindowBlock):
        values, starts = block.samples, block.firsts
    elif isinstance(block, CsrBlock):
        values, columns, starts, _ = block.matrix
    if bits := _bits(block):
        words, totals, order = bits.arrays
    return [
        *(0 if array is None else address(array, array.dtype) for array in (values, columns)),
        address(starts, np.int64),
        address(words, np.uint32, alignment=CHUNK_BYTES),
        address(totals, np.int32),
        address(order, np.int32),
    ]


_SCANS: WeakKeyDictionary[BlockSet, list[Scan]] = WeakKeyDictionary()


def scans_of(blocks: BlockSet) -> list[Scan]:
    if blocks not in _SCANS:
        _SCANS[blocks] = [Scan(kind) for kind in blocks.kinds]
    return _SCANS[blocks]
