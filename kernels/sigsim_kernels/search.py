"""The two operations on blocks, on whichever device holds them. Queries are a host block."""

from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from sigsim_kernels.arrays import Array, module_of, on_gpu
from sigsim_kernels.blocks import Block
from sigsim_kernels.hits import Hits, Selection
from sigsim_kernels.metrics import Scoring


def find_hits(
    blocks: Sequence[Block], queries: Block, scoring: Scoring, selection: Selection
) -> Hits:
    """Ranked hits on the host, with the rows numbered through the blocks."""
    blocks = [block for block in blocks if block.rows]
    if not blocks or not queries.rows:
        return Hits.concatenate([])
    if selection.k is not None and selection.k >= sum(block.rows for block in blocks):
        selection = selection._replace(k=None)
    return _backend(blocks[0]).find_hits(blocks, queries, scoring, selection)


def score_block(block: Block, queries: Block, scoring: Scoring) -> Array:
    """Every score, rows by queries, on the block's device."""
    scores = module_of(block.arrays[0]).empty((block.rows, queries.rows))
    if scores.size:
        _backend(block).fill_scores(scores, block, queries, scoring)
    return scores


def _backend(block: Block) -> ModuleType:
    # Imported late: Numba is slow to load, and CuPy may be missing.
    return import_module(f"sigsim_kernels.{'cuda' if on_gpu(block.arrays[0]) else 'cpu'}.search")
