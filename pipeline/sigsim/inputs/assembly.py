"""Join the contents of one or more inputs into a table."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from sigsim.errors import InputError
from sigsim.inputs.fingerprints import declared_space
from sigsim.inputs.options import Options
from sigsim.inputs.pieces import DEFAULT_ID, Contents
from sigsim.inputs.recipes import Recipe, Recipes
from sigsim.runtime.devices import Device
from sigsim.table.metadata import ARROW_ERRORS
from sigsim.table.skips import SkipLog
from sigsim.table.space import FeatureSpace, Form, SpaceUnion
from sigsim.table.table import Input, Library, Table


def assemble(
    inputs: Sequence[Contents],
    options: Options,
    device: Device,
    read_again: Callable[[Options], Table] | None = None,
) -> Table:
    first = inputs[0]
    (space, places), schema = _shared_space(inputs, options), _shared_schema(inputs)
    skips = SkipLog() if options.skipping else None
    recipes: list[tuple[Recipe, tuple[Delayed, ...]]] = []
    described, position = [], 0
    for contents, own_places in zip(inputs, places, strict=True):
        start, own_columns = position, frozenset(contents.schema.names)
        for piece in contents.pieces:
            recipe = Recipe(
                piece.load,
                len(recipes),
                piece.origin,
                piece.rows,
                position if first.id is None else None,
                contents.packed,
                own_columns,
                contents.space,
                own_places,
                space,
                schema,
                device,
                skips.token if skips else None,
            )
            recipes.append((recipe, piece.dependencies))
            position += piece.rows or 0
        positions = range(start, position) if first.id is None else None
        if len(inputs) == 1 and first.positions is not None:
            positions = range(first.positions)
        lengths = tuple(piece.rows for piece in contents.pieces)
        described.append(Input(contents.name, lengths, positions, contents.sources))

    def reopen(library: Library) -> Table:
        assert read_again is not None
        return read_again(replace(options, library=library))

    forms = {Form.SPARSE if each.space.width < space.width else each.form for each in inputs}
    source = Recipes(recipes, device.gpu, skips)
    source.host_bound = device.gpu and first.on_host and source.count > 1
    return Table(
        f"{first.name} and {len(inputs) - 1} more" if len(inputs) > 1 else first.name,
        source,
        device,
        space,
        np.result_type(*{contents.dtype for contents in inputs}),
        next(form for form in (Form.SPARSE, Form.DENSE, Form.BITS) if form in forms),
        options.kind == "packed" or first.declared_packed,
        schema,
        tuple(described),
        normalized=first.normalized,
        molecules=any(contents.molecules for contents in inputs),
        step=first.step,
        skips=skips,
        reopen=reopen if read_again else None,
    )


def _shared_space(
    inputs: Sequence[Contents], options: Options
) -> tuple[FeatureSpace, list[np.ndarray | None]]:
    model = next((contents for contents in inputs if contents.space.fingerprint), inputs[0])
    union, places = SpaceUnion(model.space, model.name), []
    for other in inputs:
        if other.normalized != model.normalized:
            raise union.mismatch(other.space, other.name, "; only one of them is normalized")
        ours, theirs = model.space, other.space
        if bool(ours.names) != bool(theirs.names) or bool(ours.scaled) != bool(theirs.scaled):
            raise union.mismatch(other.space, other.name)
        places.append(union.add(other.space, other.name))
    space = union.space
    if lacking := next((each for each in inputs if each.space.width < space.width), None):
        share = f"{lacking.space.width:,} of the files' {space.width:,} features"
        warnings.warn(f"{lacking.name} has {share}; those a file lacks are 0", stacklevel=1)
    return declared_space(space, model.packed, options, model.name), places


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
