"""Sketches of different `scaled`: each pair is compared at the larger of its two."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sigsim.table.group import Group
from sigsim.table.partition import Partition
from sigsim.table.space import SCALED, FeatureSpace
from sigsim_kernels.arrays import Array, module_of, running_starts, within_runs
from sigsim_kernels.block_set import BlockSet
from sigsim_kernels.blocks import Block, subset
from sigsim_kernels.features import downsampled
from sigsim_kernels.hits import Hits, Selection
from sigsim_kernels.metrics import Scoring
from sigsim_kernels.normalize import normalized
from sigsim_kernels.search import find_hits, score_block


class _Pairing(NamedTuple):
    rows: np.ndarray
    targets: BlockSet
    numbers: np.ndarray
    queries: Block


class Scales(NamedTuple):
    """Hashes that are no sketch count as `scaled` 1, and so are thinned to the other side's."""

    targets_are_sketches: bool
    normalized: bool

    @staticmethod
    def between(library: FeatureSpace, queries: FeatureSpace, normalized: bool) -> "Scales | None":
        """None where all is at one scale."""
        found = {*(library.scaled or [1]), *(queries.scaled or [1])}
        return Scales(bool(library.scaled), normalized) if len(found) > 1 else None

    def find_hits(
        self, group: Group, queries: Block, scaled: np.ndarray, scoring: Scoring, wanted: Selection
    ) -> Hits:
        parts = []
        for rows, targets, numbers, some in self._pairings(group, queries, scaled, scoring):
            hits = find_hits(targets, some, scoring, wanted)
            parts.append(hits._replace(query=numbers[hits.query], row=rows[hits.row]))
            if wanted.k is None:
                wanted.require_room(sum(len(each.row) for each in parts))
        hits = Hits.concatenate(parts)
        return hits.take(hits.ranking(wanted.k))

    def score(self, part: Partition, queries: Block, scaled: np.ndarray, scoring: Scoring) -> Array:
        xp = module_of(part.block.arrays[0])
        scores = xp.empty((part.rows, queries.rows))
        for rows, targets, numbers, some in self._pairings(Group([part]), queries, scaled, scoring):
            (block,) = targets.kinds[0].blocks
            scores[xp.asarray(rows)[:, None], xp.asarray(numbers)] = score_block(
                block, some, scoring
            )
        return scores

    def _pairings(
        self, group: Group, queries: Block, theirs: np.ndarray, scoring: Scoring
    ) -> Iterator[_Pairing]:
        whole = group.blocks_for(scoring)
        by_part = [scales_of(part.metadata, self.targets_are_sketches) for part in group.parts]
        ours, starts = np.concatenate(by_part), running_starts(np.array(list(map(len, by_part))))
        for own in np.unique(ours).tolist():
            rows = np.flatnonzero(ours == own)
            shares = within_runs(rows, starts)
            for scaled in np.unique(np.maximum(theirs, own)).tolist():
                targets = whole
                if scaled != own or len(rows) < len(ours):
                    targets = BlockSet(
                        [
                            self._thinned(subset(part.block, share), scaled)
                            for part, share in zip(group.parts, shares, strict=True)
                            if len(share)
                        ]
                    )
                numbers = np.flatnonzero(np.maximum(theirs, own) == scaled)
                yield _Pairing(
                    rows, targets, numbers, self._thinned(subset(queries, numbers), scaled)
                )

    def _thinned(self, block: Block, scaled: int) -> Block:
        thinned = downsampled(block, scaled)
        return normalized(thinned) if self.normalized else thinned


def scales_of(metadata: pa.Table, sketches: bool) -> np.ndarray:
    return metadata[SCALED].to_numpy() if sketches else np.ones(metadata.num_rows, np.int64)
