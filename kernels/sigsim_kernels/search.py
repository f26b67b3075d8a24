"""The two operations on blocks, on whichever device holds them. Queries are a host block."""

from sigsim_kernels.arrays import Array, backend, module_of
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
    device = backend(blocks.kinds[0].blocks[0].arrays[0], "search")
    hits = device.find_hits(blocks, queries, scoring, selection)
    return hits.untagged_rows() if scoring.tagged else hits


def score_block(block: Block, queries: Block, scoring: Scoring) -> Array:
    """Every score, rows by queries, on the block's device."""
    scores = module_of(block.arrays[0]).empty((block.rows, queries.rows))
    if scores.size:
        backend(scores, "search").fill_scores(scores, BlockSet([block]), queries, scoring)
    return scores
