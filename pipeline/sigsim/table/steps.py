"""Filters and other steps on a table's partitions."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from dask.delayed import Delayed

from sigsim.runtime.tasks import mapped, task
from sigsim.table.group import Group
from sigsim.table.partition import NEGATIVE, Partition
from sigsim.table.skips import SkipLog, report
from sigsim.table.sources import Needs, Source, Step
from sigsim.table.space import FeatureSpace
from sigsim.table.where import Predicate
from sigsim_kernels.arrays import within_runs
from sigsim_kernels.encode import negative_rows, refuse_negative, without_negatives
from sigsim_kernels.features import rearranged


class Filtered(Step):
    def __init__(self, parent: Source, predicate: Predicate) -> None:
        super().__init__(parent)
        self._predicate = predicate

    def partitions(self, needs: Needs) -> list[Delayed]:
        wider = needs._replace(columns=(*needs.columns, *self._predicate.columns))
        keep = partial(_filter, self._predicate, needs.signatures)
        return mapped("where", keep, self._parent.partitions(wider))


class Taken(Step):
    """Some rows, by their ascending numbers."""

    def __init__(self, parent: Source, starts: np.ndarray, rows: np.ndarray) -> None:
        self._shares = within_runs(rows, starts)
        super().__init__(parent, [len(share) for share in self._shares])

    def partitions(self, needs: Needs) -> list[Delayed]:
        pairs = zip(
            self._shares, self._parent.lengths(), self._parent.partitions(needs), strict=True
        )
        return [
            task("take", partial(_take, rows, counted, needs.signatures), part)
            for rows, counted, part in pairs
        ]


class Normalized(Step):
    def __init__(self, parent: Source) -> None:
        super().__init__(parent, parent.known_lengths)

    def partitions(self, needs: Needs) -> list[Delayed]:
        parts = self._parent.partitions(needs._replace(tuned=False))
        if not needs.signatures:
            return parts
        return mapped("normalize", partial(_normalize, needs.tuned), parts)


class WithoutNegatives(Step):
    def __init__(self, parent: Source, skips: SkipLog) -> None:
        super().__init__(parent)
        self._skips = skips

    @classmethod
    def where_needed(cls, parent: Source, skips: SkipLog) -> Source:
        """A resident source without negative values stays as fast as it is."""
        if parent.resident and parent.has_negatives is None:
            parent.has_negatives = parent.reduce("check", _has_negatives, any, Needs())
        return parent if parent.has_negatives is False else cls(parent, skips)

    def partitions(self, needs: Needs) -> list[Delayed]:
        self._skips.listen()
        skip = partial(_skip_negatives, self._skips.token)
        parts = self._parent.partitions(needs._replace(signatures=True))
        return mapped("skip", skip, parts)


class Rearranged(Step):
    def __init__(self, parent: Source, places: np.ndarray, space: FeatureSpace) -> None:
        super().__init__(parent, parent.known_lengths)
        self._move = partial(_rearrange, places, space)

    def partitions(self, needs: Needs) -> list[Delayed]:
        parts = self._parent.partitions(needs._replace(tuned=False))
        return mapped("align", self._move, parts) if needs.signatures else parts


class RefusingNegatives(Step):
    def __init__(self, parent: Source, objection: str) -> None:
        super().__init__(parent, parent.known_lengths)
        self._objection = objection

    def partitions(self, needs: Needs) -> list[Delayed]:
        parts, check = self._parent.partitions(needs), partial(_refuse_negatives, self._objection)
        return mapped("check", check, parts) if needs.signatures else parts


def _rearrange(places: np.ndarray, space: FeatureSpace, part: Partition) -> Partition:
    block = rearranged(part.block, places, space.width)
    return replace(part, loaded_block=block, features=space.names)


def _refuse_negatives(objection: str, part: Partition) -> Partition:
    with part.naming_rows():
        refuse_negative(part.block, objection)
    return part


def _normalize(tuned: bool, part: Partition) -> Partition:
    return part.normalized().tuned() if tuned else part.normalized()


def _filter(predicate: Predicate, signatures: bool, part: Partition) -> Partition:
    part = part if signatures else replace(part, loaded_block=None)
    return part.take(np.flatnonzero(predicate.mask(part.metadata)))


def _take(rows: np.ndarray, counted: int, signatures: bool, part: Partition) -> Partition:
    part.require_rows(counted)
    return (part if signatures else replace(part, loaded_block=None)).take(rows)


def _has_negatives(group: Group) -> bool:
    return any(part.block.span.lowest < 0 for part in group.parts)


def _skip_negatives(token: str, part: Partition) -> Partition:
    if not (faults := list(negative_rows(part.block, NEGATIVE))):
        return part
    report(token, part, faults)
    part = part.take(np.delete(np.arange(part.rows), [fault.row for fault in faults]))
    return replace(part, loaded_block=without_negatives(part.block)).tuned()
