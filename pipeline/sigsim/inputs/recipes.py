"""From a reader's piece to a partition."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from sigsim.errors import InputError
from sigsim.inputs.bad_rows import encode_good_rows
from sigsim.inputs.pieces import Loaded
from sigsim.runtime.devices import Device
from sigsim.runtime.engine import active_client
from sigsim.runtime.tasks import mapped, tasks
from sigsim.table.metadata import conformed
from sigsim.table.partition import Origin, Partition
from sigsim.table.skips import SkipLog, report
from sigsim.table.sources import Needs, Source
from sigsim.table.space import SCALED, FeatureSpace
from sigsim_kernels.arrays import to_device
from sigsim_kernels.blocks import Block, Csr, WindowBlock
from sigsim_kernels.encode import encode, encode_packed
from sigsim_kernels.errors import BadRowError
from sigsim_kernels.features import rearranged


@dataclass(frozen=True)
class Recipe:
    """How to make one partition."""

    load: Callable[..., Loaded]
    number: int
    origin: Origin
    rows: int | None
    first_position: int | None  # set if positions serve as ids
    packed: bool
    own_columns: frozenset[str]
    own_space: FeatureSpace
    places: np.ndarray | None  # of its features in the table's space
    space: FeatureSpace
    schema: pa.Schema
    device: Device
    skip_token: str | None

    def __call__(self, needs: Needs, *dependencies: Any) -> Partition:
        always = self.schema.names[:1] + [SCALED] * bool(self.space.scaled)
        names = list(dict.fromkeys([*always, *needs.columns]))
        own = tuple(name for name in names if name in self.own_columns)
        checked = needs.signatures or self.skip_token is not None  # they decide which rows stay
        try:
            loaded = self.load(Needs(own, checked), self.device, *dependencies)
        except BadRowError as fault:
            raise self.origin.error(fault, self.own_space.names) from None
        self._require_unchanged(self.rows in (None, loaded.rows))
        metadata = pa.table({name: self._column(name, loaded) for name in names})
        part = Partition(
            self.number, metadata, None, loaded.origin or self.origin, self.own_space.names
        )
        if self.skip_token is None:
            block = self._every_row(part, loaded, checked)
        else:
            encoder = partial(self._encode, loaded)
            block, good, faults = encode_good_rows(
                loaded.signatures, loaded.rows, encoder, loaded.faults
            )
            if faults:
                report(self.skip_token, part, faults)
            part = part.take(good)
        if block is None or not needs.signatures:
            return part
        self._require_unchanged(block.rows == part.rows)
        block = rearranged(block, self.places, self.space.width)
        part = replace(part, loaded_block=block, features=self.space.names)
        return part.tuned() if needs.tuned else part

    def _every_row(self, part: Partition, loaded: Loaded, checked: bool) -> Block | None:
        with part.naming_rows():
            if loaded.faults:
                raise min(loaded.faults, key=lambda fault: fault.row)
            return self._encode(loaded, loaded.signatures) if checked else None

    def _encode(self, loaded: Loaded, cells: Any) -> Block:
        signatures = loaded.decode(cells) if loaded.decode else cells
        if isinstance(signatures, WindowBlock):
            return signatures
        if isinstance(signatures, Csr):
            return encode(signatures.moved(gpu=self.device.gpu))
        matrix = to_device(signatures, gpu=self.device.gpu)
        return encode_packed(matrix, self.own_space.width) if self.packed else encode(matrix)

    def _column(self, name: str, loaded: Loaded) -> Any:
        kind = self.schema.field(name).type
        if name in self.own_columns:
            if (column := conformed(loaded.metadata[name], kind)) is None:
                found = f"the {loaded.metadata[name].type} values of column {name!r}"
                raise InputError(f"{self.origin.source}: {found} do not fit its type, {kind}")
            return column
        if self.first_position is not None and name == self.schema.names[0]:
            return np.arange(self.first_position, self.first_position + loaded.rows)
        return pa.nulls(loaded.rows, kind)  # only other files have this column

    def _require_unchanged(self, unchanged: bool) -> None:
        if not unchanged:
            place = self.origin.describe(0)
            raise InputError(f"{place}: the rows have changed since it was opened")


class Recipes(Source):
    def __init__(
        self,
        recipes: Sequence[tuple[Recipe, tuple[Delayed, ...]]],
        gpu: bool,
        skips: SkipLog | None,
    ) -> None:
        lengths = [recipe.rows for recipe, _ in recipes if recipe.rows is not None]
        known = lengths if len(lengths) == len(recipes) and skips is None else None
        super().__init__(len(recipes), gpu=gpu, lengths=known)
        self._recipes, self._skips = recipes, skips

    def partitions(self, needs: Needs) -> list[Delayed]:
        if self._skips:
            self._skips.listen()
        # Only a cluster has a dashboard to show for the second task.
        apart = needs.signatures and needs.tuned and active_client() is not None
        needs = needs._replace(tuned=False) if apart else needs
        parts = tasks("read", ((partial(each, needs), *inputs) for each, inputs in self._recipes))
        return mapped("encode", Partition.tuned, parts) if apart else parts

    def made_here(self) -> list[Partition]:
        """Without a scheduler, for pieces that are already in this process's memory."""
        return [recipe(Needs(tuned=False)) for recipe, _ in self._recipes]
