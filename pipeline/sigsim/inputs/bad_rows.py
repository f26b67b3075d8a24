"""Find every bad row with checks that name only the first."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from sigsim.table.metadata import is_cudf
from sigsim_kernels.blocks import Block, Csr
from sigsim_kernels.errors import BadRowError


def encode_good_rows(
    cells: Any, rows: int, encode: Callable[[Any], Block], known: Iterable[BadRowError]
) -> tuple[Block, np.ndarray, list[BadRowError]]:
    """The block, the numbers of its rows, and one fault for each other row."""
    faults = {fault.row: fault for fault in reversed(list(known))}
    while True:
        good = np.delete(np.arange(rows), list(faults))
        left = _taken(cells, good) if faults else cells
        try:
            return encode(left), good, list(faults.values())
        except BadRowError as first:
            for fault in _all_faults(left, len(good), encode, first):
                fault.row = int(good[fault.row])
                faults[fault.row] = fault


def _all_faults(
    cells: Any, rows: int, encode: Callable[[Any], Block], first: BadRowError
) -> list[BadRowError]:
    """By halves, so that many bad rows do not each cost a pass over the rest."""
    found, waiting = [], [(0, rows, first)]
    while waiting:
        start, stop, fault = waiting.pop()
        fault.row += start
        found.append(fault.with_traceback(None))
        middle = (fault.row + 1 + stop) // 2
        for begin, end in ((start, fault.row), (fault.row + 1, middle), (middle, stop)):
            try:
                if begin < end:
                    encode(sliced(cells, begin, end))
            except BadRowError as another:
                waiting.append((begin, end, another))
    return found


def sliced(cells: Any, start: int, stop: int) -> Any:
    """Rows of an array, a `Csr`, or an Arrow or cuDF table."""
    if isinstance(cells, Csr):
        return cells.sliced(start, stop)
    return cells.iloc[start:stop] if is_cudf(cells) else cells[start:stop]


def _taken(cells: Any, rows: np.ndarray) -> Any:
    return cells[rows] if hasattr(cells, "dtype") else cells.take(rows)
