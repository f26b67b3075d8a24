"""Text whose records are rows of cells."""

import warnings
from functools import partial
from typing import NamedTuple

from sigsim.inputs.text.cells import Profile
from sigsim.inputs.text.chunks import Chunk, Records, survey
from sigsim.inputs.text.encoding import Text
from sigsim.inputs.text.grid import Grid
from sigsim.inputs.text.sheet import Cells, Slab, cells_of, profile_of

LAST_ROW_CELLS = 4  # enough to hold the label of a row of totals


class _Findings(NamedTuple):
    profile: Profile
    last_row: list[str]
    doubt: str | None


class Tabular(Records):
    def __init__(self, width: int, stated_decimal: str | None) -> None:
        self._width, self._stated_decimal = width, stated_decimal

    def split(self, data: bytes) -> Grid:
        raise NotImplementedError

    def doubt(self, grid: Grid) -> str | None:
        return None

    def examine(self, data: bytes) -> tuple[int, _Findings]:
        grid = self.split(data)
        profile = profile_of(grid, self._width, self._stated_decimal)
        last_row = grid.rows[-1:].flatten()[:LAST_ROW_CELLS].to_pylist()
        return len(grid.lines), _Findings(profile, last_row, self.doubt(grid))

    def load(self, chunk: Chunk) -> Cells:
        grid = self.split(chunk.read())
        return cells_of(grid, self._width, chunk.origin(grid.lines))


def surveyed_slabs(
    text: Text, start: int, first_line: int, step: int, records: Tabular
) -> tuple[list[Slab], list[str]]:
    """And the first cells of the last row."""
    chunks = survey(text, start, first_line, step, records)
    if doubt := next((found.doubt for _, found in chunks if found.doubt), None):
        warnings.warn(f"{text.file.name}: {doubt}", stacklevel=1)
    slabs = [
        Slab(partial(records.load, chunk), chunk.rows, chunk.origin(), found.profile)
        for chunk, found in chunks
    ]
    return slabs, next((found.last_row for _, found in reversed(chunks) if found.last_row), [])
