"""Rows of text cells, and how delimited text becomes them."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sigsim.inputs import limits
from sigsim.inputs.text.chunks import BLANK, LineError, filled_lines, read_line
from sigsim_kernels.arrays import run_sums
from sigsim_kernels.errors import BadRowError

CELLS = pa.list_(pa.string())


class Grid(NamedTuple):
    """No row is blank."""

    rows: pa.ListArray
    lines: np.ndarray  # on which each begins, from 0

    @staticmethod
    def of(rows: Iterable[tuple[int, Sequence[str]]]) -> Grid:
        filled = [(line, cells) for line, cells in rows if is_filled(cells)]
        lines = np.array([line for line, _ in filled], np.int32)
        return Grid(pa.array([cells for _, cells in filled], CELLS), lines)

    def take(self, rows: np.ndarray) -> Grid:
        return Grid(self.rows.take(rows), self.lines[rows])

    def without_comments(self, *, of_any_width: bool) -> Grid:
        comments = np.asarray(pc.starts_with(pc.list_element(self.rows, 0), "#"))
        if not of_any_width:
            comments = comments & (np.asarray(self.rows.value_lengths()) == 1)
        return self.take(np.flatnonzero(~comments)) if comments.any() else self

    def rectangle(self, width: int) -> tuple[pa.Array, list[BadRowError]]:
        """The cells, row after row. A row that does not fit gets a fault."""
        cells, lengths = self.rows.flatten(), np.asarray(self.rows.value_lengths(), np.int64)
        if (lengths == width).all():
            return cells, []
        if len(lengths) * width > 4 * len(cells) + limits.MOST_FEATURES:
            row = int((lengths < width).argmax())  # padding so many would take all the memory
            raise LineError(int(self.lines[row]), _misfit(lengths[row], width))
        starts, columns = np.cumsum(lengths) - lengths, np.arange(width)
        filled = np.asarray(pc.utf8_length(pc.utf8_trim_whitespace(cells))) > 0
        edges = np.column_stack([starts, starts + np.minimum(lengths, width)]).ravel()
        beyond = run_sums(filled, np.append(edges, len(cells)))[1::2]
        misfits = np.flatnonzero((lengths < width) | (beyond > 0)).tolist()
        absent = (columns >= lengths[:, None]).ravel()
        places = pa.array((starts[:, None] + columns).ravel(), mask=absent)
        faults = [BadRowError(row, _misfit(lengths[row], width)) for row in misfits]
        return cells.take(places).fill_null(""), faults


def is_filled(cells: Sequence[str]) -> bool:
    return any(map(str.strip, cells))


def _misfit(length: int, width: int) -> str:
    cause = "a separator in a cell must be in quotes" if length > width else "is it cut off?"
    return f"the row has {length} cells, but the table has {width} columns; {cause}"


class Dialect(NamedTuple):
    separator: str
    padded: bool = False  # with spaces around the cells

    def split(self, data: bytes) -> Grid:
        """By Arrow, unless quotes matter."""
        lines, numbers = filled_lines(data, BLANK + self.separator.encode())
        self._require_width(lines, numbers)
        if self.separator == " " or data.count(b"\r") > data.count(b"\r\n"):
            return Grid.of(self.rows(data.decode()))
        rows = pc.split_pattern(lines, self.separator)
        cells = pc.utf8_trim(rows.values, " ") if self.padded else rows.values
        if b'"' not in data:
            return Grid(pa.ListArray.from_arrays(rows.offsets, cells), numbers)
        quoted = pc.starts_with(cells, '"')
        if not pc.all(pc.match_substring_regex(cells.filter(quoted), r'^"[^"]*"$')).as_py():
            return Grid.of(self.rows(data.decode()))
        cells = pc.if_else(quoted, pc.utf8_trim(cells, '"'), cells)
        grid = Grid(pa.ListArray.from_arrays(rows.offsets, cells), numbers)
        filled = pc.match_substring_regex(pc.binary_join(grid.rows, ""), r"\S")
        return grid.take(np.flatnonzero(filled))

    def rows(self, text: str, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
        """Each with the line on which it begins, from 0."""
        csv.field_size_limit(max(csv.field_size_limit(), limits.LONGEST_RECORD))
        source, line = io.StringIO(text, newline=""), 0
        spaced = self.padded or self.separator == " "
        reader = csv.reader(
            source, delimiter=self.separator, skipinitialspace=spaced, strict=strict
        )
        try:
            for cells in reader:
                yield line, [cell.strip(" ") for cell in cells] if self.padded else cells
                line = reader.line_num
        except csv.Error as error:
            advice = "put the whole cell in quotes, and double each quote in it"
            raise LineError(line, f"a quote is out of place ({error}); {advice}") from None

    def rest(self, data: bytes, stream: IO[bytes]) -> bytes:
        """The lines that close a quoted cell which is open at the end of `data`."""
        if (opened := self._open_quote(data)) is None:
            return b""
        rest = bytearray()
        try:
            while line := read_line(stream, len(rest)):
                rest += line
                if self._open_quote(b'"' + line) is None:
                    return bytes(rest)
            fault = "is never closed; is the file cut off?"
        except LineError:
            fault = limits.TOO_LONG
        raise LineError(data.count(b"\n", 0, opened), f"a quoted cell {fault}")

    def _open_quote(self, data: bytes) -> int | None:
        if b'"' not in data:
            return None
        # A quote opens a cell only at the cell's start.
        within = b"[^\r\n" + re.escape(self.separator.encode()) + b" " * self.padded + b"]"
        closed = rb'(?:[^"]*+(?:(?<=%b)"|"[^"]*+(?:""[^"]*+)*+"))*+[^"]*+' % within
        end = re.match(closed, data).end()  # type: ignore[union-attr]
        return end if end < len(data) else None

    def _require_width(self, lines: pa.Array, numbers: np.ndarray) -> None:
        long = np.flatnonzero(np.asarray(pc.binary_length(lines)) > limits.MOST_FEATURES)
        counts = np.asarray(pc.count_substring(lines.take(long), self.separator))
        if (wide := long[counts > limits.MOST_FEATURES]).size:
            limit = f"the limit of {limits.MOST_FEATURES:,}"
            raise LineError(int(numbers[wide[0]]), f"the row has more cells than {limit}")
