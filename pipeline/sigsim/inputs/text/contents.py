"""The signatures in a sheet: a row of numbers each, a molecule each, or a column each."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from sigsim.errors import InputError, NoRowsError
from sigsim.inputs.fingerprints import Fingerprint
from sigsim.inputs.molecules import (
    Parser,
    fingerprint_for,
    fingerprints,
    from_smiles,
    molecule_contents,
    smiles_column,
)
from sigsim.inputs.options import Options
from sigsim.inputs.pieces import Contents, Loaded, Piece
from sigsim.inputs.text import roles
from sigsim.inputs.text.cells import Cell
from sigsim.inputs.text.sheet import Cells, Field, Numbers, Sheet, name_at
from sigsim.inputs.text.transposed import transposed_contents
from sigsim.runtime.devices import Device
from sigsim.table.metadata import require_distinct
from sigsim.table.sources import Needs
from sigsim.table.space import FeatureSpace, Form
from sigsim_kernels.errors import BadRowError


def holds_molecules(names: Sequence[str], options: Options, source: str) -> bool:
    if options.smiles or options.signature or options.transpose:
        return bool(options.smiles)
    return smiles_column(names, source) is not None


def sheet_contents(sheet: Sheet, options: Options) -> Contents:
    if options.transpose != sheet.header.biom:
        if options.smiles:
            raise InputError(f"{sheet.name} cannot be transposed if it holds molecules")
        return transposed_contents(sheet, options)
    labels = sheet.labels
    require_distinct(labels.values(), sheet.name)
    if holds_molecules(sheet.header.names, options, sheet.name):
        place = roles.smiles_place(sheet, options)
        return molecule_sheet(sheet, place, from_smiles, roles.id_column(sheet, options), options)
    id = roles.id_column(sheet, options)
    if sheet.header.biom and not options.signature:
        places = [p for p in np.flatnonzero(sheet.profile.numbers).tolist() if p != id]
    elif not sheet.rows and not options.signature and id is None:
        raise NoRowsError(f"{sheet.name} has a header, but no rows")
    else:
        places, id = roles.signature_columns(sheet, id, options)
    require_distinct(features := tuple(labels[place] for place in places), "the signature")
    numbers, taken = sheet.numbers(places, options), set(places)
    fields = sheet.fields((p for p in labels if p not in taken), [id], options, numbers.decimal)
    width = options.width_of(len(places), numbers.dtype, sheet.name, packed=False)
    pieces = [
        Piece(
            partial(_load_numbers, slab.load, fields, numbers, present),
            slab.origin,
            slab.rows,
        )
        for slab in sheet.slabs
        for present in [slab.profile.kinds_in(places)]
    ]
    sheet.warn_of_totals(id, "signature")
    space = FeatureSpace(width, features if sheet.header.named else None)
    notes = sheet.header.notes + ("decimal commas",) * (numbers.decimal == ",")
    id_name, schema = name_at(id, fields), _schema_of(fields)
    return Contents(
        sheet.name, space, numbers.dtype, Form.DENSE, schema, id_name, pieces, notes=notes
    )


def molecule_sheet(
    sheet: Sheet, place: int, parse: Parser, id: int | None, options: Options
) -> Contents:
    """The molecules are in the column at `place`. Only SMILES stay among the metadata."""
    labels, made = sheet.labels, fingerprint_for(options, sheet.name)
    kept = [each for each in labels if each != place or parse is from_smiles]
    fields = sheet.fields(kept, [id, place], options, ".")
    load = partial(_load_molecules, fields, options.decimal, place, parse, made)
    pieces = [Piece(partial(load, slab.load), slab.origin, slab.rows) for slab in sheet.slabs]
    id_name = name_at(id, fields)
    contents = molecule_contents(sheet.name, made, _schema_of(fields), id_name, pieces)
    return contents._replace(notes=sheet.header.notes)


def _schema_of(fields: Sequence[Field]) -> pa.Schema:
    return pa.schema([(field.name, field.type) for field in fields])


def _metadata(cells: Cells, fields: Sequence[Field], decimal: str | None, needs: Needs) -> pa.Table:
    return cells.metadata((field for field in fields if field.name in needs.columns), decimal)


def _load_numbers(
    load: Callable[[], Cells],
    fields: Sequence[Field],
    numbers: Numbers,
    present: Cell,
    needs: Needs,
    device: Device,
) -> Loaded:
    cells = load()
    matrix, faults = numbers.matrix(cells, present) if needs.signatures else (None, [])
    metadata = _metadata(cells, fields, numbers.stated_decimal, needs)
    return Loaded(cells.rows, matrix, metadata, None, [*cells.faults, *faults], cells.origin)


def _load_molecules(
    fields: Sequence[Field],
    decimal: str | None,
    place: int,
    parse: Parser,
    fingerprint: Fingerprint,
    load: Callable[[], Cells],
    needs: Needs,
    device: Device,
) -> Loaded:
    cells, matrix, faults = load(), None, list[BadRowError]()
    if needs.signatures:
        matrix, faults = fingerprints(cells.columns([place]), fingerprint, parse)
    metadata = _metadata(cells, fields, decimal, needs)
    return Loaded(cells.rows, matrix, metadata, None, [*cells.faults, *faults], cells.origin)
