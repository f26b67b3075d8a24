"""The two operations on blocks, on whichever device holds them. Queries are a host block."""

from importlib import import_module
from types import ModuleType

from sigsim_kernels.arrays import Array, module_of, on_gpu
from sigsim_kernels.block_set import BlockSet
from sigsim_kernels.blocks import Block
from sigsim_kernels.hits import Hits, Selection
from sigsim_kernels.metrics import Scoring


def find_hits(blocks: BlockSet, queries: Block, scoring: Scoring, selection: Selection) -> Hits:
    """Ranked hits, on the host."""
    if not blocks.rows or not queries.rows:
        return Hits.concatenate([])
    if selection.k is not None and selection.k >= blocks.rows:
        selection = selection._replace(k=None)
    return _backend(blocks).find_hits(blocks, queries, scoring, selection)


def score_block(block: Block, queries: Block, scoring: Scoring) -> Array:
    """Every score, rows by queries, on the block's device."""
    scores = module_of(block.arrays[0]).empty((block.rows, queries.rows))
    if scores.size:
        blocks = BlockSet([block])
        _backend(blocks).fill_scores(scores, blocks, queries, scoring)
    return scores


def _backend(blocks: BlockSet) -> ModuleType:
    # Imported late: Numba is slow to load, and CuPy may be missing.
    gpu = on_gpu(blocks.kinds[0].blocks[0].arrays[0])
    return import_module(f"sigsim_kernels.{'cuda' if gpu else 'cpu'}.search")
