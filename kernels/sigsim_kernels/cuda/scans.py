"""Blocks of one layout, as the table of tiles that a kernel walks (scan.cuh)."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from sigsim_kernels.block_set import Alike, BlockSet
from sigsim_kernels.blocks import CHUNK_BYTES
from sigsim_kernels.cuda.launch import Struct, address, struct, upload
from sigsim_kernels.cuda.programs import TILE_ROWS

STRIP_ROWS = 16  # the least that a sample takes from a tile
SAMPLED_TILES = 2048  # enough to meet every total in a sample, and to fill the GPU


class Visits(NamedTuple):
    tiles: int
    struct: Struct


class Scan:
    def __init__(self, kind: Alike) -> None:
        self.kind = kind
        self._rows = sum(block.rows for block in kind.blocks)
        self._tiles = 0
        dtypes = [array.dtype for array in kind.blocks[0].arrays]
        alignments = (CHUNK_BYTES if kind.packed else 1, 1, 1)
        lines = []
        for block, first_row in zip(kind.blocks, kind.first_rows, strict=True):
            pointers = [
                address(array, dtype, alignment=alignment)
                for array, dtype, alignment in zip(block.arrays, dtypes, alignments, strict=False)
            ]
            lines.append([*(*pointers, 0, 0)[:3], block.rows, first_row, self._tiles])
            self._tiles += -(-block.rows // TILE_ROWS)
        self._table = upload(np.array(lines, np.int64))

    def visits(self, fraction: float) -> Visits:
        """An even sample of about this fraction of the rows; 1 is all of them."""
        stride, span = 1, TILE_ROWS
        if fraction < 1:
            wanted = max(1.0, fraction * self._rows)
            strips = round(wanted / min(SAMPLED_TILES, self._tiles) / STRIP_ROWS)
            span = min(max(1, strips) * STRIP_ROWS, TILE_ROWS)
            stride = max(1, round(min(self._tiles * span, self._rows) / wanted))
        table = address(self._table, np.int64), len(self.kind.blocks), self._tiles
        return Visits(-(-self._tiles // stride), struct(*table, stride, span))


_SCANS: WeakKeyDictionary[BlockSet, list[Scan]] = WeakKeyDictionary()


def scans_of(blocks: BlockSet) -> list[Scan]:
    if blocks not in _SCANS:
        _SCANS[blocks] = [Scan(kind) for kind in blocks.kinds]
    return _SCANS[blocks]
