"""Everything that is known of a table before its rows are read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from sigsim.errors import InputError, ResultTooLargeError, require_columns
from sigsim.runtime.devices import Device
from sigsim.runtime.memory import worker_bytes
from sigsim.runtime.tasks import mapped
from sigsim.table.group import Group
from sigsim.table.metadata import column_names, stack
from sigsim.table.partition import Origin, Partition
from sigsim.table.skips import SkipLog
from sigsim.table.sources import InProcess, Needs, Source
from sigsim.table.space import SCALED, FeatureSpace, Form, SpaceUnion
from sigsim.table.steps import (
    Filtered,
    Normalized,
    Rearranged,
    RefusingNegatives,
    Taken,
    WithoutNegatives,
)
from sigsim.table.where import Predicate
from sigsim_kernels.arrays import running_starts
from sigsim_kernels.blocks import subset
from sigsim_kernels.encode import concatenate

if TYPE_CHECKING:
    from sigsim.inputs.files import File

UNASKED_SHARE = 3  # a table that the user has not persisted takes at most 1/3 of the memory


class Summary(NamedTuple):
    rows: int
    block_bytes: int
    encodings: frozenset[str]


class Input(NamedTuple):
    """One of the files, or the frame or array, that a table was made of."""

    name: str
    lengths: tuple[int | None, ...]  # of its partitions, before any filter or skip
    positions: range | None  # if they serve as ids
    sources: frozenset[str]  # for a library, the digests of all that it holds
    file: File | None = None

    @property
    def lasting_name(self) -> str:
        return self.file.lasting_name if self.file else self.name

    @property
    def rows(self) -> int:
        """A file's are known; a Dask frame's may not be."""
        return sum(length or 0 for length in self.lengths)


class Library(NamedTuple):
    """What queries and appended rows inherit."""

    name: str
    space: FeatureSpace
    schema: pa.Schema  # the id, then the metadata
    has_ids: bool
    declared_packed: bool = False
    normalized: bool = False


@dataclass(frozen=True)
class Table:
    name: str
    source: Source
    device: Device
    space: FeatureSpace
    dtype: np.dtype  # of the signatures' values, as given
    form: Form
    declared_packed: bool  # by the user, so arrays of queries may be packed too
    schema: pa.Schema  # the id, then the metadata
    inputs: tuple[Input, ...]
    # The options and filters that chose what it has of its files; None if more than those did.
    selection: tuple[str, ...] | None = ()
    attached: frozenset[str] = frozenset()  # the columns from `with_metadata`
    normalized: bool = False
    molecules: bool = False
    step: int | None = None  # between the windows of a record, whose ids are their first samples
    skips: SkipLog | None = None  # under on_error="skip"
    reopen: Callable[[Library], Table] | None = None  # with the library's settings for defaults

    @property
    def id_column(self) -> str:
        return self.schema.names[0]

    @property
    def has_ids(self) -> bool:
        """Or else positions serve as ids."""
        return self.inputs[0].positions is None

    @property
    def rows(self) -> int:
        """Where their number is not known, they are counted, once."""
        return sum(self.source.lengths())

    def as_library(self) -> Library:
        return Library(
            self.name, self.space, self.schema, self.has_ids, self.declared_packed, self.normalized
        )

    def fingerprinted_like(self, library: Library) -> Table:
        if self.molecules and self.reopen and self.space != library.space:
            return self.reopen(library)
        return self

    def after_step(self, again: Callable[[Table], Table], **changes: Any) -> Table:
        """`again` repeats the step on a table that is opened anew."""
        if reopen := self.reopen:
            changes["reopen"] = lambda library: again(reopen(library))
        return replace(self, **changes)

    def checked_columns(self, names: str | Iterable[object] | None) -> tuple[str, ...]:
        wanted = tuple(dict.fromkeys(column_names(names)))
        require_columns(wanted, self.schema.names, self.name)
        return wanted

    def where(self, expression: str) -> Table:
        if not isinstance(expression, str):
            raise InputError(
                f"where takes text such as 'mw < 500', not {type(expression).__name__}"
            )
        predicate = Predicate(expression)
        self.checked_columns(predicate.columns)
        predicate.mask(self.schema.empty_table())  # type errors show now, not in a worker
        earlier = self.selection if self.attached.isdisjoint(predicate.columns) else None
        return self.after_step(
            lambda table: table.where(expression),
            source=Filtered(self.source, predicate),
            selection=None if earlier is None else (*earlier, expression),
        )

    def without_columns(self, names: Sequence[str]) -> Table:
        if not self.checked_columns(names):
            return self
        if needed := set(names).intersection(self._always_read):
            raise InputError(f"{self.name} cannot do without its column {needed.pop()!r}")
        schema = pa.schema(field for field in self.schema if field.name not in names)
        return self.after_step(lambda table: table.without_columns(names), schema=schema)

    def take(self, rows: np.ndarray) -> Table:
        """`rows` are distinct and ascending."""
        starts = self.row_starts()
        if len(rows) == starts[-1]:
            return self
        return replace(self, source=Taken(self.source, starts, rows), selection=None, reopen=None)

    def outline(self) -> Table:
        """With no rows, to plan on. Nothing can be computed of it."""
        return replace(self, source=Source(1, gpu=False, lengths=[0]), skips=None)

    def on_host(self) -> Table:
        """A small table, with its ids alone, held by this process and tied to no source."""
        parts = self.source.partitions(Needs(tuned=False))
        every = self.source.compute(mapped("gather", _on_host, parts))
        held = [part for part in every if part.rows] or [every[0]]
        metadata = stack([part.metadata.select(self._always_read) for part in held])
        block = concatenate([part.block for part in held])
        whole = Partition(0, metadata, block, Origin(self.name), self.space.names)
        return replace(
            self,
            source=InProcess([whole.detached()], gpu=False),
            device=Device(),
            schema=metadata.schema,
            inputs=(self.inputs[0]._replace(file=None),),
            skips=None,
            reopen=None,
        )

    @property
    def _always_read(self) -> list[str]:
        return [self.id_column, *[SCALED] * bool(self.space.scaled)]

    def metadata(self, names: Iterable[str]) -> pa.Table:
        """Whole columns, in this process."""
        wanted = self.checked_columns(names)
        parts = self.source.partitions(Needs(wanted, signatures=False))
        return stack(self.source.compute(mapped("gather", partial(_columns, wanted), parts)))

    def without_negatives(self) -> Table:
        """Under on_error="skip", without the rows that a min-based metric would refuse."""
        if self.skips is None or self.normalized or self.dtype.kind not in "if":
            return self
        source = WithoutNegatives.where_needed(self.source, self.skips)
        return self.after_step(Table.without_negatives, source=source)

    def in_space_of(self, library: Library) -> Table:
        """With the library's features first, in its order."""
        union = SpaceUnion(library.space, library.name)
        places = union.add(self.space, self.name)
        space = self.space._replace(width=union.space.width, names=union.space.names)
        source = self.source if places is None else Rearranged(self.source, places, space)
        return replace(self, source=source, space=space, reopen=None)

    def refusing_negatives(self, objection: str) -> Table:
        return replace(self, source=RefusingNegatives(self.source, objection), reopen=None)

    def normalize(self) -> Table:
        if self.normalized:
            return self
        return self.after_step(
            Table.normalize,
            source=Normalized(self.without_negatives().source),
            dtype=np.dtype(np.float64),
            form=Form.DENSE if self.form is Form.DENSE else Form.SPARSE,
            normalized=True,
        )

    def row_starts(self) -> np.ndarray:
        """The number of each partition's first row, and the number of rows."""
        return running_starts(np.array(self.source.lengths()))

    def for_many_passes(self, columns: Iterable[str]) -> Table:
        """Resident with these columns if that leaves ample room, or else as it is."""
        source = self.source
        if not source.resident:
            room = sum(worker_bytes(gpu=source.gpu).values()) / UNASKED_SHARE
            if source.estimated_bytes() > room:
                return self
        try:
            return replace(self, source=source.persist(Needs(tuple(columns))))
        except MemoryError:  # something else has the memory
            return self

    def persist(self) -> Table:
        try:
            source = self.source.persist(Needs(tuple(self.schema.names)))
            return replace(self, source=source, reopen=None)
        except MemoryError as error:
            remedy = "search it without persist(), which streams it, or add workers"
            message = f"{self.name} does not fit in memory ({error}); {remedy}"
        raise ResultTooLargeError(message)  # outside the handler, which holds the partitions

    def summary(self) -> Summary:
        return self.source.reduce("summarise", _summarise, _add_summaries, Needs())


def _on_host(part: Partition) -> Partition:
    return replace(part, loaded_block=subset(part.block, np.arange(part.rows)).moved(gpu=False))


def _columns(names: Sequence[str], part: Partition) -> pa.Table:
    return part.metadata.select(names)


def _summarise(group: Group) -> Summary:
    parts = group.parts
    encodings = frozenset(part.block.describe() for part in parts if part.rows)
    return Summary(sum(p.rows for p in parts), sum(p.block_bytes for p in parts), encodings)


def _add_summaries(summaries: Sequence[Summary]) -> Summary:
    rows, sizes, encodings = zip(*summaries, strict=True)
    return Summary(sum(rows), sum(sizes), frozenset().union(*encodings))
