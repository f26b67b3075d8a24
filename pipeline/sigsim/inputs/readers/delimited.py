"""CSV, TSV and the like."""

from functools import partial
from typing import IO

import pyarrow.compute as pc

from sigsim.errors import shortened
from sigsim.inputs.files import File
from sigsim.inputs.molecules import PARTITION_MOLECULES
from sigsim.inputs.options import MOST_PARTITION_ROWS, Options
from sigsim.inputs.pieces import Contents
from sigsim.inputs.text.chunks import chunk_bytes, mean_line_bytes, read_head
from sigsim.inputs.text.contents import holds_molecules, sheet_contents
from sigsim.inputs.text.encoding import Text, with_text
from sigsim.inputs.text.grid import Dialect, Grid
from sigsim.inputs.text.header import find_header, head_rows, sniff_dialect
from sigsim.inputs.text.sheet import Sheet
from sigsim.inputs.text.tabular import Tabular, surveyed_slabs

CHUNK_BYTES = 1 << 23  # its cells take some thirty times as much while they are parsed


class _Delimited(Tabular):
    def __init__(self, dialect: Dialect, width: int, comments: bool, decimal: str | None) -> None:
        super().__init__(width, decimal)
        self._dialect, self._comments = dialect, comments

    def rest(self, data: bytes, stream: IO[bytes]) -> bytes:
        return self._dialect.rest(data, stream)

    def split(self, data: bytes) -> Grid:
        grid = self._dialect.split(data)
        return grid.without_comments(of_any_width=self._comments) if self._width > 1 else grid

    def doubt(self, grid: Grid) -> str | None:
        """Most programs write TSV without quoting, so a stray pair of quotes swallows rows."""
        if self._dialect.separator != "\t":
            return None
        cells = grid.rows.flatten()
        cells = cells.filter(pc.match_substring(cells, "\n"))
        rows = cells.filter(pc.greater_equal(pc.count_substring(cells, "\t"), self._width - 1))
        return f"the quoted cell {shortened(rows[0].as_py())} seems to hold rows" if rows else None


def read_delimited(file: File, options: Options) -> Contents:
    return sheet_contents(delimited_sheet(file, options), options)


def delimited_sheet(file: File, options: Options) -> Sheet:
    return with_text(file, options.encoding, partial(_sheet, options))


def _sheet(options: Options, text: Text) -> Sheet:
    name, (start, lines) = text.file.name, read_head(text)
    head = "".join(lines)
    dialect = sniff_dialect(head, name, spaces=text.file.suffix == ".txt")
    rows = head_rows(head, dialect)
    header = find_header(rows, options.header, name, "line")
    data = rows[header.rows_used :]
    first_line = data[0][0] if data else len(lines)
    start += len("".join(lines[:first_line]).encode())
    molecules = holds_molecules(header.names, options, name)
    most_rows = PARTITION_MOLECULES if molecules else MOST_PARTITION_ROWS
    step = chunk_bytes(options, mean_line_bytes(text, start), CHUNK_BYTES, most_rows)
    records = _Delimited(dialect, len(header.names), header.comments, options.decimal)
    slabs, last_row = surveyed_slabs(text, start, first_line + 1, step, records)
    return Sheet(name, header, slabs, dialect.separator, [cells for _, cells in data], last_row)
