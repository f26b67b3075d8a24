"""What every reader returns, and how that becomes a table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from sigsim.errors import InputError
from sigsim.runtime.devices import Device
from sigsim.table.metadata import ARROW_ERRORS, conformed
from sigsim.table.partition import Origin, Partition
from sigsim.table.sources import Needs, Source, task
from sigsim.table.space import FeatureSpace
from sigsim.table.table import Table
from sigsim_kernels.arrays import Array, to_device
from sigsim_kernels.blocks import Block, Csr
from sigsim_kernels.encode import encode, encode_packed
from sigsim_kernels.errors import BadRowError

DEFAULT_ID = "id"


class Loaded(NamedTuple):
    rows: int
    signatures: Array | Csr | None  # on either device
    metadata: pa.Table


class Piece(NamedTuple):
    """`load(needs, device, *dependencies)` runs on a worker, and may raise `BadRowError`."""

    load: Callable[..., Loaded]
    origin: Origin
    rows: int | None = None  # must be known if there is no id column
    dependencies: tuple[Delayed, ...] = ()


class Contents(NamedTuple):
    """One file, frame or array."""

    name: str
    space: FeatureSpace
    dtype: np.dtype  # of the values; uint8 for packed bits
    packed: bool
    schema: pa.Schema  # the id, if any, and the metadata
    id: str | None
    pieces: Sequence[Piece]


@dataclass(frozen=True)
class _Recipe:
    """How to make one partition."""

    load: Callable[..., Loaded]
    number: int
    origin: Origin
    rows: int | None
    first_position: int | None  # set if positions serve as ids
    packed: bool
    own_columns: frozenset[str]
    space: FeatureSpace
    schema: pa.Schema
    device: Device

    def __call__(self, needs: Needs, *dependencies: Any) -> Partition:
        names = list(dict.fromkeys([self.schema.names[0], *needs.columns]))
        own = tuple(name for name in names if name in self.own_columns)
        try:
            loaded = self.load(needs._replace(columns=own), self.device, *dependencies)
            block = self._encode(loaded.signatures) if needs.signatures else None
        except BadRowError as fault:
            raise self.origin.error(fault, self.space.names) from None
        if self.rows not in (None, loaded.rows) or (block and block.rows != loaded.rows):
            raise InputError(
                f"{self.origin.describe(0)}: the rows have changed since it was opened"
            )
        metadata = pa.table({name: self._column(name, loaded) for name in names})
        part = Partition(self.number, metadata, block, self.origin, self.space.names)
        return part.tuned() if needs.signatures and needs.tuned else part

    def _encode(self, signatures: Array | Csr) -> Block:
        if isinstance(signatures, Csr):
            return encode(signatures.moved(gpu=self.device.gpu))
        matrix = to_device(signatures, gpu=self.device.gpu)
        return encode_packed(matrix, self.space.width) if self.packed else encode(matrix)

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


class Recipes(Source):
    def __init__(self, recipes: Sequence[tuple[_Recipe, tuple[Delayed, ...]]], gpu: bool) -> None:
        lengths = [recipe.rows for recipe, _ in recipes if recipe.rows is not None]
        known = lengths if len(lengths) == len(recipes) else None
        super().__init__(len(recipes), gpu=gpu, lengths=known)
        self._recipes = recipes

    def partitions(self, needs: Needs) -> list[Delayed]:
        return [task("read", partial(recipe, needs), *inputs) for recipe, inputs in self._recipes]

    def made_here(self) -> list[Partition]:
        """Without a scheduler, for pieces that are already in this process's memory."""
        return [recipe(Needs(tuned=False)) for recipe, _ in self._recipes]


def assemble(inputs: Sequence[Contents], device: Device, *, declared_packed: bool) -> Table:
    first, several = inputs[0], len(inputs) > 1
    space, schema = _shared_space(inputs), _shared_schema(inputs)
    pieces = [(contents, piece) for contents in inputs for piece in contents.pieces]
    positions = accumulate((piece.rows or 0 for _, piece in pieces), initial=0)
    recipes = [
        (
            _Recipe(
                piece.load,
                number,
                piece.origin,
                piece.rows,
                position if first.id is None else None,
                contents.packed,
                frozenset(contents.schema.names),
                space,
                schema,
                device,
            ),
            piece.dependencies,
        )
        for number, ((contents, piece), position) in enumerate(zip(pieces, positions, strict=False))
    ]
    name = f"{first.name} and {len(inputs) - 1} more" if several else first.name
    dtype = np.result_type(*{contents.dtype for contents in inputs})
    return Table(name, Recipes(recipes, device.gpu), device, space, dtype, declared_packed, schema)


def _shared_space(inputs: Sequence[Contents]) -> FeatureSpace:
    model = next((contents for contents in inputs if contents.space.fingerprint), inputs[0])
    for other in inputs:
        if other.space[:2] != model.space[:2] or not other.space.same_fingerprint(model.space):
            raise InputError(
                f"{other.name}, row 0: its signatures ({other.space}) do not match those of "
                f"{model.name} ({model.space})"
            )
    return model.space


def _shared_schema(inputs: Sequence[Contents]) -> pa.Schema:
    first, schema = inputs[0], inputs[0].schema
    for other in inputs[1:]:
        if other.id != first.id:
            ids = [f"{each.name} has {each.id or 'none'}" for each in (first, other)]
            raise InputError(f"the files differ in their id column: {', and '.join(ids)}")
        id_types = [each.schema.field(each.id).type for each in (first, other) if each.id]
        if len({pa.types.is_floating(kind) for kind in id_types}) > 1:
            raise InputError(f"{other.name} does not match {first.name}: one has floats for ids")
        try:
            schema = pa.unify_schemas([schema, other.schema], promote_options="permissive")
        except ARROW_ERRORS as error:
            raise InputError(f"{other.name} does not match the files before it: {error}") from None
    id_field = pa.field(DEFAULT_ID, pa.int64()) if first.id is None else schema.field(first.id)
    return pa.schema([id_field, *(field for field in schema if field.name != first.id)])
