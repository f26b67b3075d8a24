"""A sheet with a column for each signature. It is parsed in pieces, and held as a sparse matrix."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from sigsim.errors import InputError
from sigsim.inputs.labelled import labelled_contents
from sigsim.inputs.limits import require_width
from sigsim.inputs.options import Options
from sigsim.inputs.pieces import Contents
from sigsim.inputs.text import roles
from sigsim.inputs.text.cells import Cell
from sigsim.inputs.text.sheet import Cells, Numbers, Sheet
from sigsim.runtime.engine import compute
from sigsim.runtime.tasks import task
from sigsim_kernels.errors import BadRowError


class _Parsed(NamedTuple):
    features: list[str]
    matrix: Any  # SciPy's, a row for each feature
    faults: list[BadRowError]  # by signature


def transposed_contents(sheet: Sheet, options: Options) -> Contents:
    """`id` and `signature` name the file's own columns: the features' names, and the values."""
    from scipy.sparse import vstack

    labels = sheet.labels
    require_width(sheet.rows, sheet.name)
    if not sheet.rows:
        raise InputError(f"{sheet.name} has no rows, so transposed it has no features")
    names, places = roles.transposed_columns(sheet, options)
    sheet.warn_of_totals(names, "feature")
    numbers = sheet.numbers(places, options)
    tasks = [
        task("read", partial(_parse, slab.load, names, numbers, slab.profile.kinds_in(places)))
        for slab in sheet.slabs
    ]
    parts = compute(tasks, gpu=False)
    ids = [labels[place] for place in places] if sheet.header.named else None
    faults = [fault for part in parts for fault in part.faults]
    if faults and not options.skipping:
        raise InputError(
            f"{sheet.name}, column {labels[places[faults[0].row]]!r}: {faults[0].reason}"
        )
    matrix = vstack([part.matrix for part in parts]).T.tocsr()
    features = None if names is None else [name for part in parts for name in part.features]
    notes = ["a row for each of its columns", *sheet.header.notes]
    contents = labelled_contents(sheet.name, matrix, ids, features, {}, options, faults)
    return contents._replace(notes=(*notes, *["decimal commas"] * (numbers.decimal == ",")))


def _parse(
    load: Callable[[], Cells], names: int | None, numbers: Numbers, present: Cell
) -> _Parsed:
    from scipy.sparse import csr_matrix

    cells = load()
    if cells.faults:  # that spoils every signature, so it cannot be skipped
        raise cells.origin.error(cells.faults[0], None)
    text = numbers.text(cells)
    by_signature = text.take(
        np.arange(len(text)).reshape(cells.rows, len(numbers.places)).T.ravel()
    )
    matrix, faults = numbers.parse(by_signature, cells.rows, present)
    for fault in faults:
        place = cells.origin.line_of(int(fault.column or 0))
        fault.reason, fault.column = f"on {place}, {fault.reason}", None
    features = [] if names is None else pc.utf8_trim_whitespace(cells.columns([names])).to_pylist()
    return _Parsed(features, csr_matrix(matrix.T if cells.rows else matrix), faults)
