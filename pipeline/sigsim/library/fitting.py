"""What a library will be once a table is written or appended to it, or why it cannot be."""

import warnings
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sigsim.errors import InputError, listed
from sigsim.library.manifest import BATCH, Manifest
from sigsim.library.storage import Storage
from sigsim.table.metadata import ARROW_ERRORS, by_loose_name, common_type, free_name
from sigsim.table.space import Form, SpaceUnion, loose
from sigsim.table.table import Library, Table


class Fit(NamedTuple):
    table: Table
    manifest: Manifest  # with the parts and batches that it has so far
    names: dict[str, str]  # of the table's columns in the library
    places: np.ndarray | None  # of its features there
    remarks: tuple[str, ...] = ()

    def warn(self) -> None:
        for remark in self.remarks:
            warnings.warn(remark, stacklevel=5)


def as_library(name: str, manifest: Manifest) -> Library:
    return Library(name, manifest.space, manifest.schema, manifest.positions is None)


def fit_new(table: Table) -> Fit:
    names, remarks = _stored_names(table, [])
    fields = [field.with_name(names[field.name]).with_nullable(True) for field in table.schema]
    schema = pa.schema([*fields, (BATCH, pa.int64())])
    storage = Storage.planned(table.form, table.dtype, table.space.width, schema.names)
    positions = None if table.has_ids else 0
    flags = table.normalized, table.declared_packed
    return Fit(
        table, Manifest(table.space, storage, schema, positions, *flags), names, None, remarks
    )


def fit_appended(table: Table, name: str, old: Manifest) -> Fit:
    library = as_library(name, old)
    table = table.fingerprinted_like(library)
    if table.reopen and _text_for_numbers(table, old.schema):
        table = table.reopen(library)
    union = SpaceUnion(old.space, name)
    if bool(table.space.scaled) != bool(old.space.scaled):
        raise union.mismatch(table.space, table.name)
    if table.normalized and not old.normalized:
        raise union.mismatch(table.space, table.name, "; only the new rows are normalized")
    table = table.normalize() if old.normalized else table
    places, space = union.add(table.space, table.name), union.space
    names, remarks = _stored_names(table, old.schema.names)
    # What the library leaves unsaid, its first rows that say it settle for all later ones.
    stated = {key: getattr(table.space, key) for key in ("names", "fingerprint")}
    if adopted := {
        key: value for key, value in stated.items() if value and not getattr(space, key)
    }:
        space = space._replace(**adopted)
        remarks += (f"{name} takes on the {' and '.join(adopted)} of {table.name}: {space}",)
    schema = _wider_schema(table, names, library)
    dtype = np.result_type(old.storage.dtype, table.dtype)
    # Sparse rows need no rewriting when there are more features again.
    form = old.storage.form if space.width == old.space.width else Form.SPARSE
    storage = Storage.planned(form, dtype, space.width, schema.names)
    if space.names and (new := space.names[old.space.width :]):
        remarks += (f"{name} gains the features {listed(new, 3)}, which are 0 in its earlier rows",)
    if lacking := space.width - table.space.width:
        remarks += (f"{table.name} lacks {lacking:,} of the features of {name}, which are 0 there",)
    manifest = old._replace(space=space, storage=storage, schema=schema)
    return Fit(table, manifest, names, places, remarks)


def _text_for_numbers(table: Table, schema: pa.Schema) -> bool:
    """Or the reverse. A text file's column may hold only numbers, or only NA, this time."""
    fields = by_loose_name(schema, table.schema.names)
    types = {name: field.type for name, field in fields.items() if field.type != pa.null()}
    pairs = [(types.get(loose(field.name), field.type), field.type) for field in table.schema]
    return any(
        ours != theirs != pa.null() and pa.large_string() in (ours, theirs)
        for ours, theirs in pairs
    )


def _stored_names(table: Table, stored: list[str]) -> tuple[dict[str, str], tuple[str, ...]]:
    id_name, own = next(iter(stored), None), table.schema.names
    spellings = {loose(name): name for name in stored[1:] if name not in (*own, BATCH)}
    names = {name: name if name in stored else spellings.pop(loose(name), name) for name in own}
    if id_name not in (None, table.id_column):
        if id_name in names:
            fault = f"has its ids in {table.id_column!r}, and another column {id_name!r}"
            raise InputError(f"{table.name} {fault}, which is the library's id; set id to that")
        names[table.id_column] = str(id_name)
    if names.get(BATCH) != BATCH:
        return names, ()
    names[BATCH] = free_name(BATCH, "source", table.schema.names)
    kept = f"so the column of {table.name} is stored as {names[BATCH]!r}"
    return names, (f"a library numbers its appends in the column {BATCH!r}, {kept}",)


def _wider_schema(table: Table, names: dict[str, str], library: Library) -> pa.Schema:
    if table.has_ids != library.has_ids:
        sides = (library.name, table.name) if library.has_ids else (table.name, library.name)
        raise InputError(f"{sides[0]} has ids, but {sides[1]} has only positions; set id alike")
    types = {field.name: field.type for field in library.schema}
    for field in table.schema:
        name, ours = names[field.name], types.get(names[field.name], pa.null())
        try:
            types[name] = common_type(ours, field.type)
            floats = {pa.types.is_floating(kind) for kind in (ours, field.type)}
            if field.name == table.id_column and len(floats) > 1:  # 7 would come back as 7.0
                raise pa.ArrowTypeError
        except ARROW_ERRORS:
            found, stored = (str(kind).removeprefix("large_") for kind in (field.type, ours))
            raise InputError(
                f"column {field.name!r} of {table.name} holds {found}, but {library.name} has "
                f"{stored} there; mend or rename it, or build the library again from all its inputs"
            ) from None
    batch = types.pop(BATCH)
    return pa.schema([*types.items(), (BATCH, batch)])
