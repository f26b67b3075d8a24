"""One sheet of an Excel workbook, by openpyxl. Formulas give their saved values; none is run."""

import datetime
import re
import warnings
import zipfile
import zlib
from functools import partial
from typing import IO, Any

from sigsim.errors import InputError, listed
from sigsim.inputs.files import File
from sigsim.inputs.limits import require_document_size
from sigsim.inputs.molecules import PARTITION_MOLECULES
from sigsim.inputs.options import Options, row_ranges
from sigsim.inputs.pieces import Contents
from sigsim.inputs.text.chunks import Lines
from sigsim.inputs.text.contents import sheet_contents
from sigsim.inputs.text.grid import Grid, is_filled
from sigsim.inputs.text.header import HEAD_ROWS, Row, find_header
from sigsim.inputs.text.sheet import Sheet, Slab, cells_of, profile_of
from sigsim.table.space import loose

UNIT = "sheet row"
# openpyxl has no errors of its own for a file that it cannot follow.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, SyntaxError)


def read_xlsx(file: File, options: Options) -> Contents:
    return sheet_contents(xlsx_sheet(file, options), options)


def xlsx_sheet(file: File, options: Options) -> Sheet:
    with file.open() as handle:
        try:
            rows = _rows(handle, file.name, options.sheet)
        except InputError:
            raise
        except (*DAMAGE, ValueError, AttributeError) as error:
            fault = "is cut off, damaged, protected by a password or not an .xlsx workbook"
            raise InputError(f"{file.name} {fault} ({error})") from None
    header = find_header(rows[:HEAD_ROWS], options.header, file.name, UNIT)
    data, width, slabs = rows[header.rows_used :], len(header.names), []
    if header.comments:
        data = [row for row in data if not row[1][0].startswith("#")]
    for start, stop in row_ranges(len(data), options.partition_rows or PARTITION_MOLECULES):
        grid = Grid.of((n, cells + [""] * (width - len(cells))) for n, cells in data[start:stop])
        origin = Lines(file.name, start, 1, grid.lines, UNIT)
        load = partial(cells_of, grid, width, origin)
        slabs.append(Slab(load, stop - start, origin, profile_of(grid, width, None)))
    sample = [cells for _, cells in data[:HEAD_ROWS]]
    return Sheet(file.name, header, slabs, None, sample, data[-1][1] if data else ())


def _rows(handle: IO[bytes], name: str, wanted: str | None) -> list[Row]:
    from openpyxl import load_workbook

    with zipfile.ZipFile(handle) as archive:
        require_document_size(sum(member.file_size for member in archive.infolist()), name)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # of styles and such that it drops
        sheets = load_workbook(handle, read_only=True, data_only=True, keep_links=False).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # other programs state them wrongly, which would drop rows
        rows = enumerate(_chosen(sheets, wanted, name).iter_rows())
        found = [(number, [_text(cell) for cell in row]) for number, row in rows]
    return [row for row in found if is_filled(row[1])]


def _chosen(sheets: list[Any], wanted: str | None, name: str) -> Any:
    titles = listed(sheet.title for sheet in sheets)
    if wanted is not None:
        if named := [sheet for sheet in sheets if loose(sheet.title) == loose(wanted)]:
            return named[0]
        raise InputError(f"{name} has no sheet {wanted!r}; it has {titles}")
    shown = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    used = [s for s in shown if any(v is not None for row in s.values for v in row)]
    if len(used) > 1:
        raise InputError(f"{name} has the sheets {titles}; set sheet to one of them")
    return (used or sheets)[0]


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # an id shown as 007
    return "" if value is None else str(value)
