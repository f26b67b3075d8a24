"""Blocks that are searched together."""

from collections.abc import Sequence
from typing import NamedTuple

from sigsim_kernels.blocks import Block, ValueRange


class Alike(NamedTuple):
    """Blocks of one layout and type, with bounds that hold for them all. One kernel fits them."""

    blocks: Sequence[Block]
    first_rows: Sequence[int]
    span: ValueRange
    most_entries: int


class BlockSet:
    """Rows are numbered through the blocks. Keep one, and a search skips all per-block work."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        members: dict[object, list[tuple[Block, int]]] = {}
        self.rows = 0
        for block in blocks:
            if block.rows:
                arrays = tuple((array.dtype, array.shape[1:]) for array in block.arrays)
                kind = type(block), arrays, block.span.whole
                members.setdefault(kind, []).append((block, self.rows))
                self.rows += block.rows
        self.kinds = [_alike(*zip(*numbered, strict=True)) for numbered in members.values()]


def _alike(blocks: Sequence[Block], first_rows: Sequence[int]) -> Alike:
    lowest, highest, whole = zip(*(block.span for block in blocks), strict=True)
    span = ValueRange(min(lowest), max(highest), all(whole))
    return Alike(blocks, first_rows, span, max(block.most_entries for block in blocks))
