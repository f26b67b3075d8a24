"""Blocks of one layout, as the table of tiles that a kernel walks (scan.cuh)."""

from collections.abc import Sequence
from typing import NamedTuple

import cupy
import numpy as np

from sigsim_kernels.blocks import CHUNK_BYTES, BitBlock, Block
from sigsim_kernels.cuda.launch import address
from sigsim_kernels.cuda.programs import TILE_ROWS
from sigsim_kernels.metrics import Scoring
from sigsim_kernels.queries import Route, choose_route

STRIP_ROWS = 16  # the least that a sample takes from a tile
SAMPLED_TILES = 2048  # enough to meet every total in a sample, and to fill the GPU


class Visits(NamedTuple):
    tiles: int
    struct: tuple[int, ...]


class Scan:
    def __init__(self, numbered: Sequence[tuple[Block, int]], route: Route) -> None:
        """`numbered` holds each block with the number of its first row."""
        self.route = route
        self.blocks = [block for block, _ in numbered]
        self._rows = sum(block.rows for block in self.blocks)
        self._tiles = 0
        example = self.blocks[0]
        dtypes = [array.dtype for array in example.arrays]
        alignments = (CHUNK_BYTES if isinstance(example, BitBlock) else 1, 1, 1)
        lines = []
        for block, first_row in numbered:
            pointers = [
                address(array, dtype, alignment=alignment)
                for array, dtype, alignment in zip(block.arrays, dtypes, alignments, strict=False)
            ]
            lines.append([*(*pointers, 0, 0)[:3], block.rows, first_row, self._tiles])
            self._tiles += -(-block.rows // TILE_ROWS)
        self._table = cupy.asarray(np.array(lines, np.int64))

    def visits(self, fraction: float) -> Visits:
        """An even sample of about this fraction of the rows; 1 is all of them."""
        stride, span = 1, TILE_ROWS
        if fraction < 1:
            wanted = max(1.0, fraction * self._rows)
            strips = round(wanted / min(SAMPLED_TILES, self._tiles) / STRIP_ROWS)
            span = min(max(1, strips) * STRIP_ROWS, TILE_ROWS)
            stride = max(1, round(min(self._tiles * span, self._rows) / wanted))
        struct = (address(self._table, np.int64), len(self.blocks), self._tiles, stride, span)
        return Visits(-(-self._tiles // stride), struct)


def plan_scans(blocks: Sequence[Block], queries: Block, scoring: Scoring) -> list[Scan]:
    """One scan for each set of blocks that the same kernel can score."""
    alike: dict[tuple[Route, type, np.dtype], list[tuple[Block, int]]] = {}
    first_row = 0
    for block in blocks:
        kind = choose_route(block, queries, scoring), type(block), block.arrays[0].dtype
        alike.setdefault(kind, []).append((block, first_row))
        first_row += block.rows
    return [Scan(numbered, route) for (route, _, _), numbered in alike.items()]
