"""A table of text cells that has been looked over, whatever file it came from."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sigsim.errors import InputError, shortened
from sigsim.inputs.columns import with_ranges
from sigsim.inputs.options import Options
from sigsim.inputs.text.cells import (
    ABSENT,
    FLOAT,
    FRACTIONS,
    NUMBER,
    Cell,
    Profile,
    kinds_among,
    kinds_of,
    metadata_column,
    metadata_type,
    numbers_of,
    tidied,
)
from sigsim.inputs.text.chunks import Lines
from sigsim.inputs.text.grid import Grid
from sigsim.inputs.text.header import ID_NAME, Header
from sigsim.table.metadata import by_loose_name, find_column
from sigsim.table.space import loose
from sigsim_kernels.errors import BadRowError

SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")


class Cells(NamedTuple):
    """Some rows of a sheet."""

    flat: pa.Array  # row after row
    width: int
    origin: Lines
    faults: Sequence[BadRowError] = ()

    @property
    def rows(self) -> int:
        return len(self.flat) // self.width

    def columns(self, places: Sequence[int] | np.ndarray) -> pa.Array:
        if len(places) == self.width and (np.diff(places) == 1).all():
            return self.flat
        return self.flat.take((np.arange(self.rows)[:, None] * self.width + places).ravel())

    def metadata(self, fields: Iterable[Field], stated_decimal: str | None) -> pa.Table:
        columns = {}
        for name, place, kind in fields:
            cells = self.columns([place])
            if self.faults and kind != pa.large_string():  # such rows had no say in the type
                rows = np.ma.masked_array(np.arange(self.rows))
                rows[[fault.row for fault in self.faults]] = np.ma.masked
                cells = cells.take(pa.array(rows)).fill_null("")
            columns[name] = metadata_column(cells, kind, stated_decimal)
        return pa.table(columns)


class Field(NamedTuple):
    name: str
    place: int
    type: pa.DataType


def name_at(place: int | None, fields: Sequence[Field]) -> str | None:
    return next((field.name for field in fields if field.place == place), None)


class Slab(NamedTuple):
    """The rows that one task loads."""

    load: Callable[[], Cells]
    rows: int
    origin: Lines
    profile: Profile


class Numbers(NamedTuple):
    """How to read the columns that hold signatures."""

    places: np.ndarray
    dtype: np.dtype
    decimal: str
    stated_decimal: str | None

    def text(self, cells: Cells) -> pa.Array:
        return tidied(cells.columns(self.places), self.stated_decimal)

    def matrix(self, cells: Cells, present: Cell) -> tuple[np.ndarray, list[BadRowError]]:
        # A row of the wrong length had no say in `present`.
        unknown = Cell.TEXT if cells.faults else Cell(0)
        return self.parse(self.text(cells), len(self.places), present | unknown)

    def parse(
        self, text: pa.Array, width: int, present: Cell
    ) -> tuple[np.ndarray, list[BadRowError]]:
        """A cell that is no number gives 0, and a fault for its row if it is the first there."""
        good, faults = Cell.WHOLE | Cell.PADDED | Cell.BOOLEAN, []
        if self.dtype.kind == "f":
            good |= FLOAT | FRACTIONS[self.decimal]
        if not len(text):
            return np.empty((0, len(self.places)), self.dtype), []
        if present & ~good:
            kinds = kinds_of(text)
            bad = (kinds & int(good) == 0).reshape(-1, width)
            for row in np.flatnonzero(bad.any(axis=1)).tolist():
                cell = row * width + (column := int(bad[row].argmax()))
                reason = _not_a_number(text[cell].as_py(), Cell(int(kinds[cell])), self.decimal)
                faults.append(BadRowError(row, reason, column))
            text, present = pc.if_else(bad.ravel(), "0", text), kinds_among(kinds) & good
        values = numbers_of(text, pa.from_numpy_dtype(self.dtype), present)
        return np.asarray(values).reshape(-1, width), faults


def _not_a_number(text: str, kind: Cell, decimal: str) -> str:
    if kind & ABSENT:
        return f"the value is missing ({repr(text) if text else 'an empty cell'}); write 0 for none"
    if kind & Cell.HUGE:
        return f"{shortened(text)} has too many digits for a value"
    if kind & NUMBER:
        advice = "set decimal, which also allows thousands marks"
        return f"{shortened(text)} is not a number with the decimal mark {decimal!r}; {advice}"
    grouped = bool(re.fullmatch(r"[0-9][0-9.,'\s]*[0-9]", text))
    return (
        f"{shortened(text)} is not a number" + "; to allow thousands marks, set decimal" * grouped
    )


@dataclass(frozen=True, eq=False)
class Sheet:
    name: str
    header: Header
    slabs: Sequence[Slab]
    separator: str | None  # None for a spreadsheet, whose numbers come with points
    sample: Sequence[Sequence[str]]  # the first rows
    last_row: Sequence[str] = ()

    @cached_property
    def profile(self) -> Profile:
        return reduce(Profile.plus, (slab.profile for slab in self.slabs))

    @property
    def rows(self) -> int:
        return sum(slab.rows for slab in self.slabs)

    @cached_property
    def labels(self) -> dict[int, str]:
        """By place. A column with neither a name nor a value is not there."""
        has_values = (self.profile.kinds & ~np.uint16(Cell.EMPTY)).tolist()
        return {
            place: name or f"column {place + 1}"
            for place, name in enumerate(self.header.names)
            if name or has_values[place]
        }

    def find(self, wanted: Sequence[str]) -> list[int]:
        """The places of columns that the user named."""
        labels = self.labels
        names, places = list(labels.values()), {name: place for place, name in labels.items()}
        found = []
        for name in with_ranges(wanted, names) if wanted else ():
            if name not in places and ID_NAME.fullmatch(name):  # sample-id is #SampleID to QIIME
                ids = list(filter(ID_NAME.fullmatch, names))
                name = ids[0] if len(ids) == 1 else name
            found.append(places[name if name in places else find_column(name, names, self.name)])
        return found

    def warn_of_totals(self, label_place: int | None, role: str) -> None:
        label = "" if label_place is None else "".join(self.last_row[label_place:][:1])
        if loose(label) in SUMMARIES:
            message = f"the last row of {self.name}, {label!r}, is read as a {role}"
            warnings.warn(f"{message}; if it sums up the others, remove it", stacklevel=1)

    def numbers(self, places: Sequence[int], options: Options) -> Numbers:
        present = self.profile.kinds_in(list(places))
        whole = not present & NUMBER & ~Cell.WHOLE
        decimal = self._decimal(present, options.decimal)
        dtype = np.dtype(np.int64 if whole else np.float64)
        return Numbers(np.array(places), dtype, decimal, options.decimal)

    def fields(
        self, places: Iterable[int], as_text: Iterable[int | None], options: Options, decimal: str
    ) -> list[Field]:
        """The metadata. `decimal` is the signatures' mark; ids are among those `as_text`."""
        labels, kinds, text = self.labels, self.profile.kinds, set(as_text)
        known = options.known_columns or (options.library.schema if options.library else ())
        spelled = Counter(map(loose, labels.values()))
        alike = by_loose_name(known, labels.values())
        models = {name: field for name, field in alike.items() if spelled[name] == 1}
        fields = []
        for place in places:
            present, mark = Cell(int(kinds[place])), options.decimal or decimal
            if self.separator == ";" and mark == "." and not options.decimal:
                mark = _own_decimal(present)
            model, kind = models.get(loose(labels[place])), metadata_type(present, mark)
            if place in text or labels[place] in self.header.declared_text:
                kind = pa.large_string()
            elif model is not None and model.type == pa.large_string():
                kind = model.type
            elif model is not None and model.type != pa.null() and not present & ~ABSENT:
                kind = pa.null()  # NA alone is text, unless the column is known to hold numbers
            fields.append(Field(labels[place] if model is None else model.name, place, kind))
        return fields

    def _decimal(self, present: Cell, stated: str | None) -> str:
        if stated or self.separator in (None, ","):
            return stated or "."
        if present & (Cell.POINT | Cell.COMMA):
            return "." if present & Cell.POINT else ","
        unclear = Cell.COMMA_OR_THOUSANDS | (Cell.POINT_OR_THOUSANDS * (self.separator == ";"))
        if present & unclear:
            example = "1,500" if present & Cell.COMMA_OR_THOUSANDS else "1.500"
            raise InputError(
                f"{self.name}: numbers such as {example} could be fractions or thousands; "
                "set decimal to the file's decimal mark, '.' or ','"
            )
        return "."


def _own_decimal(present: Cell) -> str:
    """Of a column between semicolons. For only 1.500 or 1,500, the mark that leaves it text."""
    if present & (Cell.POINT | Cell.COMMA):
        return "." if present & Cell.POINT else ","
    return "." if present & Cell.COMMA_OR_THOUSANDS else ","


def profile_of(grid: Grid, width: int, stated_decimal: str | None) -> Profile:
    flat, faults = grid.rectangle(width)
    kinds = kinds_of(tidied(flat, stated_decimal)).reshape(-1, width)
    return Profile.of(
        np.delete(kinds, [fault.row for fault in faults], axis=0) if faults else kinds
    )


def cells_of(grid: Grid, width: int, origin: Lines) -> Cells:
    flat, faults = grid.rectangle(width)
    return Cells(flat, width, origin, faults)
